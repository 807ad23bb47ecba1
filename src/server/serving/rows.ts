/** Joins host tensors along their first axis, and takes them apart again. */

import { bytesOf } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { elementCount, type Shape } from "../../core/shape.ts";
import { byteSize } from "../../core/spec.ts";

/** A view of `count` rows. */
export function rowsOf(
  { dtype, shape, bytes }: HostTensor,
  from: number,
  count: number,
): HostTensor {
  const each = byteSize({ dtype, shape: shape.slice(1) });
  return new HostTensor(
    dtype,
    shape.with(0, count),
    bytes.subarray(from * each, (from + count) * each),
  );
}

/** The shape of `count` rows that can hold those of any of the tensors. */
export const widest = (parts: readonly HostTensor[], count: number): Shape =>
  parts[0].shape.map((_, axis) => (axis ? Math.max(...parts.map((x) => x.shape[axis])) : count));

/** Rows that are shorter than others, along any axis, end in zeros. */
export function joined(parts: readonly HostTensor[]): HostTensor {
  const [{ dtype }] = parts;
  const shape = widest(
    parts,
    parts.reduce((sum, part) => sum + part.shape[0], 0),
  );
  const strideOf = (sizes: Shape, axis: number) =>
    elementCount(sizes.slice(axis + 1)) * bytesOf(dtype);
  const target = Buffer.alloc(byteSize({ dtype, shape }));
  const place = (part: HostTensor, axis: number, from: number, to: number): void => {
    const [step, stride, count] = [
      strideOf(part.shape, axis),
      strideOf(shape, axis),
      part.shape[axis],
    ];
    if (step === stride) target.set(part.bytes.subarray(from, from + count * step), to);
    else
      for (let at = 0; at < count; at++) place(part, axis + 1, from + at * step, to + at * stride);
  };
  let offset = 0;
  for (const part of parts) {
    if (part.bytes.length > 0) place(part, 0, 0, offset);
    offset += part.shape[0] * strideOf(shape, 0);
  }
  return new HostTensor(dtype, shape, target);
}
