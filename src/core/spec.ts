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
  /**
   * For a function's parameter, by axis. Unknown sizes that have one name are equal. A name may end
   * in a bound, as in `tokens<=512`.
   */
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

/** A size's name without its bound, and that bound. */
export function splitBound(written: string): [name: string, most: number] {
  const [, name = written, most = Infinity] = /^(.*?) *<= *(\d+)$/s.exec(written) ?? [];
  return [name, Number(most)];
}

/** The greatest size that the specs allow on one axis of one of them. */
export function boundOf(specs: readonly TensorSpec[], at: number, axis: number): number {
  const written = specs[at].names?.[axis];
  if (!written) return specs[at].shape?.[axis] ?? Infinity;
  const [own] = splitBound(written);
  return specs
    .flatMap(({ names = [] }) => names.map((each) => splitBound(each ?? "")))
    .reduce((least, [name, most]) => (name === own ? Math.min(least, most) : least), Infinity);
}

export function formatSpec(spec: TensorSpec): string {
  return `${spec.dtype}${formatShape(namedShape(spec))}`;
}

export function byteSize({ dtype, shape }: KnownSpec): number {
  return elementCount(shape) * bytesOf(dtype);
}
