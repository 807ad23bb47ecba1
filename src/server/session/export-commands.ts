/** The command that exports a function as an ONNX model. `docs/protocol.md` is its reference. */

import { posix } from "node:path";
import { releaseAll } from "../../core/counted.ts";
import { byteSize } from "../../core/spec.ts";
import { invalid } from "../../core/status.ts";
import type { Parts } from "../../onnx/export/files.ts";
import * as attr from "../../ops/attrs.ts";
import type { Tensor } from "../../ops/context.ts";
import { TracedFunction } from "../../ops/function.ts";
import type { Reader } from "../../runtime/reader.ts";
import { allocate } from "../../runtime/transfer.ts";
import type { NumbersToSave } from "../../storage/checkpoints/checkpoint.ts";
import type { Job } from "../../storage/checkpoints/job.ts";
import { toSave } from "../../storage/checkpoints/tensors.ts";
import { parseAddress } from "../../storage/files/uri.ts";
import { parseNesting, resultNames } from "../../storage/functions/results.ts";
import { weightsOf } from "../../storage/functions/store.ts";
import type { Command } from "./command.ts";
import type { SessionState } from "./state.ts";
import { optional, optionsIn } from "./storage-commands.ts";

/** Loaded at first use, so that the server starts no later. */
const exporter = async () => ({
  ...(await import("../../onnx/export/model.ts")),
  ...(await import("../../onnx/export/files.ts")),
});

/** As a tensor of bytes, which counts against the session's memory and downloads at any size. */
async function inMemory({ eager }: SessionState, parts: Parts, job: Job): Promise<Tensor> {
  const { lengthOf, writeParts } = await exporter();
  const spec = { dtype: "uint8", shape: [lengthOf(parts)] } as const;
  const [file, { buffer }] = allocate(eager, spec, eager.devices.host);
  let end = 0;
  const append = async (bytes: Uint8Array) => {
    buffer.write(end, bytes);
    end += bytes.length;
  };
  try {
    await writeParts(parts, append, job);
    return file.retain();
  } finally {
    file.release();
  }
}

async function exportOnnx(
  session: SessionState,
  [firstId, functionId, given]: readonly unknown[],
  job: Job,
): Promise<object> {
  const { objects, eager, files } = session;
  const traced = objects.get(functionId, TracedFunction);
  const { graph, arity, environment } = traced;
  const options = optionsIn(given);
  if (environment.assigned > 0)
    throw invalid(
      "an exported function cannot assign to a Variable, as an optimiser or a random draw with no seed does",
    );
  const inputs = optional(options, "inputs", attr.list(attr.string(), "")) ?? [];
  if (inputs.length !== arity || new Set(inputs).size < arity)
    throw invalid(`inputs must have ${arity} distinct names`);
  const outputs = resultNames(parseNesting(options.outputs, graph.outputs.length));
  const uri = optional(options, "uri", attr.string());
  const external = optional(options, "external_data", attr.bool()) ?? false;

  const held = weightsOf(eager, traced);
  const readers: Reader[] = [];
  try {
    const { modelOf, filesOf, writeParts } = await exporter();
    const translated = modelOf(graph, inputs, outputs);
    await eager.sync();
    const weights: NumbersToSave[] = [];
    for (const [at, name] of translated.weights.entries()) {
      if (name === null) continue;
      const [weight, reader] = await toSave(eager, name, held[at]);
      readers.push(reader);
      weights.push(weight);
      job.total += byteSize(weight);
    }

    if (uri === undefined) {
      const dataName = optional(options, "data_name", attr.string()) ?? null;
      const { model, data } = filesOf(translated, weights, { dataName, external });
      for (const parts of [model, data]) held.push(await inMemory(session, parts, job));
      const made = held.splice(-2);
      objects.bind(firstId, made);
      return made.map(({ dtype, shape, device }) => ({ dtype, shape, device }));
    }
    const target = await files.resolve(uri);
    const { path } = parseAddress(target, { scheme: "", authority: "", path: "" });
    const dataName = `${posix.basename(path)}.data`;
    const { model, data } = filesOf(translated, weights, { dataName, external });
    await files.writing(target, async (write) => {
      await writeParts(model, write, job);
      if (data.length > 0)
        await files.writing(`${target}.data`, (writeData) => writeParts(data, writeData, job));
    });
    return [];
  } finally {
    for (const reader of readers) reader.release();
    releaseAll(held);
  }
}

export const exportCommands: Readonly<Record<string, Command>> = {
  export_onnx: {
    run: (session, args) => session.transfers.run((job) => exportOnnx(session, args, job)),
    makes: ([, , options]) => (Object(options).uri ? 0 : 2),
  },
};
