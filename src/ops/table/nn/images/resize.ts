/** Resizing, one axis after another: each output is a weighted sum of a few inputs along the axis. */

import { floats, isFloat, requireDType, widened } from "../../../../core/dtype.ts";
import { HostTensor } from "../../../../core/host-tensor.ts";
import { allAxes, normalizeAxis, requireRank } from "../../../../core/shape.ts";
import { invalid } from "../../../../core/status.ts";
import * as attr from "../../../attrs.ts";
import type { Tensor } from "../../../context.ts";
import { defineMultiOp, defineOp } from "../../../define.ts";
import { notDifferentiable } from "../../../registry.ts";
import { take } from "../../arrays/indexing.ts";
import { expandDims, shapeOnly, squeeze } from "../../arrays/structure.ts";
import { multiply } from "../../elementwise/arithmetic.ts";
import { rankOf } from "../../linalg/matmul.ts";
import { sum } from "../../statistics/reduction.ts";

export const modes = ["nearest", "linear", "cubic"] as const;

interface Stretch {
  readonly from: number;
  readonly to: number;
  readonly scale: number;
  readonly region: readonly number[];
}

/** Where an output lies among the inputs. The names are ONNX's. */
const coordinates = {
  half_pixel: (at: number, { scale }: Stretch) => (at + 0.5) / scale - 0.5,
  half_pixel_symmetric: (at: number, { from, to, scale }: Stretch) =>
    (from - to / scale) / 2 + (at + 0.5) / scale - 0.5,
  pytorch_half_pixel: (at: number, { to, scale }: Stretch) =>
    to > 1 ? (at + 0.5) / scale - 0.5 : 0,
  align_corners: (at: number, { from, to }: Stretch) => (to > 1 ? (at * (from - 1)) / (to - 1) : 0),
  asymmetric: (at: number, { scale }: Stretch) => at / scale,
  tf_half_pixel_for_nn: (at: number, { scale }: Stretch) => (at + 0.5) / scale,
  tf_crop_and_resize: (at: number, { from, to, region: [start, end] }: Stretch) =>
    (start + (to > 1 ? at / (to - 1) : 0.5) * (end - start)) * (from - 1),
};

const rounders = {
  round_prefer_floor: (x: number) => Math.ceil(x - 0.5),
  round_prefer_ceil: (x: number) => Math.floor(x + 0.5),
  floor: Math.floor,
  ceil: Math.ceil,
};

export const coordinateRules = Object.keys(coordinates) as (keyof typeof coordinates)[];
export const roundings = Object.keys(rounders) as (keyof typeof rounders)[];

