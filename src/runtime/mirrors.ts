/** Brings inputs to the device that reads them. The copy is kept with its source, as a mirror. */

import { setImmediate } from "node:timers/promises";
import { HostTensor } from "../core/host-tensor.ts";
import type { Scalar } from "../core/scalar.ts";
import { byteSize } from "../core/spec.ts";
import { shortName } from "../devices/backend.ts";
import type { Device } from "../devices/device.ts";
import type { Handle } from "./handle.ts";
import { type MemoryAccount, Storage } from "./memory-account.ts";
import type { Profile } from "./profile.ts";

const chunkBytes = 16 << 20;

export const isElsewhere = ({ contents }: Handle, device: Device): boolean =>
  contents instanceof Storage && contents.device !== device;

/** The tensor's contents as `device` can read them. They last as long as the tensor. */
export async function contentsOn(
  device: Device,
  tensor: Handle,
  account: MemoryAccount,
  signal: AbortSignal,
  profile: Profile | undefined,
): Promise<Storage | Scalar> {
  const source = tensor.contents as Storage;
  if (!isElsewhere(tensor, device)) return source;
  const bytes = byteSize(tensor);
  // Of a dtype that it lacks, a device takes only single numbers, and those by value.
  if (tensor.elementCount === 1 && device.gaps?.dtypes.includes(tensor.dtype)) {
    const read = Uint8Array.from(await source.buffer.read(0, bytes));
    return new HostTensor(tensor.dtype, [], read).values()[0];
  }
  const known = source.mirrors?.find((mirror) => mirror.device === device);
  if (known) return known;

  const startMs = performance.now();
  const mirror = Storage.allocate(device, account, bytes);
  try {
    // A refused mirror that was kept would fail every later use of its source.
    await mirror.buffer.whenGranted?.();
    for (let offset = 0; offset < bytes; offset += chunkBytes) {
      signal.throwIfAborted();
      const length = Math.min(chunkBytes, bytes - offset);
      mirror.buffer.write(offset, await source.buffer.read(offset, length));
      if (offset + length < bytes) await setImmediate();
    }
  } catch (error) {
    mirror.release();
    throw error;
  }
  source.mirrors = [...(source.mirrors ?? []), mirror];
  const name = `transfer from ${shortName(source.device.description.name)}`;
  const summary = { name, ops: [], operations: 0, bytes };
  profile?.add(summary, device.description.name, startMs, performance.now() - startMs);
  return mirror;
}
