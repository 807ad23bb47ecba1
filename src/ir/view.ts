/** Strided views: reshapes, permutations, slices and broadcasts as index arithmetic. */

import { elementCount, type Shape } from "../core/shape.ts";

/** Element `[i, j, ...]` lies at `offset + i * strides[0] + j * strides[1] + ...`. */
export interface View {
  readonly shape: Shape;
  readonly strides: readonly number[];
  readonly offset: number;
}

export function denseView(shape: Shape): View {
  const strides = new Array<number>(shape.length);
  for (let axis = shape.length - 1, stride = 1; axis >= 0; stride *= shape[axis--]) {
    strides[axis] = stride;
  }
  return { shape, strides, offset: 0 };
}

export function permuteView({ shape, strides, offset }: View, axes: readonly number[]): View {
  return { shape: axes.map((a) => shape[a]), strides: axes.map((a) => strides[a]), offset };
}

export function broadcastView(view: View, shape: Shape): View {
  const added = shape.length - view.shape.length;
  const strides = shape.map((_, axis) =>
    axis < added || view.shape[axis - added] === 1 ? 0 : view.strides[axis - added],
  );
  return { shape, strides, offset: view.offset };
}

export function sliceView(view: View, axis: number, start: number, size: number, step = 1): View {
  return {
    shape: view.shape.with(axis, size),
    strides: view.strides.with(axis, view.strides[axis] * step),
    offset: view.offset + start * view.strides[axis],
  };
}

/** The same walk over memory with the fewest axes. None of them has size 1. */
export function collapseView(view: View): View {
  const shape: number[] = [];
  const strides: number[] = [];
  view.shape.forEach((size, axis) => {
    if (size === 1) return;
    const stride = view.strides[axis];
    if (strides.at(-1) === size * stride) {
      shape[shape.length - 1] *= size;
      strides[strides.length - 1] = stride;
    } else {
      shape.push(size);
      strides.push(stride);
    }
  });
  return { shape, strides, offset: view.offset };
}

/** The same elements under a new shape, or null if no strides can walk them. */
export function reshapeView(view: View, shape: Shape): View | null {
  if (elementCount(shape) === 0) return denseView(shape);
  const runs = collapseView(view);
  const strides = new Array<number>(shape.length).fill(0);
  let run = runs.shape.length - 1;
  let used = 1;
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    if (shape[axis] === 1) continue;
    strides[axis] = runs.strides[run] * used;
    used *= shape[axis];
    if (runs.shape[run] % used !== 0) return null;
    if (used === runs.shape[run]) [run, used] = [run - 1, 1];
  }
  return { shape, strides, offset: view.offset };
}

/** Whether the view walks all of `count` elements, once each and in order. */
export function isWhole(view: View, count: number): boolean {
  return view.offset === 0 && elementCount(view.shape) === count && isDense(view);
}

/** Whether the view walks consecutive elements. */
export function isDense(view: View): boolean {
  const { strides } = collapseView(view);
  return strides.length === 0 || (strides.length === 1 && strides[0] === 1);
}
