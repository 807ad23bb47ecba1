/**
 * A glance at a tensor, for a client to show. It is read straight from the buffer and runs no op,
 * so it needs no memory, no tape sees it, and every fault is left for a read to raise.
 */

import {
  bytesOf,
  type DType,
  type HalfDType,
  isComplex,
  isHalf,
  realOf,
} from "../../core/dtype.ts";
import { decodeHalf } from "../../core/half.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { isScalar } from "../../core/scalar.ts";
import { elementCount, type Shape } from "../../core/shape.ts";
import { byteSize, type KnownSpec } from "../../core/spec.ts";
import { asStatus } from "../../core/status.ts";
import { TimeSlice } from "../../core/time-slice.ts";
import { allOrNone } from "../../core/waiting.ts";
import { type Computed, Resident } from "../../runtime/delegate.ts";
import type { Handle } from "../../runtime/handle.ts";
import { stored } from "../../runtime/placement/mirrors.ts";
import type { RunContext } from "../../runtime/run-context.ts";
import type { SessionState } from "./state.ts";

type Reader = (offset: number, length: number) => Promise<Uint8Array>;

const mostShown = 1000;
const mostComponents = 8;
const chunkBytes = 1 << 18;

const arrayTypes = {
  bool: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float32: Float32Array,
  float64: Float64Array,
};

/** Every half float, by its bits. */
const halves: Partial<Record<HalfDType, Float32Array>> = {};

/** The positions at each end of an axis, and one between them that stands for the rest. */
function kept(size: number, edge: number): number[] {
  const length = Math.min(size, 2 * edge + 1);
  return Array.from({ length }, (_, at) => (at <= edge ? at : size - length + at));
}

async function corners({ dtype, shape }: KnownSpec, read: Reader): Promise<object> {
  const count = elementCount(shape);
  if (count <= mostShown) {
    const bytes = count === 0 ? [] : await read(0, count * bytesOf(dtype));
    return { values: new HostTensor(dtype, shape, Buffer.from(bytes)) };
  }
  const cut = (edge: number): Shape => shape.map((size) => kept(size, edge).length);
  const edge = [3, 2, 1].find((tried) => elementCount(cut(tried)) <= mostShown);
  if (edge === undefined) return {};
  const positions = shape.reduce(
    (outer, size) => outer.flatMap((row) => kept(size, edge).map((at) => row * size + at)),
    [0],
  );
  const size = bytesOf(dtype);
  const elements = await Promise.all(positions.map((at) => read(at * size, size)));
  return { edge, values: new HostTensor(dtype, cut(edge), Buffer.concat(elements)) };
}

/** A complex number gives its two parts. */
function numbersIn(bytes: Uint8Array, dtype: DType): ArrayLike<number | bigint> {
  // The copy is aligned.
  const { buffer } = new Uint8Array(bytes);
  if (isHalf(dtype)) {
    halves[dtype] ??= Float32Array.from({ length: 1 << 16 }, (_, bits) => decodeHalf(bits, dtype));
    const table = halves[dtype];
    return new Float32Array(new Uint16Array(buffer)).map((bits) => table[bits]);
  }
  return new arrayTypes[realOf(dtype) as keyof typeof arrayTypes](buffer);
}

async function statistics(tensor: KnownSpec, read: Reader): Promise<object> {
  const [{ dtype }, count] = [tensor, elementCount(tensor.shape)];
  const [bytes, parts, timeSlice] = [byteSize(tensor), isComplex(dtype) ? 2 : 1, new TimeSlice()];
  let [min, max]: (number | bigint)[] = [Infinity, -Infinity];
  let [share, nans] = [0, 0];
  for (let offset = 0; offset < bytes; offset += chunkBytes) {
    const numbers = numbersIn(await read(offset, Math.min(chunkBytes, bytes - offset)), dtype);
    for (let at = 0; at < numbers.length; at += parts) {
      const value = numbers[at];
      if (Number.isNaN(value) || Number.isNaN(numbers[at + parts - 1])) nans++;
      else {
        if (value < min) min = value;
        if (value > max) max = value;
        // Dividing first keeps the sum of large floats finite.
        share += Number(value) / count;
      }
    }
    await timeSlice.yieldIfDue();
  }
  if (isComplex(dtype) || nans === count) return { nans };
  return {
    range: HostTensor.of(dtype, [2], [min, max]),
    mean: share * (count / (count - nans)),
    nans,
  };
}

async function glance(
  value: Computed,
  runContext: RunContext,
  withStatistics: boolean,
): Promise<object> {
  const describe = async (read: Reader) => ({
    ...(await corners(value, read)),
    ...(withStatistics && (await statistics(value, read))),
  });
  const resident = value.contents instanceof Resident ? value.contents : undefined;
  if (resident?.components) {
    const shown = resident.components.slice(0, mostComponents);
    const glances = shown.map(async (part) => ({
      device: part.device,
      ...(await glance(part, runContext, false)),
    }));
    return {
      components: await allOrNone(glances),
      hidden: resident.components.length - shown.length,
    };
  }
  const text = await resident?.summary?.();
  if (text !== undefined) return { text };
  if (resident?.read) return describe(resident.read.bind(resident));
  if (isScalar(value.contents)) {
    const { bytes } = HostTensor.of(value.dtype, [], [value.contents]);
    return describe(async () => bytes);
  }
  const storage = await stored(value, runContext);
  return describe((offset, length) => storage.buffer.read(offset, length)).finally(() =>
    storage.release(),
  );
}

export async function summarize(
  session: SessionState,
  id: unknown,
  withStatistics: boolean,
): Promise<object> {
  let tensor: Handle | undefined;
  try {
    tensor = session.eagerTensor(id) as Handle;
    await session.eager.flush();
    if (tensor.fault) throw tensor.fault;
    return await glance(tensor as Computed, session.eager.runContext, withStatistics);
  } catch (error) {
    const status = asStatus(error);
    if (status.code === "INTERNAL") throw status;
    return { failure: status.message };
  } finally {
    tensor?.release();
  }
}
