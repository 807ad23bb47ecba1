/** The commands that save a training run's steps and resume from them. */

import { releaseAll } from "../../core/counted.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { formatSpec, type TensorSpec } from "../../core/spec.ts";
import { attributed, invalid, StatusError } from "../../core/status.ts";
import * as attr from "../../ops/attrs.ts";
import { type Tensor, Variable } from "../../ops/context.ts";
import { download, upload } from "../../runtime/transfer.ts";
import { addToSeries, listSeries } from "../../storage/checkpoints/bundle/series.ts";
import { type Checkpoint, suggesting, tensorNamed } from "../../storage/checkpoints/checkpoint.ts";
import type { Job } from "../../storage/checkpoints/job.ts";
import { loadTensors } from "../../storage/checkpoints/tensors.ts";
import { decodeList } from "../wire/tensors.ts";
import { commandsOf } from "./command.ts";
import type { SessionState } from "./state.ts";
import { counted, optional, optionsIn, saving, text } from "./storage-commands.ts";

const randomStateName = "_RANDOM_STATE";
const splitSeedsName = "_SPLIT_SEEDS";
const mostSeeds = 4096;

/** What a run needs of its session to go on as if it had not stopped. */
function sessionParts(session: SessionState): [string, () => Tensor][] {
  const { eager, splits } = session;
  const seeds = splits.seedsToSave();
  const parts: [string, () => Tensor][] = [
    [randomStateName, () => eager.read(session.randomState)],
  ];
  if (seeds.length > 0)
    parts.push([
      splitSeedsName,
      () => upload(eager, HostTensor.of("uint64", [seeds.length], seeds)),
    ]);
  return parts;
}

async function seedsIn(
  { eager }: SessionState,
  checkpoint: Checkpoint,
  job: Job,
): Promise<bigint[]> {
  const stored = checkpoint.tensors.get(splitSeedsName);
  if (!stored) return [];
  if (stored.dtype !== "uint64" || stored.shape.length !== 1 || stored.shape[0] > mostSeeds)
    throw invalid(`${checkpoint.uri}: ${splitSeedsName} must be up to ${mostSeeds} uint64 seeds`);
  const [seeds] = await loadTensors(eager, [stored], undefined, job);
  return (await download(eager, seeds).finally(() => seeds.release())).values() as bigint[];
}

function requireFit({ uri, tensors }: Checkpoint, named: readonly [string, Variable][]): void {
  const missing = named.map(([name]) => name).filter((name) => !tensors.has(name));
  const unfit = named.flatMap(([name, variable]) => {
    const [got, needs] = [(tensors.get(name) as TensorSpec) ?? variable, variable].map(formatSpec);
    return got === needs ? [] : [`tensor '${name}' is ${got}, but the state needs ${needs}`];
  });
  const lacks = missing.map((name, at) => {
    const hint = at < mostListed ? suggesting(name, tensors.keys()) : "";
    return `it has no tensor '${name}'${hint}`;
  });
  const [problems, code] = [
    [...lacks, ...unfit],
    lacks.length > 0 ? "NOT_FOUND" : "INVALID_ARGUMENT",
  ] as const;
  if (problems.length === 0) return;
  const more = problems.length > mostListed ? [`and ${problems.length - mostListed} more`] : [];
  throw new StatusError(code, `${uri}: ${[...problems.slice(0, mostListed), ...more].join("; ")}`);
}

const mostListed = 20;

async function restore(
  session: SessionState,
  pairs: unknown,
  checkpoint: Checkpoint,
  job: Job,
): Promise<true> {
  const { objects, eager, contexts, splits } = session;
  const named = decodeList(pairs, "variables").map((pair): [string, Variable] => {
    const [name, id] = decodeList(pair, "a name with its variable");
    return [text(name, "a variable's name"), objects.get(id, Variable)];
  });
  named.push([randomStateName, session.randomState]);
  requireFit(checkpoint, named);
  const stored = named.map(([name]) => tensorNamed(checkpoint, name));
  const seeds = await seedsIn(session, checkpoint, job);
  const values = await loadTensors(eager, stored, undefined, job);
  try {
    splits.resume(seeds);
    for (const [at, [, variable]] of named.entries()) contexts.current.assign(variable, values[at]);
  } finally {
    releaseAll(values);
  }
  await eager.sync();
  return true;
}

export const runCommands = commandsOf({
  save_step(session, [folder, step, pairs, given]) {
    const options = optionsIn(given);
    const name = `ckpt-${attributed("step", () => attr.size().parse(step))}`;
    const keep = optional(options, "keep", attr.size()) ?? Infinity;
    if (keep < 1) throw invalid("keep must be 1 or more");
    return saving(
      session,
      pairs,
      (tensors, job) => addToSeries(session.files, text(folder), { name, keep }, tensors, job),
      optional(options, "resumable", attr.bool()) ? sessionParts(session) : [],
    );
  },

  checkpoints: async (session, [folder]) =>
    counted(session, await listSeries(session.files, text(folder))),

  restore: (session, [uri, pairs, options]) =>
    session.transfers.run((job) =>
      session.transfers.reading(text(uri), optionsIn(options).listing, job, (checkpoint) =>
        restore(session, pairs, checkpoint, job),
      ),
    ),
});
