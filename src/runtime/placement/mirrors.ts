/** Brings inputs to the device that reads them. The copy is kept with its source, as a mirror. */

import { setImmediate } from "node:timers/promises";
import { HostTensor } from "../../core/host-tensor.ts";
import type { Scalar } from "../../core/scalar.ts";
import { elementCount } from "../../core/shape.ts";
import { byteSize } from "../../core/spec.ts";
import { shortName } from "../../devices/backend.ts";
import { type Computed, type Data, type LogicalDevice, Resident } from "../delegate.ts";
import { LocalDevice } from "../local-device.ts";
import { Payload, Storage } from "../memory-account.ts";
import type { RunContext } from "../run-context.ts";

const chunkBytes = 16 << 20;

export const isElsewhere = (contents: unknown, target: LogicalDevice): boolean =>
  contents instanceof Payload && !target.holds(contents);

export function contentsOn(
  target: LocalDevice,
  value: Computed,
  runContext: RunContext,
): Promise<Storage | Scalar>;
export function contentsOn(
  target: LogicalDevice,
  value: Computed,
  runContext: RunContext,
): Promise<Data>;
/** The value's contents as `target` can read them. They last as long as the value. */
export async function contentsOn(
  target: LogicalDevice,
  value: Computed,
  runContext: RunContext,
): Promise<Data> {
  const source = value.contents as Storage | Resident;
  if (!isElsewhere(source, target)) return source;
  // Of a dtype that it lacks, a device takes only single numbers, and those by value.
  const lacksDType =
    target instanceof LocalDevice && target.device.gaps?.dtypes.includes(value.dtype);
  if (lacksDType && elementCount(value.shape) === 1)
    return (await valuesOf(value, runContext)).values()[0];
  const find = () => source.mirrors?.find((mirror) => target.holds(mirror)) as Data | undefined;
  const known = find();
  if (known) return known;

  const startMs = performance.now();
  const mirror = await (target instanceof LocalDevice
    ? copyTo(target, value, runContext)
    : target.copyIn(value, runContext));
  // Components of a parallel device may have made the same copy at once.
  const rival = find();
  if (rival) {
    mirror.release();
    return rival;
  }
  source.mirrors = [...(source.mirrors ?? []), mirror];
  const from = source instanceof Storage ? source.device.description.name : source.device;
  const name = `transfer from ${shortName(from)}`;
  const summary = { name, ops: [], operations: 0, bytes: byteSize(value) };
  runContext.profile?.add(summary, target.name, startMs, performance.now() - startMs);
  return mirror;
}

/** Gives a reference to a buffer of this task that holds the value. It makes no mirror. */
export async function stored(value: Computed, runContext: RunContext): Promise<Storage> {
  const { contents } = value;
  if (contents instanceof Storage) return contents.retain();
  if (contents instanceof Resident) {
    const mirror = contents.mirrors?.find((each) => each instanceof Storage);
    return mirror?.retain() ?? contents.copyOut(value, runContext);
  }
  return storedBytes(HostTensor.of(value.dtype, [], [contents]).bytes, runContext);
}

export function storedBytes(bytes: Uint8Array, { host, account }: RunContext): Storage {
  const storage = Storage.allocate(host.device, account, bytes.length);
  storage.buffer.write(0, bytes);
  return storage;
}

/** A copy that belongs to no device. */
export async function valuesOf(value: Computed, runContext: RunContext): Promise<HostTensor> {
  const storage = await stored(value, runContext);
  try {
    const bytes = await storage.buffer.read(0, byteSize(value));
    return new HostTensor(value.dtype, value.shape, Buffer.from(bytes));
  } finally {
    storage.release();
  }
}

async function copyTo(
  target: LocalDevice,
  value: Computed,
  runContext: RunContext,
): Promise<Storage> {
  const [source, bytes] = [await stored(value, runContext), byteSize(value)];
  if (target.holds(source)) return source;
  let copy: Storage | undefined;
  try {
    copy = Storage.allocate(target.device, runContext.account.on(target.memory), bytes);
    // A refused mirror that was kept would fail every later use of its source.
    await copy.buffer.whenGranted?.();
    for (let offset = 0; offset < bytes; offset += chunkBytes) {
      runContext.signal.throwIfAborted();
      const length = Math.min(chunkBytes, bytes - offset);
      copy.buffer.write(offset, await source.buffer.read(offset, length));
      if (offset + length < bytes) await setImmediate();
    }
    return copy;
  } catch (error) {
    copy?.release();
    throw error;
  } finally {
    source.release();
  }
}
