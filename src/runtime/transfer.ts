/** Brings bytes into an eager context as tensors, and takes them out again. */

import { bufferSpec, type Encoding } from "../core/encoding.ts";
import { HostTensor } from "../core/host-tensor.ts";
import type { Scalar } from "../core/scalar.ts";
import { formatShape, isKnown } from "../core/shape.ts";
import { byteSize, formatSpec, type KnownSpec } from "../core/spec.ts";
import { attributed, StatusError } from "../core/status.ts";
import type { Tensor } from "../ops/context.ts";
import { requireAddressable } from "../ops/signature.ts";
import { type LogicalDevice, Resident } from "./delegate.ts";
import type { EagerContext } from "./eager-context.ts";
import { Encoded } from "./encoded.ts";
import { Handle } from "./handle.ts";
import type { LocalDevice } from "./local-device.ts";
import { Storage } from "./memory-account.ts";
import { contentsOn, stored } from "./placement/mirrors.ts";

/** Where the bytes of a tensor for `home` are first written. */
function stagingFor(
  { devices }: EagerContext,
  { dtype }: KnownSpec,
  home = devices.preferred,
): LocalDevice {
  const isDirect = home.kind === "local" && !home.device.gaps?.dtypes.includes(dtype);
  return isDirect ? home : devices.host;
}

/** A tensor whose bytes are its encoded buffer's, if it has an encoding. */
export interface Layout extends KnownSpec {
  readonly encoding?: Encoding;
}

export const bufferBytes = (layout: Layout): number =>
  byteSize(bufferSpec(layout, layout.encoding));

/** If not, queued work may be holding the last references to memory that a flush would free. */
export function hasRoomFor(eager: EagerContext, spec: Layout, home?: LogicalDevice): boolean {
  return bufferBytes(spec) <= eager.account.on(stagingFor(eager, spec, home).memory).available;
}

/** A tensor whose bytes the caller must write before anything uses it, and then `deliver`. */
export function allocate(
  eager: EagerContext,
  spec: Layout,
  home = eager.devices.preferred,
): [tensor: Handle, storage: Storage] {
  requireAddressable(spec);
  const [bytes, { device, memory }] = [bufferBytes(spec), stagingFor(eager, spec, home)];
  const storage = attributed(formatSpec(spec), () =>
    Storage.allocate(device, eager.account.on(memory), bytes),
  );
  eager.queue.noteUpload(bytes);
  if (!spec.encoding) return [new Handle(spec, eager, home.name, storage), storage];
  const tensor = new Handle(spec, eager, home.name, new Encoded(storage, spec.encoding));
  storage.release();
  return [tensor, storage];
}

/** A new reference to a written tensor. One that was staged here is sent on to its device. */
export function deliver(eager: EagerContext, written: Handle): Handle {
  const home = eager.devices.get(written.device as string);
  if (home.kind === "local") return written.retain();
  return eager.enqueue(eager.placer.copyTo(home, written, eager.defaultFloat), [written])[0];
}

export function upload(eager: EagerContext, host: HostTensor, home?: LogicalDevice): Handle {
  const [tensor, storage] = allocate(eager, host, home);
  try {
    storage.buffer.write(0, host.bytes);
    return deliver(eager, tensor);
  } finally {
    tensor.release();
  }
}

/**
 * Uses the caller's memory without a copy, and never writes to it. `release` is called once: when
 * the last user is gone or, if the memory is misaligned and so is copied, at once.
 */
export function adopt(
  eager: EagerContext,
  spec: KnownSpec,
  bytes: Uint8Array,
  release: () => void,
): Handle {
  const values = new HostTensor(spec.dtype, spec.shape, bytes.subarray(0, byteSize(spec)));
  const { preferred, host } = eager.devices;
  const { device, name } = preferred.kind === "local" ? preferred : host;
  const buffer = device.adopt(values.bytes);
  if (buffer) return new Handle(spec, eager, name, new Storage(device, buffer, release));
  const copy = upload(eager, values);
  release();
  return copy;
}

/** Waits for the tensor, and gives its dense contents. The caller releases a buffer. */
export async function contentsOf(eager: EagerContext, tensor: Tensor): Promise<Storage | Scalar> {
  tensor.retain();
  try {
    const value = await eager.computed(tensor);
    if (!isKnown(value.shape))
      throw new StatusError(
        "UNIMPLEMENTED",
        `a parallel tensor of shape ${formatShape(value.shape)} has no one value; unpack it`,
      );
    const { contents } = value;
    // A dense copy that was kept would take more memory than the encoding saves.
    if (contents instanceof Encoded) return await stored(value, eager.runContext);
    const dense =
      contents instanceof Resident
        ? await contentsOn(eager.devices.host, value, eager.runContext)
        : contents;
    return dense instanceof Storage ? dense.retain() : dense;
  } finally {
    tensor.release();
  }
}

/** A copy of the tensor's values. */
export async function download(eager: EagerContext, tensor: Tensor): Promise<HostTensor> {
  const [spec, contents] = [tensor as KnownSpec, await contentsOf(eager, tensor)];
  if (!(contents instanceof Storage)) return HostTensor.of(spec.dtype, spec.shape, [contents]);
  try {
    const bytes = await contents.buffer.read(0, byteSize(spec));
    return new HostTensor(spec.dtype, spec.shape, Buffer.from(bytes));
  } finally {
    contents.release();
  }
}