/** Keys' cubic, with the slope `a` at a distance of 1. */
function cubicAt(distance: number, a: number): number {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/** The tables are made on the host, and are part of a plan. */
const mostTaps = 1 << 20;

const tapAttrs = {
  axis: attr.int("The axis to resize."),
  size: attr.sized(
    attr.optional(attr.size("Its new size; by default, the old times `scale`, rounded down.")),
  ),
  scale: attr.optional(attr.float("By default, the ratio of the sizes.")),
  mode: attr.withDefault(attr.choice(modes, "How to interpolate."), "linear"),
  coordinates: attr.withDefault(
    attr.choice(coordinateRules, "Where an output lies among the inputs."),
    "half_pixel",
  ),
  rounding: attr.withDefault(attr.choice(roundings, "Which input is the nearest."), "floor"),
  cubic: attr.withDefault(attr.float("The cubic's slope at a distance of 1."), -0.75),
  exclude_outside: attr.withDefault(
    attr.bool("Leave out taps past an end, which else read the edge."),
    false,
  ),
  antialias: attr.withDefault(attr.bool("Widen the filter when shrinking."), false),
  region: attr.withDefault(
    attr.list(attr.float(), "For `tf_crop_and_resize`, the start and the end."),
    [0, 1],
  ),
};

type TapAttrs = Pick<
  { [K in keyof typeof tapAttrs]: ReturnType<(typeof tapAttrs)[K]["parse"]> },
  "size" | "scale" | "mode" | "antialias"
>;

/** A filter's reach to each side, in inputs, is `radius / narrowing`. */
function layoutOf(from: number, { size, scale: given, mode, antialias }: TapAttrs) {
  if (given === null ? size === null : !(given > 0 && given < Infinity))
    throw invalid("needs a size or a positive scale");
  const to = size ?? Math.floor(Math.fround(from * (given as number)));
  const scale = given ?? to / from;
  const narrowing = antialias && to > 0 ? Math.min(scale, 1) : 1;
  const taps = mode === "nearest" ? 1 : 2 * Math.ceil((mode === "linear" ? 1 : 2) / narrowing);
  if (from === 0 && to > 0) throw invalid("an empty axis cannot grow");
  if (to * taps > mostTaps)
    throw invalid(`an axis can have at most ${mostTaps} taps in all, got ${to} x ${taps}`);
  return { to, scale, narrowing, taps };
}

const resizeTaps = defineMultiOp({
  name: "resize_taps",
  namespace: "raw",
  doc: "For resizing an axis of `like`: the inputs that each output reads, their weights, and whether it lies within the ends.",
  inputs: ["like"],
  attrs: tapAttrs,
  outputs: ["indices", "weights", "inside"],
  infer({ like, axis, ...how }) {
    const from = like.shape?.[normalizeAxis(axis, like.shape.length)] ?? null;
    if (how.region.length !== 2) throw invalid("region must be a start and an end");
    const isOpen = from === null || how.size === attr.unknownSize;
    const { to, taps } = isOpen
      ? { to: how.size, taps: how.mode === "nearest" ? 1 : null }
      : layoutOf(from, how);
    return [
      { dtype: "int64", shape: [to, taps] },
      { dtype: isFloat(like.dtype) ? widened(like.dtype) : "float32", shape: [to, taps] },
      { dtype: "bool", shape: [to] },
    ];
  },
  lower({ p, like, axis, outputs, ...how }) {
    const [from, [size]] = [like.shape[normalizeAxis(axis, like.rank)], outputs[0].shape];
    const { to, scale, narrowing, taps } = layoutOf(from, { ...how, size });
    const places = allAxes(to).map((at) =>
      coordinates[how.coordinates](at, { from, to, scale, region: how.region }),
    );
    const rows = places.map((place) => {
      // A ratio such as 1 / 3 must not fall just short of the input that it names.
      if (how.mode === "nearest")
        return { cells: [rounders[how.rounding](Math.fround(place))], weights: [1] };
      const cells = allAxes(taps).map((tap) => Math.floor(place) + tap + 1 - taps / 2);
      const weights = cells.map((cell) => {
        const distance = Math.abs(cell - place) * narrowing;
        if (how.exclude_outside && (cell < 0 || cell >= from)) return 0;
        return how.mode === "linear" ? Math.max(0, 1 - distance) : cubicAt(distance, how.cubic);
      });
      const total = weights.reduce((a, b) => a + b) || 1;
      return { cells, weights: weights.map((weight) => weight / total) };
    });
    const tables = [
      rows.flatMap(({ cells }) => cells.map((cell) => Math.max(0, Math.min(from - 1, cell)) || 0)),
      rows.flatMap(({ weights }) => weights),
      places.map((place) => place >= 0 && place <= from - 1),
    ];
    return outputs.map(({ dtype, shape }, at) =>
      p.constant(HostTensor.of(dtype, shape, tables[at])),
    );
  },
  gradient: notDifferentiable,
});

/** Applies what `resize_taps` gave. With no weights there is one tap. */
export function weighted(x: Tensor, axis: number, indices: Tensor, weights: Tensor | null): Tensor {
  if (!weights) return take(x, squeeze(indices, { axis: [1] }), { axis });
  const trailing = allAxes(rankOf(x) - axis - 1).map((at) => at + 2);
  return sum(multiply(take(x, indices, { axis }), expandDims(weights, { axis: trailing })), {
    axis: [axis + 1],
  });
}

export const resize = defineOp({
  name: "resize",
  namespace: "nn",
  doc: "Resizes the spatial axes of `[batch, ...spatial, channels]`, as PyTorch's `interpolate` does.",
  inputs: ["x"],
  attrs: {
    size: attr.shape("The new size of each spatial axis."),
    mode: tapAttrs.mode,
    align_corners: attr.withDefault(attr.bool("Keep the corner cells' centres in place."), false),
    antialias: tapAttrs.antialias,
  },
  infer({ x: { dtype, shape }, size, mode }) {
    requireRank("x", shape, size.length + 2);
    if (mode !== "nearest") requireDType("x", dtype, floats);
    for (const [at, to] of size.entries())
      if (shape?.[at + 1] === 0 && to > 0) throw invalid("an empty axis cannot grow");
    return { dtype, shape: [shape?.[0] ?? null, ...size, shape?.at(-1) ?? null] };
  },
  compose({ x, size, mode, align_corners, antialias }) {
    const coordinates = align_corners
      ? "align_corners"
      : mode === "nearest"
        ? "asymmetric"
        : "half_pixel";
    const options = {
      mode,
      coordinates,
      antialias,
      exclude_outside: antialias,
      cubic: antialias ? -0.5 : -0.75,
    } as const;
    return size.reduce((y, to, at) => {
      const [indices, weights] = resizeTaps(shapeOnly(y), { ...options, axis: at + 1, size: to });
      return weighted(y, at + 1, indices, mode === "nearest" ? null : weights);
    }, x);
  },
});
