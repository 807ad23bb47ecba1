/** Ops that make tensors, and that reshape, join and repeat them. */

import { isFloat, isInteger } from "../../../core/dtype.ts";
import type { HostTensor } from "../../../core/host-tensor.ts";
import { allAxes, normalizeAxes, normalizeAxis } from "../../../core/shape.ts";
import { movedOrder } from "../../../ops/table/arrays/arrangement.ts";
import { type Builder, isValue, type Value } from "../builder.ts";
import type { Args, Form, Forms } from "../form.ts";
import {
  asDType,
  diagonals,
  expand,
  far,
  flatten,
  full,
  gather,
  permute,
  reshape,
  reshapeLike,
  resize,
  reverse,
  slice,
  squeeze,
  unsqueeze,
  unwrapped,
} from "../movement.ts";
import {
  axisOf,
  type Dim,
  dimsOf,
  greatest,
  iota,
  minus,
  modulo,
  plus,
  product,
  quotient,
  rankOf,
  shapeOf,
  sizeOf,
  times,
  vector,
} from "../sizes.ts";

type Shaped = Args<{ shape: readonly Dim[] }>;
type Axes = Args<{ axis: readonly number[] }>;
type Bound = Dim | bigint;

/** Its results are its inputs, in the dtypes of its outputs. */
const same: Form = (_, { x }: Args) => x;

const filled =
  (fill: number): Form =>
  (g, { shape, dtype }: Shaped) =>
    full(g, shape, fill, dtype);

const filledLike =
  (fill: number): Form =>
  (g, { x, dtype }: Args) =>
    full(g, dimsOf(g, x), fill, dtype);

const triangle =
  (upper: number): Form =>
  (g, { x, k }: Args<{ k: Dim }>) =>
    g.op("Trilu", [x, k], { upper });

function rolled(g: Builder, x: Value, axis: number, shift: Dim): Value {
  const cut = modulo(g, minus(g, 0, shift), greatest(g, sizeOf(g, x, axis), 1));
  const parts = [slice(g, x, axis, cut, far), slice(g, x, axis, 0, cut)];
  return { ...g.op("Concat", parts, { axis }), shape: x.shape };
}

const centring =
  (direction: number): Form =>
  (g, { x, axes }: Args<{ axes: readonly number[] | null }>) =>
    normalizeAxes(axes, rankOf(x)).reduce(
      (y, axis) => rolled(g, y, axis, times(g, quotient(g, sizeOf(g, x, axis), 2), direction)),
      x,
    );

function arange(g: Builder, args: Args<{ start: Bound; stop: Bound | null; step: Bound }>): Value {
  const bounds =
    args.stop === null ? [0, args.start, args.step] : [args.start, args.stop, args.step];
  const isWhole = bounds.every((x) => typeof x !== "number" || Number.isInteger(x));
  const [start, stop, step] = bounds.map((x) => {
    const dtype = isWhole && isInteger(args.dtype) ? "int64" : "float64";
    return g.cast(g.scalar(x, dtype), dtype);
  });
  // Range adds its step again and again, which drifts, so it serves only to count.
  const counted = () => sizeOf(g, g.op("Range", [start, stop, step]), 0);
  const steps = g.cast(iota(g, args.outputs[0].shape?.[0] ?? counted()), step.dtype);
  return g.op("Add", [g.op("Mul", [steps, step]), start]);
}

function linspace(
  g: Builder,
  args: Args<{ start: Value; stop: Value; num: Dim; endpoint: boolean }>,
): Value {
  const [from, to, index] = [args.start, args.stop, iota(g, args.num)].map((x) =>
    g.cast(x, "float64"),
  );
  const gaps = asDType(g, greatest(g, minus(g, args.num, Number(args.endpoint)), 1), "float64");
  const step = g.op("Div", [g.op("Sub", [to, from]), gaps]);
  const inner = g.op("Add", [g.op("Mul", [index, step]), from]);
  const ended = g.where(g.op("Equal", [index, gaps]), to, inner);
  const spaced = g.where(g.op("Equal", [index, 0]), from, ended);
  return isFloat(args.dtype) ? spaced : g.op("Floor", [spaced]);
}

const frequencies = (g: Builder, cycles: Value, n: number, d: number): Value =>
  g.op("Div", [g.cast(cycles, "float64"), n * d]);

