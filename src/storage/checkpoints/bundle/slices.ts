/** The slices of a partitioned variable, each of which has an entry under a key of its own. */

import { elementCount, formatShape, type Shape } from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import { damaged } from "../../damage.ts";
import { isSize } from "../checkpoint.ts";
import type { Job } from "../job.ts";
import type { SliceMessage } from "./entries.ts";

export interface Box {
  readonly starts: Shape;
  readonly shape: Shape;
}

const wholeAxis = -1;

/** Sorts as the numbers do: its leading bits count its bytes. */
function orderedNumber(number: number): Buffer {
  const value = BigInt(number);
  let bytes = 1;
  while (BigInt.asIntN(7 * bytes, value) !== value) bytes++;
  const marks = ((1n << BigInt(bytes)) - 1n) << BigInt(7 * bytes);
  const digits = (BigInt.asUintN(8 * bytes, value) ^ marks).toString(16);
  return Buffer.from(digits.padStart(2 * bytes, "0"), "hex");
}

export function sliceKey(name: Buffer, { extent }: SliceMessage): Buffer {
  const escaped = [...name].flatMap((byte) => (byte % 255 === 0 ? [byte, 255 - byte] : [byte]));
  const rank = extent.length === 0 ? [0] : [1, extent.length];
  const numbers = extent.flatMap(({ start, length = wholeAxis }) => [start, length]);
  return Buffer.concat([
    Buffer.from([0, ...escaped, 0, 1, ...rank]),
    ...numbers.map(orderedNumber),
  ]);
}

export function boxOf({ extent }: SliceMessage, whole: Shape): Box {
  const starts = extent.map(({ start }) => start);
  const shape = extent.map(({ length = wholeAxis }, axis) =>
    length === wholeAxis ? whole[axis] : length,
  );
  const fits = (size: number, axis: number) =>
    isSize(starts[axis]) && isSize(shape[axis]) && starts[axis] + shape[axis] <= size;
  if (extent.length !== whole.length || !whole.every(fits))
    throw damaged(`a slice lies outside its shape ${formatShape(whole)}`);
  return { starts, shape };
}

const overlap = (a: Box, b: Box): boolean =>
  a.starts.every(
    (start, axis) =>
      Math.max(start, b.starts[axis]) <
      Math.min(start + a.shape[axis], b.starts[axis] + b.shape[axis]),
  );

/** An element that no slice held would show whatever was in the memory before. */
export async function requireTiling(boxes: readonly Box[], whole: Shape, job: Job): Promise<void> {
  const held = boxes.reduce((sum, { shape }) => sum + elementCount(shape), 0);
  if (held !== elementCount(whole))
    throw invalid(`its slices hold ${held} of its ${elementCount(whole)} elements`);
  const sorted = boxes.toSorted((a, b) => a.starts[0] - b.starts[0]);
  for (const [at, box] of sorted.entries()) {
    const end = box.starts[0] + box.shape[0];
    for (let next = at + 1; next < sorted.length && !(sorted[next].starts[0] >= end); next++)
      if (overlap(box, sorted[next])) throw invalid("its slices overlap");
    await job.step();
  }
}
