/** Resizing and non-maximum suppression. ONNX Runtime's `Resize` lacks some ranks and modes. */

import type { coordinateRules, roundings } from "../../../ops/table/nn/images/resize.ts";
import type { Builder, Operand, Value } from "../builder.ts";
import type { Args, Forms } from "../form.ts";
import { carrierOf } from "../kernels.ts";
import { asDType, full, unsqueeze } from "../movement.ts";
import { type Dim, iota, sizeOf } from "../sizes.ts";
import { reduce } from "./reductions.ts";

interface Resizing {
  readonly axis: number;
  readonly size: Dim | null;
  readonly scale: number | null;
  readonly mode: string;
  readonly coordinates: (typeof coordinateRules)[number];
  readonly rounding: (typeof roundings)[number];
  readonly cubic: number;
  readonly exclude_outside: boolean;
  readonly antialias: boolean;
  readonly region: readonly number[];
}

const arithmetic = (g: Builder) =>
  ["Add", "Sub", "Mul", "Div"].map((type) => (a: Operand, b: Operand) => g.op(type, [a, b]));

const inSingle = (g: Builder, x: Value): Value => g.cast(g.cast(x, "float32"), "float64");

/** Where each output lies among the inputs. */
function placesOf(g: Builder, [from, to, scale]: readonly Value[], how: Resizing): Value {
  const [[add, sub, mul, div], [start, end]] = [arithmetic(g), how.region];
  const at = g.cast(iota(g, g.cast(to, "int64")), "float64");
  const [centre, isLong] = [div(add(at, 0.5), scale), g.op("Less", [1, to])];
  const share = g.where(isLong, div(at, sub(to, 1)), 0.5);
  return {
    half_pixel: sub(centre, 0.5),
    half_pixel_symmetric: sub(add(div(sub(from, div(to, scale)), 2), centre), 0.5),
    pytorch_half_pixel: g.where(isLong, sub(centre, 0.5), 0),
    align_corners: g.where(isLong, div(mul(at, sub(from, 1)), sub(to, 1)), 0),
    asymmetric: div(at, scale),
    tf_half_pixel_for_nn: centre,
    tf_crop_and_resize: mul(add(mul(share, end - start), start), sub(from, 1)),
  }[how.coordinates];
}

function weightsAt(g: Builder, distance: Value, { mode, cubic: a }: Resizing): Value {
  const [add, sub, mul] = arithmetic(g);
  if (mode === "linear") return g.op("Max", [sub(1, distance), 0]);
  const near = add(mul(mul(sub(mul(distance, a + 2), a + 3), distance), distance), 1);
  const far = mul(sub(mul(add(mul(sub(distance, 5), distance), 8), distance), 4), a);
  const beyond = g.where(g.op("Less", [distance, 2]), far, 0);
  return g.where(g.op("LessOrEqual", [distance, 1]), near, beyond);
}

function resizeTaps(g: Builder, how: Args<Resizing>): Value[] {
  const [add, sub, mul, div] = arithmetic(g);
  const from = asDType(g, sizeOf(g, how.like, how.axis), "float64");
  const to =
    how.size === null
      ? g.op("Floor", [inSingle(g, mul(from, how.scale ?? 1))])
      : asDType(g, how.size, "float64");
  const scale = g.scalar(how.scale ?? div(to, from), "float64");
  const places = placesOf(g, [from, to, scale], how);
  const clamped = (x: Value) => g.op("Max", [g.op("Min", [x, sub(from, 1)]), 0]);
  const isInside = (x: Value) => g.op("Equal", [clamped(x), x]);
  const column = unsqueeze(g, places, [1]);

  if (how.mode === "nearest") {
    const shift = { round_prefer_floor: -0.5, round_prefer_ceil: 0.5, floor: 0, ceil: 0 };
    const isUp = ["ceil", "round_prefer_floor"].includes(how.rounding);
    const cells = g.op(isUp ? "Ceil" : "Floor", [add(inSingle(g, column), shift[how.rounding])]);
    return [clamped(cells), full(g, [g.cast(to, "int64"), 1], 1, "float64"), isInside(places)];
  }
  const narrowing = how.antialias
    ? g.where(g.op("Less", [0, to]), g.op("Min", [scale, 1]), 1)
    : g.scalar(1, "float64");
  const reach = g.op("Ceil", [div(how.mode === "linear" ? 1 : 2, narrowing)]);
  const cells = add(g.op("Floor", [column]), g.op("Range", [sub(1, reach), add(reach, 1), 1]));
  const all = weightsAt(g, mul(g.op("Abs", [sub(cells, column)]), narrowing), how);
  const weights = how.exclude_outside ? g.where(isInside(cells), all, 0) : all;
  const total = reduce(g, "ReduceSum", weights, [1]);
  const divisor = g.where(g.op("Equal", [total, 0]), 1, total);
  return [clamped(cells), div(weights, divisor), isInside(places)];
}

type Suppressing = Record<
  "boxes" | "scores" | "iou_threshold" | "score_threshold" | "max_per_class",
  Value
>;

export const images: Forms = {
  resize_taps: resizeTaps,
  non_max_suppression(g, args: Args<Suppressing>) {
    const type = "NonMaxSuppression";
    const inputs = [
      ...[args.boxes, args.scores].map((x) => g.cast(x, carrierOf(type, x.dtype))),
      g.cast(args.max_per_class, "int64"),
      ...[args.iou_threshold, args.score_threshold].map((x) => g.cast(x, "float32")),
    ];
    return g.node(type, inputs, {}, args.outputs);
  },
};
