/** What is known of a tensor without its values. */

import { bytesOf, type DType } from "./dtype.ts";
import {
  elementCount,
  formatShape,
  type PartialShape,
  type Shape,
  type Size,
  sameShape,
} from "./shape.ts";

export interface TensorSpec {
  readonly dtype: DType;
  readonly shape: PartialShape;
  /** For a function's parameter, by axis. Unknown sizes that have one name are equal. */
  readonly names?: readonly (string | null)[];
}

export interface KnownSpec extends TensorSpec {
  readonly shape: Shape;
}

export function sameSpec(a: TensorSpec, b: TensorSpec): boolean {
  return a.dtype === b.dtype && sameShape(a.shape, b.shape);
}

/** The shape as users write it, with names in the place of sizes that have them. */
export function namedShape({ shape, names }: TensorSpec): readonly (Size | string)[] | null {
  return names && shape ? shape.map((size, axis) => names[axis] ?? size) : shape;
}

export function formatSpec(spec: TensorSpec): string {
  return `${spec.dtype}${formatShape(namedShape(spec))}`;
}

export function byteSize({ dtype, shape }: KnownSpec): number {
  return elementCount(shape) * bytesOf(dtype);
}
