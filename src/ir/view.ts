/**
 * Strided views: reshapes, permutations, slices and broadcasts as index arithmetic. With open sizes,
 * each answer holds whatever they are; what cannot be shown, such as density, counts as false.
 */

import { exactQuotient, plus, product, times } from "./sizes/arithmetic.ts";
import type { Dim } from "./sizes/expression.ts";

/** Element `[i, j, ...]` lies at `offset + i * strides[0] + j * strides[1] + ...`. */
export interface View<D extends Dim = number> {
  readonly shape: readonly (D | number)[];
  readonly strides: readonly (D | number)[];
  readonly offset: D | number;
}

/** Numbers alone give a plain view. */
type Sizes<D extends Dim> = readonly (D | number)[];

export function denseView<D extends Dim = number>(shape: Sizes<D>): View<D> {
  const strides = new Array<D | number>(shape.length);
  let stride: D | number = 1;
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    strides[axis] = stride;
    stride = times<D>(stride, shape[axis]);
  }
  return { shape, strides, offset: 0 };
}

export function permuteView<D extends Dim>(view: View<D>, axes: readonly number[]): View<D> {
  const { shape, strides, offset } = view;
  return { shape: axes.map((a) => shape[a]), strides: axes.map((a) => strides[a]), offset };
}

export function broadcastView<D extends Dim>(view: View<D>, shape: Sizes<D>): View<D> {
  const added = shape.length - view.shape.length;
  const strides = shape.map((_, axis) =>
    axis < added || view.shape[axis - added] === 1 ? 0 : view.strides[axis - added],
  );
  return { shape, strides, offset: view.offset };
}

export function sliceView<D extends Dim>(
  view: View<D>,
  axis: number,
  start: NoInfer<D> | number,
  size: NoInfer<D> | number,
  step = 1,
): View<D> {
  return {
    shape: view.shape.with(axis, size),
    strides: view.strides.with(axis, times<D>(view.strides[axis], step)),
    offset: plus<D>(view.offset, times<D>(start, view.strides[axis])),
  };
}

/** The same walk over memory with the fewest axes. None of them has size 1. */
export function collapseView<D extends Dim>(view: View<D>): View<D> {
  const shape: (D | number)[] = [];
  const strides: (D | number)[] = [];
  view.shape.forEach((size, axis) => {
    if (size === 1) return;
    const last = shape.length - 1;
    const stride: D | number = view.strides[axis];
    if (strides[last] === times<D>(size, stride)) {
      shape[last] = times<D>(shape[last], size);
      strides[last] = stride;
    } else {
      shape.push(size);
      strides.push(stride);
    }
  });
  return { shape, strides, offset: view.offset };
}

/** The same elements under a new shape, or null if no strides can walk them. */
export function reshapeView<D extends Dim>(view: View<D>, shape: Sizes<D>): View<D> | null {
  if (shape.includes(0)) return denseView<D>(shape);
  const runs = collapseView(view);
  const strides = new Array<D | number>(shape.length).fill(0);
  let run = runs.shape.length - 1;
  let used: D | number = 1;
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    if (shape[axis] === 1) continue;
    strides[axis] = times<D>(runs.strides[run], used);
    used = times<D>(used, shape[axis]);
    if (exactQuotient<D>(runs.shape[run], used) === null) return null;
    if (used === runs.shape[run]) [run, used] = [run - 1, 1];
  }
  return { shape, strides, offset: view.offset };
}

/** Whether the view walks all of `count` elements, once each and in order. */
export function isWhole(view: View<Dim>, count: Dim): boolean {
  return view.offset === 0 && product(view.shape) === count && isDense(view);
}

/** Whether the view walks consecutive elements. */
export function isDense(view: View<Dim>): boolean {
  const { strides } = collapseView(view);
  return strides.length === 0 || (strides.length === 1 && strides[0] === 1);
}

export const sizesIn = ({ shape, strides, offset }: View<Dim>): Dim[] => [
  ...shape,
  ...strides,
  offset,
];
