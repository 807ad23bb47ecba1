/**
 * The pass that inserts copies. It takes ops that have been placed on one device, copies each input
 * that lies elsewhere, and gives the same ops reading those copies. So no plan sees another device.
 */

import { releaseAll } from "../../core/counted.ts";
import { bufferSpec } from "../../core/encoding.ts";
import { asStatus } from "../../core/status.ts";
import { Arranged, type Computed, type LogicalDevice } from "../delegate.ts";
import { Encoded } from "../encoded.ts";
import type { FaultLog } from "../fault-log.ts";
import { Handle } from "../handle.ts";
import type { Storage } from "../memory-account.ts";
import type { PendingOp } from "../pending.ts";
import type { RunContext } from "../run-context.ts";
import { contentsOn, isElsewhere } from "./mirrors.ts";

const needsCopy = ({ contents }: Handle, target: LogicalDevice): boolean =>
  isElsewhere(contents instanceof Arranged ? contents.storage : contents, target);

/** For each input that needs a copy, the first op that reads it. */
function firstReaders(ops: readonly PendingOp[]): Map<Handle, number> {
  const readers = new Map<Handle, number>();
  for (let at = 0; at < ops.length; at++)
    for (const input of ops[at].inputs)
      if (needsCopy(input, ops[at].target) && !readers.has(input)) readers.set(input, at);
  return readers;
}

/** A quantised matrix goes to a local device as it lies. */
async function fillCopy(
  copy: Handle,
  source: Computed,
  target: LogicalDevice,
  runContext: RunContext,
): Promise<void> {
  const { contents } = source;
  if (!(contents instanceof Encoded) || !contents.encoding.quantization || target.kind !== "local")
    return copy.fill(await contentsOn(target, source, runContext));
  const words = { ...bufferSpec(source, contents.encoding), contents: contents.storage };
  copy.contents = new Encoded(
    (await contentsOn(target, words, runContext)) as Storage,
    contents.encoding,
  );
}

/** Takes over the op's references. */
function reading(op: PendingOp, copies: ReadonlyMap<Handle, Handle>): PendingOp {
  const inputs = op.inputs.map((input) => (copies.get(input) ?? input).retain());
  releaseAll(op.inputs);
  return { ...op, inputs };
}

/**
 * A copy that fails spoils the ops that read it, and no others. If it only lacks room, the ops from
 * its reader on are left out, to be tried again when those before have freed what they can.
 */
export async function insertCopies(
  ops: readonly PendingOp[],
  runContext: RunContext,
  faults: FaultLog,
): Promise<readonly PendingOp[]> {
  const readers = firstReaders(ops);
  if (readers.size === 0) return ops;
  const [{ target }] = ops;
  const [copies, started] = [new Map<Handle, Handle>(), [] as Promise<void>[]];
  let end = ops.length;
  const makeCopy = async (source: Handle, reader: number): Promise<void> => {
    const copy = new Handle(source, source.owner, target.name);
    copies.set(source, copy);
    try {
      runContext.signal.throwIfAborted();
      await fillCopy(copy, source as Computed, target, runContext);
    } catch (thrown) {
      const { signature, origin } = ops[reader];
      const fault = asStatus(thrown).within(signature.op).at(origin);
      copy.fill(fault);
      if (fault.code === "RESOURCE_EXHAUSTED" && reader > 0) end = Math.min(end, reader);
    }
  };
  for (const [source, reader] of readers) {
    if (reader >= end) break;
    started.push(makeCopy(source, reader));
    // Each copy to another task waits for an answer, so those go together.
    if (target.kind !== "remote") await started.at(-1);
  }
  await Promise.all(started);
  for (const [source, { fault }] of copies)
    if (fault && (readers.get(source) as number) < end) faults.add(fault);
  const rewritten = ops.slice(0, end).map((op) => reading(op, copies));
  releaseAll(copies.values());
  return rewritten;
}
