/** Slices, gathers, scatters and padding, with the ops that undo them for gradients. */

import { allAxes } from "../../../core/shape.ts";
import { type Builder, isValue, type Value } from "../builder.ts";
import { type Args, type Forms, working } from "../form.ts";
import {
  far,
  full,
  gather,
  pad,
  reshape,
  reshapeLike,
  scatter,
  slice,
  unsqueeze,
  unwrapped,
} from "../movement.ts";
import {
  axisOf,
  type Dim,
  dimsOf,
  greatest,
  iota,
  least,
  minus,
  plus,
  product,
  rankOf,
  shaped,
  sizeOf,
  times,
  vector,
} from "../sizes.ts";
import { isAny, not } from "./maths.ts";

interface Ranges {
  readonly axes: readonly number[];
  readonly starts: readonly (Dim | null)[];
  readonly stops: readonly (Dim | null)[];
  readonly steps: readonly number[];
}

interface Widths {
  readonly before: readonly Dim[];
  readonly after: readonly Dim[];
}

type Along = Args<{ axis: number | null }>;

const withinReach = (bound: Dim): Dim =>
  isValue(bound) ? bound : Math.min(Math.max(bound, -far), far);

function cut(g: Builder, x: Value, axis: number, ranges: Ranges, index: number): Value {
  const [step, first] = [ranges.steps[index], ranges.starts[index]];
  const start = withinReach(first ?? (step > 0 ? 0 : -1));
  const stop = withinReach(ranges.stops[index] ?? Math.sign(step) * far);
  if (step > 0 || first === null) return slice(g, x, axis, start, stop, step);
  // Backward from before the first element, Python takes nothing, but ONNX takes that element.
  const isBefore = g.op("Less", [g.scalar(plus(g, start, sizeOf(g, x, axis)), "int64"), 0]);
  return slice(g, x, axis, start, g.where(isBefore, 0, g.scalar(stop, "int64")), step);
}

const widthsOf = (x: Value, { before, after }: Widths): [Dim, Dim][] =>
  allAxes(rankOf(x)).map((axis) => [before[axis] ?? before[0], after[axis] ?? after[0]]);

/** Where each element of a padded axis comes from. ONNX reflects only once, and has no `symmetric`. */
function sourcesOf(g: Builder, size: Dim, [before, after]: [Dim, Dim], mode: string): Value {
  const places = g.op("Sub", [iota(g, plus(g, plus(g, size, before), after)), before]);
  if (mode === "edge") return g.op("Min", [g.op("Max", [places, 0]), minus(g, size, 1)]);
  if (mode === "wrap") return g.op("Mod", [places, greatest(g, size, 1)]);
  const period = greatest(g, minus(g, times(g, size, 2), mode === "reflect" ? 2 : 0), 1);
  const phase = g.op("Mod", [places, period]);
  return g.op("Min", [phase, g.op("Sub", [minus(g, period, mode === "reflect" ? 0 : 1), phase])]);
}

/** The matrices as rows, and where in them a diagonal lies. */
function diagonalOf(g: Builder, x: Value, offset: number): [rows: Dim[], places: Value] {
  const dims = dimsOf(g, x);
  const [rows, columns] = dims.slice(-2);
  const [down, across] = [Math.max(-offset, 0), Math.max(offset, 0)].map(withinReach);
  const length = greatest(g, least(g, minus(g, rows, down), minus(g, columns, across)), 0);
  const start = plus(g, times(g, columns, least(g, down, rows)), across);
  const places = g.op("Add", [g.op("Mul", [iota(g, length), plus(g, columns, 1)]), start]);
  return [dims.toSpliced(-2, 2, product(g, [rows, columns])), shaped(places, [length])];
}