export const arrays: Forms = {
  identity: same,
  astype: same,
  positive: same,
  real: same,
  conj: same,
  stop_gradient: same,
  ensure_shape: same,
  with_gradient_of: same,
  ensure_replicated: same,
  custom_gradient_argument: same,
  barrier: (_, { x }: Args<{ x: Value }>) => x,
  identity_n: (_, { xs }: Args<{ xs: Value[] }>) => xs,
  custom_gradient: (_, { args, results }: Args<{ args: Value[]; results: number }>) =>
    args.slice(0, results),
  read_assigned: (_, { value }: Args<{ value: Value }>) => value,
  conform: (g, { x, shape }: Shaped) => (rankOf(x) === 0 ? expand(g, x, shape ?? []) : x),

  constant: (g, { value }: Args<{ value: HostTensor | Value }>) =>
    isValue(value) ? value : g.constant(value),
  zeros: filled(0),
  empty: filled(0),
  ones: filled(1),
  zeros_like: filledLike(0),
  empty_like: filledLike(0),
  ones_like: filledLike(1),
  full: (g, { shape, fill_value, dtype }: Shaped & { fill_value: Value }) =>
    full(g, shape, fill_value, dtype),
  full_like: (g, { x, fill_value, dtype }: Args<{ fill_value: Value }>) =>
    full(g, dimsOf(g, x), fill_value, dtype),
  arange,
  linspace,
  fftfreq: (g, { n, d }: Args<{ n: number; d: number }>) =>
    frequencies(
      g,
      rolled(g, { ...g.op("Sub", [iota(g, n), n >> 1]), shape: [n] }, 0, -(n >> 1)),
      n,
      d,
    ),
  rfftfreq: (g, { n, d }: Args<{ n: number; d: number }>) =>
    frequencies(g, iota(g, (n >> 1) + 1), n, d),
  steps_from: (g, { start, length, step }: Args<{ start: Value; length: Dim; step: number }>) =>
    g.op("Add", [g.cast(start, "int64"), g.op("Mul", [iota(g, length), step])]),
  eye: (g, { n_rows, n_cols, k }: Args<{ n_rows: Dim; n_cols: Dim | null; k: Dim }>) =>
    g.op("Equal", [diagonals(g, n_rows, n_cols ?? n_rows), k]),
  tril: triangle(0),
  triu: triangle(1),
  one_hot(g, { indices, num_classes, axis }: Args<{ num_classes: Dim; axis: number }>) {
    const [classes, rank] = [iota(g, num_classes), rankOf(indices) + 1];
    const at = normalizeAxis(axis, rank);
    const checked = unsqueeze(g, gather(g, classes, unwrapped(g, indices), 0), [at]);
    return g.op("Equal", [checked, unsqueeze(g, classes, allAxes(rank).toSpliced(at, 1))]);
  },

  shape: (g, { x }: Args) => shapeOf(g, x),
  positions: (g, { like, axis }: Args<{ axis: number | null }>) =>
    axis === null
      ? reshapeLike(g, iota(g, product(g, dimsOf(g, like))), like)
      : iota(g, sizeOf(g, like, axis)),

  reshape: (g, { x, shape }: Shaped) => reshape(g, x, shape),
  reshape_like: (g, { x, like }: Args) => reshapeLike(g, x, like),
  expand_dims: (g, { x, axis }: Axes) => unsqueeze(g, x, axis),
  squeeze: (g, { x, axis }: Axes) => squeeze(g, x, axis),
  merge_axes(g, { x, axis, count }: Args<{ axis: number; count: number }>) {
    const dims = dimsOf(g, x);
    return reshape(g, x, dims.toSpliced(axis, count, product(g, dims.slice(axis, axis + count))));
  },
  broadcast_to: (g, { x, shape }: Shaped) => expand(g, x, shape),
  broadcast_like: (g, { x, like }: Args) => expand(g, x, dimsOf(g, like)),
  broadcast_arrays: (g, { arrays }: Args<{ arrays: Value[] }>) =>
    arrays.map((x) => arrays.reduce((y, other) => g.op("Expand", [y, shapeOf(g, other)]), x)),
  fit_like: (g, { x, like }: Args) =>
    expand(g, squeeze(g, x, allAxes(Math.max(0, rankOf(x) - rankOf(like)))), dimsOf(g, like)),
  resize_like: (g, { x, like, axis, like_axis }: Args<{ axis: number; like_axis: number }>) =>
    resize(g, x, axisOf(x, axis), sizeOf(g, like, like_axis)),

  permute_dims: (g, { x, axes }: Args<{ axes: number[] }>) =>
    permute(g, x, normalizeAxes(axes, axes.length)),
  matrix_transpose(g, { x }: Args) {
    const rank = rankOf(x);
    return permute(g, x, [...allAxes(rank - 2), rank - 1, rank - 2]);
  },
  moveaxis: (g, { x, ...move }: Args<{ source: number[]; destination: number[] }>) =>
    permute(g, x, movedOrder(rankOf(x), move)),
  flip: (g, { x, axis }: Axes) =>
    normalizeAxes(axis, rankOf(x)).reduce((y, at) => reverse(g, y, at), x),
  roll(g, { x, shift, axis }: Args<{ shift: number[]; axis: number[] | null }>) {
    if (axis === null) return reshapeLike(g, rolled(g, flatten(g, x), 0, shift[0]), x);
    return axis.reduce((y, at, index) => rolled(g, y, axisOf(x, at), shift[index] ?? shift[0]), x);
  },
  fftshift: centring(1),
  ifftshift: centring(-1),

  concat(g, { arrays, axis, dtype }: Args<{ arrays: Value[]; axis: number | null }>) {
    const parts = arrays.map((x) => g.cast(axis === null ? flatten(g, x) : x, dtype));
    return g.op("Concat", parts, { axis: axis ?? 0 });
  },
  split_like(g, { x, likes, axis }: Args<{ likes: Value[]; axis: number }>) {
    let end: Dim = 0;
    return likes.map((like) => {
      const start = end;
      end = plus(g, sizeOf(g, like, axis), start);
      return slice(g, x, axis, start, end);
    });
  },
  unstack: (g, { x, axis, outputs }: Args<{ axis: number }>) =>
    outputs.map((_, index) => gather(g, x, index, axis)),
  tile(g, { x, repetitions }: Args<{ repetitions: Dim[] }>) {
    const extra = repetitions.length - rankOf(x);
    const counts = [...allAxes(Math.max(0, -extra)).fill(1), ...repetitions];
    if (counts.length === 0) return x;
    return g.op("Tile", [unsqueeze(g, x, allAxes(Math.max(0, extra))), vector(g, counts)]);
  },
  repeat_each(g, { x, repeats, axis }: Args<{ repeats: Dim; axis: number | null }>) {
    const rows = axis === null ? flatten(g, x) : x;
    const [dims, at] = [dimsOf(g, rows), axisOf(rows, axis ?? 0)];
    const copies = expand(g, unsqueeze(g, rows, [at + 1]), dims.toSpliced(at + 1, 0, repeats));
    return reshape(g, copies, dims.with(at, times(g, dims[at], repeats)));
  },
};
