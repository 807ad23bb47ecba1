/** Runs one graph of pending ops on a local device: finds its plan, gives it memory, fills the handles. */

import { releaseAll } from "../core/counted.ts";
import type { Scalar } from "../core/scalar.ts";
import { byteSize } from "../core/spec.ts";
import { asStatus, StatusError } from "../core/status.ts";
import { unlessAborted } from "../core/waiting.ts";
import type { CheckFailure, Executable } from "../devices/device.ts";
import type { Arranged, Data } from "./delegate.ts";
import { Encoded } from "./encoded.ts";
import type { FaultLog } from "./fault-log.ts";
import { Growable } from "./growable.ts";
import type { EagerVariable } from "./handle.ts";
import type { LocalDevice } from "./local-device.ts";
import { type MemoryAccount, Storage } from "./memory-account.ts";
import { repack } from "./packing.ts";
import { isSound, type PendingGraph, type PendingOp } from "./pending.ts";
import type { CompiledGraph } from "./planning/compiled-graph.ts";
import { evaluate } from "./planning/evaluate.ts";
import type { Requester } from "./planning/plan-cache.ts";
import type { RunContext } from "./run-context.ts";

/** Memory that planning needs for constants is charged to the session. */
export function requesterFor({ host, account, signal }: RunContext): Requester {
  return { runOnHost: (plan) => evaluate(plan, { device: host.device, account, signal }), signal };
}

/**
 * A failed check spoils what depends on it. It rejects only if nothing has run, or on a cancel. It
 * gives false, and runs nothing, if it has changed how some parameters lie.
 */
export async function launch(
  ops: readonly PendingOp[],
  graph: PendingGraph,
  runContext: RunContext,
  faults: FaultLog,
): Promise<boolean> {
  const { signal, profile, compiles } = runContext;
  const { plans, memory, name } = ops[0].target as LocalDevice;
  const account = runContext.account.on(memory);
  const compiled = plans.find(graph.key) ?? (await plans.add(graph, requesterFor(runContext)));
  const repacking = repack(ops, graph.parameters, compiled.program.weights, signal);
  if (repacking && (await repacking)) return false;
  // A compile cannot be stopped, and others may want it, but a cancelled session need not wait.
  if (profile) await unlessAborted(compiled.whenFused(compiles), signal);
  const executable =
    compiled.fused ??
    (await unlessAborted(compiled.executable(account.available, compiles), signal));
  const { resultBytes, arenaBytes, outputs, rooms, encodings, overwritten } = executable.plan;
  const given = graph.contents as readonly (Storage | Scalar)[];
  const [allocated, arranged] = [[] as Storage[], [] as Arranged[]];
  let firstFault: StatusError | undefined;
  const spoil = (failures: readonly CheckFailure[]): void => {
    firstFault ??= spread(ops, blame(ops, graph, compiled, executable, failures), faults);
  };
  let areKept = true;
  try {
    for (const bytes of [...resultBytes, arenaBytes]) {
      allocated.push(Storage.allocate(plans.device, account, bytes));
    }
    const buffers = allocated.map(({ buffer }) => buffer);
    const failures = await executable.run({
      parameters: given.map((contents) =>
        contents instanceof Storage ? contents.buffer : contents,
      ),
      results: buffers.slice(0, -1),
      arena: buffers[resultBytes.length],
      signal,
      timer: profile?.timer(executable.plan, name, ops[0].lack),
      spoilsVariables(failures) {
        spoil(failures);
        return !isSound(graph.newValues);
      },
      async keepVariables() {
        const variables = overwritten.flatMap((at) => graph.variables.get(at) ?? []);
        areKept = await moveToCopies(variables, account);
        return areKept;
      },
    });
    if (failures.length > 0) spoil(failures);
    if (firstFault && !areKept && !isSound(graph.newValues)) {
      for (const handle of graph.live) if (!handle.fault) handle.fill(firstFault);
      return true;
    }
    const contents: Data[] = outputs.map(
      ({ space, index }) => (space === "result" ? allocated : given)[index],
    );
    const arrange = (at: number, made: Arranged): void => {
      arranged.push(made);
      contents[at] = made;
    };
    for (const [at, axis, capacity] of rooms) {
      if (graph.live[at].shape[axis] === capacity) continue;
      arrange(at, new Growable(contents[at] as Storage, axis, capacity));
    }
    for (const [at, encoding] of encodings)
      arrange(at, new Encoded(contents[at] as Storage, encoding));
    for (const [at, handle] of graph.live.entries()) if (!handle.fault) handle.fill(contents[at]);
    return true;
  } finally {
    releaseAll(allocated);
    releaseAll(arranged);
  }
}

/**
 * Spoils the outputs of the ops that failed, and all that follows from them. Gives the first fault.
 * One in an op whose input was already spoiled is a mere consequence, and is not logged.
 */
function spread(
  ops: readonly PendingOp[],
  own: ReadonlyMap<PendingOp, StatusError>,
  log: FaultLog,
): StatusError | undefined {
  let first: StatusError | undefined;
  for (const op of ops) {
    const inherited = op.inputs.find(({ fault }) => fault)?.fault;
    const fault = inherited ?? own.get(op);
    if (!fault) continue;
    if (!inherited) log.add(fault);
    for (const output of op.outputs) output.fill(fault);
    first ??= fault;
  }
  return first;
}

/** Gives each variable a buffer that no plan is about to write. False if there is no room. */
async function moveToCopies(
  variables: readonly EagerVariable[],
  account: MemoryAccount,
): Promise<boolean> {
  try {
    for (const { value } of variables) {
      const old = value.contents as Storage;
      value.contents = await old.copy(account, byteSize(value));
      old.release();
    }
    return true;
  } catch (error) {
    if (asStatus(error).code === "RESOURCE_EXHAUSTED") return false;
    throw error;
  }
}

/** Ops that share a check, as a lookup and its gradient do, share one error. */
function blame(
  ops: readonly PendingOp[],
  { growables }: PendingGraph,
  compiled: CompiledGraph,
  { plan }: Executable,
  failures: readonly CheckFailure[],
): Map<PendingOp, StatusError> {
  const faults = new Map<PendingOp, StatusError>();
  const [sitesOf, opAt] = [compiled.faultSites(), (node: number) => ops[node - growables.size]];
  for (const { check, index } of failures.toReversed()) {
    const sites = sitesOf[check];
    const outOfRange = `index ${index} is out of range for an axis of size ${plan.checks[check]}`;
    const fault = (sites[0].fault ?? new StatusError("OUT_OF_RANGE", outOfRange))
      .within(sites[0].op)
      .at(sites[0].origin ?? opAt(sites[0].node).origin);
    for (const { node } of sites) faults.set(opAt(node), fault);
  }
  return faults;
}
