/**
 * Packs the weights of products once, in place of their dense buffers, and unpacks them if they
 * turn out to be needed dense. No value changes, and no bit of any result.
 */

import type { WeightUse } from "../compiler/weights.ts";
import { bytesOf, widened } from "../core/dtype.ts";
import { bufferSpec, type Encoding, sidesOf } from "../core/encoding.ts";
import { byteSize, sameSpec } from "../core/spec.ts";
import { asStatus } from "../core/status.ts";
import { Encoded, recoded } from "./encoded.ts";
import type { Handle } from "./handle.ts";
import { Storage } from "./memory-account.ts";
import type { PendingOp } from "./pending.ts";

/** A smaller matrix stays in the caches. */
const [leastElements, leastColumns] = [1 << 14, 64];

/** Of a matrix's own size. */
const mostPadding = 1 / 12;

/** In plans that read it unchanged. A variable is likelier to change soon. */
const firstPatience = { tensor: 2, variable: 8 };

/** So that a matrix which is used both ways is seldom converted. */
const backoff = 8;

interface History {
  uses: number;
  patience: number;
}

/** By a tensor's contents, or by a variable's value, so that an assignment starts it afresh. */
const histories = new WeakMap<object, History>();

/** The tensor, and those that it was read from while they hold the same contents. */
const lineOf = (handle: Handle): Handle[] =>
  handle.source && handle.source.contents === handle.contents
    ? [handle, ...lineOf(handle.source)]
    : [handle];

function historyOf(handle: Handle): History {
  const line = lineOf(handle);
  const isVariable = line.some(({ isRead }) => isRead);
  const key = isVariable ? line[line.length - 1] : (handle.contents as object);
  const patience = firstPatience[isVariable ? "variable" : "tensor"];
  const history = histories.get(key) ?? { uses: 0, patience };
  histories.set(key, history);
  return history;
}

function isDue(handle: Handle, axis: Encoding["axis"]): boolean {
  const { contents, dtype, shape, elementCount } = handle;
  const [depth, columns] = sidesOf(shape, { axis });
  const hasWords =
    shape.length === 2
      ? widened(dtype) === "float32" && (depth * bytesOf(dtype)) % 4 === 0
      : dtype === "float32" && axis === 0;
  if (!hasWords || elementCount < leastElements || columns < leastColumns) return false;
  if (!(contents instanceof Storage) || contents.mirrors) return false;
  const bytes = byteSize(bufferSpec(handle, { axis }));
  // It must always be possible to unpack it.
  if (bytes > Math.min(byteSize(handle) * (1 + mostPadding), contents.account?.overdraft ?? 0))
    return false;
  const history = historyOf(handle);
  return ++history.uses >= history.patience;
}

/** Every tensor among the ops' inputs, or behind them, by its contents. */
function holdersIn(ops: readonly PendingOp[]): Map<unknown, Set<Handle>> {
  const holders = new Map<unknown, Set<Handle>>();
  for (const handle of ops.flatMap(({ inputs }) => inputs.flatMap(lineOf)))
    holders.set(handle.contents, (holders.get(handle.contents) ?? new Set()).add(handle));
  return holders;
}

/** False if nothing changed. */
async function convert(
  handle: Handle,
  to: Encoding | undefined,
  holders: readonly Handle[],
  signal: AbortSignal,
): Promise<boolean> {
  const [old, history] = [handle.contents as Storage | Encoded, historyOf(handle)];
  history.uses = 0;
  // Another holder would keep the dense buffer, as a second copy.
  const isShared = old.references > holders.length || !holders.every((x) => sameSpec(x, handle));
  if (!to || isShared) history.patience *= to ? 2 : backoff;
  if (to && isShared) return false;
  let storage: Storage;
  try {
    storage = await recoded(old, handle, to, signal);
  } catch (error) {
    if (asStatus(error).code !== "RESOURCE_EXHAUSTED") throw error;
    history.patience *= backoff;
    return false;
  }
  const made = to ? new Encoded(storage, to) : storage.retain();
  storage.release();
  histories.set(made, history);
  for (const holder of holders) {
    if (holder.contents !== old) continue;
    holder.contents = made.retain();
    old.release();
  }
  made.release();
  return true;
}

/** Gives a promise only if there is something to do. If it gives true, the ops need another plan. */
export function repack(
  ops: readonly PendingOp[],
  parameters: readonly Handle[],
  { packable, unpacked }: WeightUse,
  signal: AbortSignal,
): Promise<boolean> | undefined {
  const changes: [Handle, Encoding | undefined][] = unpacked.map((at) => [
    parameters[at],
    undefined,
  ]);
  for (const [at, axis] of packable)
    if (isDue(parameters[at], axis)) changes.push([parameters[at], { axis }]);
  return changes.length > 0 ? convertAll(changes, holdersIn(ops), signal) : undefined;
}

async function convertAll(
  changes: readonly (readonly [Handle, Encoding | undefined])[],
  holders: Map<unknown, Set<Handle>>,
  signal: AbortSignal,
): Promise<boolean> {
  let hasChanged = false;
  for (const [handle, to] of changes) {
    // It is absent if a twin of the tensor has just been converted.
    const own = holders.get(handle.contents);
    if (own && (await convert(handle, to, [...own], signal))) hasChanged = true;
  }
  return hasChanged;
}
