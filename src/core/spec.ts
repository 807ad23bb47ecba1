/** What is known of a tensor without its values. */

import { bytesOf, type DType } from "./dtype.ts";
import { elementCount, formatShape, type PartialShape, type Shape, sameShape } from "./shape.ts";

export interface TensorSpec {
  readonly dtype: DType;
  readonly shape: PartialShape;
}

export interface KnownSpec extends TensorSpec {
  readonly shape: Shape;
}

export function sameSpec(a: TensorSpec, b: TensorSpec): boolean {
  return a.dtype === b.dtype && sameShape(a.shape, b.shape);
}

export function formatSpec({ dtype, shape }: TensorSpec): string {
  return `${dtype}${formatShape(shape)}`;
}

export function byteSize({ dtype, shape }: KnownSpec): number {
  return elementCount(shape) * bytesOf(dtype);
}
