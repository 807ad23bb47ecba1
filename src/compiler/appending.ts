/**
 * Appends in place. When an output only extends a parameter that dies, its buffer gets spare room
 * along that axis. The next graph takes the whole buffer as its parameter and a slice of it as the
 * tensor, so the next append writes nothing but what is new.
 */

import { isComplex } from "../core/dtype.ts";
import type { PrimitiveBuilder } from "../ir/builder.ts";
import { floorDivide, plus, product, sameDims, times } from "../ir/sizes/arithmetic.ts";
import type { Dim } from "../ir/sizes/expression.ts";
import { isAtMost, isLess, tie } from "../ir/sizes/guards.ts";
import type { Value } from "../ir/value.ts";
import { denseView, sliceView } from "../ir/view.ts";

/** The room is this fraction of the length, and only a smaller addition looks like one of many. */
const growth = 4;

/** With fewer elements from the axis on, the gaps would slow whatever reads the tensor. */
const shortestRun = 256;

export interface Appended {
  /** The joined tensor, which is the start of `buffer`. */
  readonly value: Value;
  readonly buffer: Value;
}

/** Null if a plain join is better. `parameter` is the value that the first part may be the start of. */
export function append(
  p: PrimitiveBuilder,
  [head, ...tail]: readonly Value[],
  axis: number,
  parameter: Value,
): Appended | null {
  const { storedDType: dtype, layout, dims } = head;
  const isStart =
    layout.offset === 0 &&
    sameDims(layout.strides, parameter.layout.strides) &&
    sameDims(dims.with(axis, 0), parameter.dims.with(axis, 0));
  if (!isStart || isComplex(dtype) || tail.some((part) => part.storedDType !== dtype)) return null;
  const added = tail.reduce<Dim>((sum, part) => plus(sum, part.dims[axis]), 0);
  if (added === 0 || isLess(dims[axis], times(added, growth))) return null;
  if (isLess(product(dims.slice(axis)), shortestRun)) return null;

  const length = plus(dims[axis], added);
  // A short slice of a long tensor must not keep all of its memory.
  const room = parameter.dims[axis];
  const fits = isAtMost(length, room) && isAtMost(room, times(length, 2));
  const capacity = fits ? room : plus(length, floorDivide(length, growth));
  const whole = denseView(dims.with(axis, capacity));
  const kept = fits ? parameter : head;
  const parts = [{ value: kept.packedAs(null), place: sliceView(whole, axis, 0, kept.dims[axis]) }];
  let end = dims[axis];
  for (const part of tail) {
    const place = sliceView(whole, axis, end, part.dims[axis]);
    for (const [at, size] of place.shape.entries()) tie(size, part.dims[at]);
    parts.push({ value: part.packedAs(null), place });
    end = plus(end, part.dims[axis]);
  }
  const buffer = p.assemble({ dtype: head.node.dtype, shape: whole.shape }, parts);
  return { value: buffer.slice(axis, 0, length).packedAs(head.packed), buffer };
}