export const indexing: Forms = {
  slice: (g, { x, ...ranges }: Args<Ranges>) =>
    ranges.axes.reduce((y, axis, index) => cut(g, y, axisOf(x, axis), ranges, index), x),
  unslice: (g, { x, like, dtype, ...ranges }: Args<Ranges>) =>
    ranges.axes.reduce((y, given, index) => {
      const [axis, size] = [axisOf(x, given), sizeOf(g, like, given)];
      const blank = full(g, dimsOf(g, y).with(axis, size), 0, dtype);
      return scatter(g, blank, cut(g, iota(g, size), 0, ranges, index), y, axis, "none");
    }, x),

  take: (g, { x, indices, axis }: Along) => gather(g, x, indices, axis ?? 0),
  untake(g, { x, indices, like, axis, dtype }: Along) {
    const rows = working(g, x, dtype);
    const blank = full(g, dimsOf(g, like), 0, rows.dtype);
    return scatter(g, blank, indices, rows, axisOf(like, axis ?? 0), "add");
  },
  take_along_axis(g, { x, indices, axis }: Args<{ axis: number }>) {
    const at = axisOf(x, axis);
    const [rows, places] = [
      [x, indices],
      [g.cast(indices, "int64"), x],
    ].map(([own, other]) => g.op("Expand", [own, vector(g, dimsOf(g, other).with(at, 1))]));
    return g.op("GatherElements", [rows, places], { axis: at });
  },
  scatter(g, args: Args<{ updates: Value; axis: number; mode: string }>) {
    const [x, updates] = [args.x, args.updates].map((each) => working(g, each, args.dtype));
    const reduction = args.mode === "add" ? "add" : "none";
    return scatter(g, x, args.indices, updates, axisOf(x, args.axis), reduction);
  },
  segment_sum(g, args: Args<{ segment_ids: Value; num_segments: Dim }>) {
    const [x, ids] = [working(g, args.x, args.dtype), args.segment_ids];
    const blank = full(g, [args.num_segments, ...dimsOf(g, x).slice(rankOf(ids))], 0, x.dtype);
    return scatter(g, blank, unwrapped(g, ids), x, 0, "add");
  },
  ravel_index: (g, args: { like: Value; indices: Value[]; axis: number }) =>
    args.indices.reduce(
      (flat, each, at) => {
        const size = sizeOf(g, args.like, args.axis + at);
        // The lookup wraps a negative index, and fails on one that is out of range.
        const spread = g.op("Expand", [each, g.op("Shape", [flat])]);
        return g.op("Add", [g.op("Mul", [flat, size]), gather(g, iota(g, size), spread, 0)]);
      },
      args.indices.reduce(
        (zeros, each) => g.op("Expand", [zeros, g.op("Shape", [each])]),
        g.scalar(0, "int64"),
      ),
    ),

  pad(g, { x, mode, dtype, ...args }: Args<Widths & { constant_values: Value; mode: string }>) {
    const widths = widthsOf(x, args);
    if (mode === "constant") return pad(g, x, widths, g.cast(args.constant_values, dtype));
    return widths.reduce(
      (y, pair, axis) =>
        pair.some(Boolean) ? gather(g, y, sourcesOf(g, sizeOf(g, x, axis), pair, mode), axis) : y,
      x,
    );
  },
  crop: (g, { x, ...widths }: Args<Widths>) =>
    widthsOf(x, widths).reduce(
      (y, [before, after], axis) => slice(g, y, axis, before, minus(g, sizeOf(g, x, axis), after)),
      x,
    ),

  diagonal(g, { x, offset }: Args<{ offset: number }>) {
    const [rows, places] = diagonalOf(g, x, offset);
    return gather(g, reshape(g, x, rows), places, -1);
  },
  undiagonal(g, { x, like, offset, dtype }: Args<{ offset: number }>) {
    const [rows, places] = diagonalOf(g, like, offset);
    const filled = scatter(g, full(g, rows, 0, dtype), places, x, rows.length - 1, "none");
    return reshapeLike(g, filled, like);
  },

  // ONNX has no assertion, but an index out of range stops a run.
  refuse_unless: (g, { x, condition }: Args<{ condition: Value }>) =>
    gather(g, unsqueeze(g, x, [0]), isAny(g, not(g, condition)), 0),
};
