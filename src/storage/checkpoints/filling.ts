/** Brings stored numbers into memory: straight in, unless they lie in another order. */

import { constants } from "node:buffer";
import { formatByteSize } from "../../core/byte-size.ts";
import { bytesOf, type DType, realOf } from "../../core/dtype.ts";
import { elementCount, type Shape } from "../../core/shape.ts";
import { byteSize, type KnownSpec } from "../../core/spec.ts";
import { StatusError } from "../../core/status.ts";
import type { OpenFile } from "../files/file.ts";
import type { Memory } from "./checkpoint.ts";
import { chunksIn, type Job } from "./job.ts";

/** Fills `into` with the next bytes. Calls may overlap, and are served in their order. */
export type Source = (into: Uint8Array) => Promise<void>;

/** Row-major elements of `shape` that go to `start` and on by `strides`, counted in elements. */
export interface Run extends KnownSpec {
  readonly start?: number;
  readonly strides?: Shape;
  readonly isBigEndian?: boolean;
  /** Sees the bytes as they were stored, in order. */
  readonly witness?: (bytes: Uint8Array) => void;
}

const readsAtOnce = 3;
/** Each element that is scattered may miss the cache. */
const scatteredBytes = 256 << 10;

export function sourceAt(file: OpenFile, start: number): Source {
  let offset = start;
  return (into) => {
    offset += into.length;
    return file.readInto(offset - into.length, into);
  };
}

export const stridesOf = (shape: Shape): number[] =>
  shape.map((_, axis) => elementCount(shape.slice(axis + 1)));

function normalize(bytes: Uint8Array, dtype: DType, isBigEndian: boolean): void {
  // Kernels count on a bool being 0 or 1.
  if (dtype === "bool") for (let at = 0; at < bytes.length; at++) if (bytes[at] > 1) bytes[at] = 1;
  const bits = 8 * bytesOf(realOf(dtype));
  if (isBigEndian && bits > 8)
    Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)[`swap${bits as 16 | 32 | 64}`]();
}

/** `bytes` are the run's elements from `first` on, and `whole` starts at the run's first. */
function scatter(bytes: Uint8Array, first: number, run: Run, strides: Shape, whole: Uint8Array) {
  const { shape, dtype } = run;
  const wordBytes = Math.min(4, bytesOf(dtype));
  const Words = wordBytes === 4 ? Uint32Array : wordBytes === 2 ? Uint16Array : Uint8Array;
  const [from, to] = [bytes, whole].map(
    ({ buffer, byteOffset, length }) =>
      new Words(buffer as ArrayBuffer, byteOffset, length / wordBytes),
  );
  const words = bytesOf(dtype) / wordBytes;
  const index = stridesOf(shape).map((stride, axis) => Math.floor(first / stride) % shape[axis]);
  let place = index.reduce((sum, at, axis) => sum + at * strides[axis], 0);
  for (let at = 0; at < from.length; at += words) {
    for (let word = 0; word < words; word++) to[place * words + word] = from[at + word];
    for (let axis = shape.length - 1; axis >= 0; axis--) {
      place += strides[axis];
      if (++index[axis] < shape[axis]) break;
      place -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

function spanOf({ dtype, shape, start = 0 }: Run, strides: Shape, memory: Memory): Uint8Array {
  const last = shape.reduce((sum, size, axis) => sum + (size - 1) * strides[axis], 0);
  const bytes = (last + 1) * bytesOf(dtype);
  if (bytes <= constants.MAX_LENGTH) return memory.view(start * bytesOf(dtype), bytes);
  const message = `it is not stored by rows, which is supported up to ${formatByteSize(constants.MAX_LENGTH)}`;
  throw new StatusError("UNIMPLEMENTED", message);
}

export async function fillRun(source: Source, run: Run, memory: Memory, job: Job): Promise<void> {
  if (byteSize(run) === 0) return;
  const { dtype, shape, start = 0, isBigEndian = false } = run;
  const dense = stridesOf(shape);
  const { strides = dense } = run;
  const isDense = shape.every((size, axis) => size === 1 || strides[axis] === dense[axis]);
  const span = isDense ? null : spanOf(run, strides, memory);
  const width = bytesOf(dtype);
  let turn: Promise<unknown> = Promise.resolve();
  const chunks = [...chunksIn(byteSize(run))];
  await job.forEach(chunks, Math.min(readsAtOnce, chunks.length), async ([offset, length]) => {
    const bytes = span ? new Uint8Array(length) : memory.view(start * width + offset, length);
    const [earlier, read] = [turn, source(bytes)];
    const mine = read.then(async () => {
      await earlier;
      run.witness?.(bytes);
      normalize(bytes, dtype, isBigEndian);
    });
    turn = mine;
    await mine;
    if (!span) return job.step(length);
    for (const [at, count] of chunksIn(length, scatteredBytes)) {
      scatter(bytes.subarray(at, at + count), (offset + at) / width, run, strides, span);
      await job.step(count);
    }
  });
}
