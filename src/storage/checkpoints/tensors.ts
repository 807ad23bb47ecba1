/** Between stored tensors and those of an eager context. */

import { releaseAll } from "../../core/counted.ts";
import { isDType } from "../../core/dtype.ts";
import type { KnownSpec } from "../../core/spec.ts";
import { asStatus, invalid, quote, StatusError } from "../../core/status.ts";
import { CpuBuffer, SharedWindows } from "../../devices/cpu/allocator.ts";
import type { DeviceBuffer } from "../../devices/device.ts";
import type { Tensor } from "../../ops/context.ts";
import type { LogicalDevice } from "../../runtime/delegate.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import type { Handle } from "../../runtime/handle.ts";
import { Reader } from "../../runtime/reader.ts";
import { allocate, bufferBytes, deliver, hasRoomFor, type Layout } from "../../runtime/transfer.ts";
import { blamed, blaming, type NumbersToSave, type StoredTensor } from "./checkpoint.ts";
import { chunksIn, type Job } from "./job.ts";

/** One is checked while the next are read. */
const tensorsAtOnce = 3;

function specOf({ dtype, shape, encoding }: StoredTensor): Layout {
  if (isDType(dtype)) return { dtype, shape, encoding };
  const advice = "exclude it, or load the others by name";
  if (dtype === "string")
    throw invalid(
      `no tensor holds strings, which Python's CheckpointReader reads; ${advice}`,
      "dtype",
    );
  if (dtype === "object") throw invalid(`it is a pickle, which could run code; ${advice}`);
  throw new StatusError("UNIMPLEMENTED", `its dtype, ${dtype}, is not supported; ${advice}`);
}

/** A GPU's memory cannot be read into, so the tensor passes through the host's. */
async function fillByHost(
  eager: EagerContext,
  stored: StoredTensor,
  buffer: DeviceBuffer,
  job: Job,
) {
  const spec = specOf(stored);
  const [staged, storage] = allocate(eager, spec, eager.devices.host);
  try {
    await stored.fill(storage.buffer as CpuBuffer, job);
    for (const [offset, length] of chunksIn(bufferBytes(spec))) {
      buffer.write(offset, await storage.buffer.read(offset, length));
      await job.step();
    }
  } finally {
    staged.release();
  }
}

/** All the claims are checked, and then all the memory is charged, before any value is read. */
export async function loadTensors(
  eager: EagerContext,
  stored: readonly StoredTensor[],
  target: LogicalDevice | undefined,
  job: Job,
): Promise<Handle[]> {
  for (const tensor of stored) {
    await tensor.check?.(job).catch(blaming(tensor.uri, tensor.name));
    job.total += bufferBytes(blamed(tensor.uri, tensor.name, () => specOf(tensor)));
  }
  const [handles, buffers]: [Handle[], DeviceBuffer[]] = [[], []];
  try {
    for (const tensor of stored) {
      if (!hasRoomFor(eager, specOf(tensor), target)) await eager.flush();
      const make = () => allocate(eager, specOf(tensor), target);
      const [handle, { buffer }] = blamed(tensor.uri, tensor.name, make);
      handles.push(handle);
      buffers.push(buffer);
      await job.step();
    }
    const atOnce = buffers.every((buffer) => buffer instanceof CpuBuffer) ? tensorsAtOnce : 1;
    const windows = new SharedWindows(job.total);
    const fill = (tensor: StoredTensor, buffer: DeviceBuffer) =>
      buffer instanceof CpuBuffer
        ? tensor.fill({ view: (offset, length) => windows.view(buffer, offset, length) }, job)
        : fillByHost(eager, tensor, buffer, job);
    await job.forEach(stored.entries(), atOnce, ([at, tensor]) =>
      fill(tensor, buffers[at]).catch(blaming(tensor.uri, tensor.name)),
    );
    return handles.map((handle) => deliver(eager, handle));
  } finally {
    releaseAll(handles);
  }
}

/** Waits for the tensor. The caller releases the reader when the save has ended. */
export async function toSave(
  eager: EagerContext,
  name: string,
  tensor: Tensor,
): Promise<[NumbersToSave, Reader]> {
  const reader = await Reader.of(eager, tensor).catch((thrown) => {
    // A parallel tensor whose components differ has no line of its own to be known by.
    const error = asStatus(thrown);
    throw error.code === "UNIMPLEMENTED" ? error.within(`tensor ${quote(name)}`) : error;
  });
  const [{ dtype, shape }, { quantized }] = [tensor as KnownSpec, reader];
  return [{ name, dtype, shape, read: reader.read.bind(reader), quantized }, reader];
}
