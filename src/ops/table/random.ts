/**
 * Counter-based random numbers. The state is a uint64 pair, a key and a counter. Each op takes it
 * and gives it back advanced, so ops stay pure and results do not depend on threads or fusion.
 */

import {
  type DType,
  floats,
  integerRange,
  integers,
  isHalf,
  requireDType,
  widened,
} from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { maxRank, requireRank, type Shape, shapesAgree } from "../../core/shape.ts";
import { formatSpec, type TensorSpec } from "../../core/spec.ts";
import { invalid } from "../../core/status.ts";
import type { PrimitiveBuilder } from "../../ir/builder.ts";
import { product } from "../../ir/sizes/arithmetic.ts";
import type { Dim } from "../../ir/sizes/expression.ts";
import type { Value } from "../../ir/value.ts";
import * as attr from "../attrs.ts";
import { currentScope, type Tensor } from "../context.ts";
import { defineMultiOp } from "../define.ts";
import { notDifferentiable } from "../registry.ts";
import { settingDType } from "../widening.ts";
import { zeros } from "./arrays/creation.ts";
import { take } from "./arrays/indexing.ts";
import { positions } from "./arrays/positions.ts";
import { broadcastTo, castTo, requireBroadcast, shapeOnly } from "./arrays/structure.ts";
import {
  add,
  divide,
  divNoNan,
  minimum,
  multiply,
  negative,
  subtract,
} from "./elementwise/arithmetic.ts";
import { log, log1p, sqrt } from "./elementwise/exponential.ts";
import { isfinite, nextafter } from "./elementwise/floating-point.ts";
import {
  equal,
  greater,
  greaterEqual,
  less,
  lessEqual,
  logicalAnd,
  where,
} from "./elementwise/logic.ts";
import { cos } from "./elementwise/trigonometric.ts";
import { refuseUnless } from "./guards.ts";
import { argmax, max } from "./statistics/reduction.ts";
import { argsort } from "./statistics/sorting.ts";

const stateSpec: TensorSpec = { dtype: "uint64", shape: [2] };

function checkedState(state: TensorSpec): TensorSpec {
  if (state.dtype === stateSpec.dtype && shapesAgree(state.shape, stateSpec.shape))
    return stateSpec;
  throw invalid(`state must be ${formatSpec(stateSpec)}, got ${formatSpec(state)}`);
}

/** Two uint32 words for each element, and the next state. */
function draw(
  p: PrimitiveBuilder,
  state: Value,
  shape: readonly Dim[],
): [low: Value, high: Value, next: Value] {
  const count = product(shape);
  const words = p.routine({ kind: "threefry" }, [state.dense()], {
    dtype: "uint32",
    shape: [2, count],
  });
  const advance = p.map("multiply", p.iota([2], 0), count).cast("uint64");
  return [
    words.slice(0, 0, 1).reshape(shape),
    words.slice(0, 1, 1).reshape(shape),
    p.map("add", state, advance),
  ];
}

function drawBits(
  p: PrimitiveBuilder,
  state: Value,
  shape: readonly Dim[],
): [bits: Value, next: Value] {
  const [low, high, next] = draw(p, state, shape);
  return [p.map("add", p.map("multiply", high.cast("uint64"), 2 ** 32), low.cast("uint64")), next];
}

const drawn = { namespace: "raw", outputs: ["values", "state"], draws: true } as const;

export const randomBits = defineMultiOp({
  ...drawn,
  name: "random_bits",
  doc: "Random uint64 values with the shape of `like`. Element `i` is Threefry-2x32 of the counter plus `i`.",
  inputs: ["state", "like"],
  infer: ({ state, like }) => [{ dtype: "uint64", shape: like.shape }, checkedState(state)],
  lower: ({ p, state, like }) => drawBits(p, state, like.dims),
  gradient: notDifferentiable,
});

const randomUnit = defineMultiOp({
  ...drawn,
  name: "random_unit",
  doc: "Evenly spaced random floats from 0 up to 1, with the shape of `like`.",
  inputs: ["state", "like"],
  attrs: { dtype: attr.dtype("The dtype of the values.") },
  infer: ({ state, like, dtype }) => [
    { dtype: requireDType("the result", dtype, floats), shape: like.shape },
    checkedState(state),
  ],
  lower({ p, state, like, dtype }) {
    const [low, high, next] = draw(p, state, like.dims);
    // Only as many bits as the dtype holds, or rounding could give 1.
    const lowBits = (word: Value, bits: number, unit: number) =>
      p.map(
        "multiply",
        p
          .map("and", word, 2 ** bits - 1)
          .cast("int32")
          .cast(widened(dtype)),
        unit,
      );
    if (dtype === "float64")
      return [p.map("add", lowBits(high, 26, 2 ** -26), lowBits(low, 27, 2 ** -53)), next];
    const bits = isHalf(dtype) ? { float16: 11, bfloat16: 8 }[dtype] : 24;
    return [lowBits(high, bits, 2 ** -bits).cast(dtype), next];
  },
  gradient: notDifferentiable,
});

const shape = attr.sized(attr.shape("The shape of the result."));
const floatAttrs = { shape, dtype: attr.optional(attr.dtype("By default, the default float.")) };
const ofShape = (sizes: Shape): Tensor => zeros({ shape: sizes, dtype: "bool" });
const orDefault = (dtype: DType | null): DType => dtype ?? currentScope().context.defaultFloat;

/** Rounds down, so that each half float is drawn as often as the stretch above it is long. */
function roundedDown(x: Tensor, dtype: DType): Tensor {
  const nearest = castTo(x, dtype);
  return nearest === x ? x : where(less(x, nearest), nextafter(nearest, -Infinity), nearest);
}

export const randomUniform = defineMultiOp({
  ...drawn,
  name: "random_uniform",
  doc: "Floats spread evenly from `low` up to, and not including, `high`.",
  inputs: ["state", "low", "high"],
  standalone: ["state"],
  attrs: floatAttrs,
  checksValues: true,
  scalarDType: () => "float64",
  compose({ state, low, high, shape, dtype: given }) {
    const dtype = requireDType("the result", orDefault(given), floats);
    const [unit, next] = randomUnit(state, ofShape(shape), { dtype: widened(dtype) });
    const [least, to] = [low, high].map((bound) => castTo(castTo(bound, dtype), unit.dtype));
    const isValid = logicalAnd(lessEqual(least, to), logicalAnd(isfinite(least), isfinite(to)));
    const message = `needs low <= high, and both finite in ${dtype}`;
    const from = refuseUnless(least, isValid, { message });
    // A range that is wider than the greatest float is crossed at half scale.
    const scale = castTo(where(isfinite(subtract(to, from)), 1, 0.5), unit.dtype);
    const [start, end] = [multiply(from, scale), multiply(to, scale)];
    const values = divide(add(start, multiply(unit, subtract(end, start))), scale);
    const inRange = roundedDown(where(less(values, to), values, from), dtype);
    return [broadcastTo(inRange, { shape }), next];
  },
});

export const randomNormal = defineMultiOp({
  ...drawn,
  name: "random_normal",
  doc: "Normally distributed floats, by the Box-Muller transform.",
  inputs: ["state", "mean", "stddev"],
  standalone: ["state"],
  attrs: floatAttrs,
  scalarDType: () => "float64",
  compose({ state, mean, stddev, shape, dtype: given }) {
    const dtype = widened(orDefault(given));
    const [area, middle] = randomUnit(state, ofShape(shape), { dtype });
    const [turn, next] = randomUnit(middle, ofShape(shape), { dtype });
    const standard = multiply(
      sqrt(multiply(log1p(negative(area)), -2)),
      cos(multiply(turn, 2 * Math.PI)),
    );
    const values = add(multiply(standard, castTo(stddev, dtype)), castTo(mean, dtype));
    return [broadcastTo(castTo(values, orDefault(given)), { shape }), next];
  },
});

/** The 128-bit product of two uint64 values. */
function wideProduct(p: PrimitiveBuilder, a: Value, b: Value): [high: Value, low: Value] {
  const upper = (x: Value) => p.map("shiftRight", x, 32);
  const lower = (x: Value) => p.map("and", x, 2 ** 32 - 1);
  const timesPlus = (x: Value, y: Value, z: Value) => p.map("add", p.map("multiply", x, y), z);
  const first = timesPlus(upper(a), lower(b), upper(p.map("multiply", lower(a), lower(b))));
  const second = timesPlus(lower(a), upper(b), lower(first));
  const carried = p.map("add", upper(first), upper(second));
  return [timesPlus(upper(a), upper(b), carried), p.map("multiply", a, b)];
}

/** Flip the key's bits for two spare streams: the fractional parts of the roots of 2 and 3. */
const spareKeys = [0x6a09e667f3bcc908n, 0xbb67ae8584caa73bn];

/**
 * Even draws below `span`. A remainder would favour low values, so the draws from the last, partial
 * round of `span` are replaced. A plan cannot loop until one is accepted, so the replacement is a
 * 128-bit fraction of `span`, whose own bias is under 2^-64.
 */
function below(
  p: PrimitiveBuilder,
  state: Value,
  span: Value,
  shape: readonly Dim[],
): [Value, Value] {
  const [bits, next] = drawBits(p, state, shape);
  const [[whole, part], [carry]] = spareKeys.map((key) => {
    const other = p.map("xor", state, p.constant(HostTensor.of("uint64", [2], [key, 0n])));
    return wideProduct(p, drawBits(p, other, shape)[0], span);
  });
  const spare = p.map("add", whole, p.map("less", p.map("add", part, carry), part).cast("uint64"));
  const offset = p.map("remainder", bits, span);
  const isFullRound = p.map(
    "lessEqual",
    p.map("subtract", bits, offset),
    p.map("subtract", 0, span),
  );
  return [p.map("select", isFullRound, offset, spare), next];
}

/** `a <= b` for integers of any two dtypes, which promotion might round. */
function isAtMost(p: PrimitiveBuilder, a: Value, b: Value): Value {
  const [aBelowZero, bBelowZero] = [a, b].map((x) => p.map("less", x, 0));
  const ordered = p.map("lessEqual", a.cast("uint64"), b.cast("uint64"));
  return p.map("select", p.map("equal", aBelowZero, bBelowZero), ordered, aBelowZero);
}

export const randomIntegers = defineMultiOp({
  ...drawn,
  name: "random_integers",
  doc: "Integers spread evenly from `low` up to, and not including, `high`. A range that is empty, or leaves the dtype, is an error.",
  inputs: ["state", "low", "high"],
  standalone: ["state", "low", "high"],
  attrs: { shape, dtype: attr.withDefault(attr.dtype("An integer dtype."), "int64") },
  checksValues: true,
  infer({ state, low, high, shape, dtype }) {
    for (const [name, each] of Object.entries({ low, high, dtype: { dtype } }))
      requireDType(name, each.dtype, integers);
    for (const bound of [low, high]) requireBroadcast(bound.shape, attr.knownSizes(shape));
    return [{ dtype, shape }, checkedState(state)];
  },
  lower({ p, state, low, high, shape, dtype }) {
    const [least, greatest] = integerRange(dtype).map((limit) => p.full([], limit, dtype));
    const last = p.map("subtract", high, 1);
    const fits = p.map("and", isAtMost(p, least, low), isAtMost(p, last, greatest));
    const failed = p.map("or", isAtMost(p, high, low), p.map("not", fits));
    p.refuse(failed, invalid(`needs low < high within ${dtype}`));
    const from = low.cast("uint64");
    const span = p.map("subtract", high.cast("uint64"), from);
    const [offsets, next] = below(p, state, span, shape);
    // The whole of int64 has a span that wraps to 0.
    const spread = p.map("select", p.map("equal", span, 0), drawBits(p, state, shape)[0], offsets);
    return [p.map("add", from, spread).cast(dtype), next];
  },
  gradient: notDifferentiable,
});

export const randomPermutation = defineMultiOp({
  ...drawn,
  name: "random_permutation",
  exact: true,
  doc: "The integers below the length of the vector `like`, in random order.",
  inputs: ["state", "like"],
  compose({ state, like }) {
    requireRank("like", like.shape, 1);
    const [bits, next] = randomBits(state, shapeOnly(like));
    return [argsort(bits), next];
  },
});

export const randomShuffle = defineMultiOp({
  ...drawn,
  name: "random_shuffle",
  exact: true,
  doc: "The rows of `x`, in random order.",
  inputs: ["state", "x"],
  compose({ state, x }) {
    requireRank("x", x.shape, 1, maxRank);
    const [order, next] = randomPermutation(state, positions(shapeOnly(x), { axis: 0 }));
    return [take(x, order, { axis: 0 }), next];
  },
});

export const randomCategorical = defineMultiOp({
  ...drawn,
  name: "random_categorical",
  doc: "For each row of `logits`, an index drawn with the probabilities that `softmax` gives.",
  inputs: ["state", "logits"],
  checksValues: true,
  compose({ state, logits }) {
    requireDType("logits", logits.dtype, floats);
    requireRank("logits", logits.shape, 1, maxRank);
    // Gumbel noise, which is large where `unit` is near 1. Float32 holds the distance from 1 well,
    // so rare classes stay reachable, and the cap keeps the noise finite.
    const [unit, next] = randomUnit(state, shapeOnly(logits), { dtype: "float64" });
    const distance = minimum(castTo(subtract(1, unit), "float32"), 1 - 2 ** -24);
    const noise = castTo(negative(log(negative(log1p(negative(distance))))), "float64");
    const greatest = max(logits, { axis: [-1], keepdims: true });
    const message = "each row of logits needs a class above -inf, and no NaN";
    const shift = refuseUnless(greatest, greater(greatest, -Infinity), { message });
    // Large logits would absorb the noise.
    const shifted = where(equal(logits, shift), 0, subtract(logits, shift));
    return [argmax(add(shifted, noise), { axis: -1 }), next];
  },
});

export const randomDropout = defineMultiOp({
  ...drawn,
  name: "random_dropout",
  doc: "Zeroes each element with probability `rate`, and scales the rest to keep the mean.",
  inputs: ["state", "x", "rate"],
  standalone: ["state"],
  checksValues: true,
  scalarDType: settingDType,
  compose({ state, x, rate: given }) {
    requireDType("x", x.dtype, floats);
    const isValid = logicalAnd(greaterEqual(given, 0n), lessEqual(given, 1n));
    const rate = refuseUnless(given, isValid, { message: "rate must be from 0 to 1" });
    const [unit, next] = randomUnit(state, shapeOnly(x), { dtype: "float32" });
    return [
      where(greaterEqual(unit, rate), divNoNan(x, subtract(1, castTo(rate, x.dtype))), 0),
      next,
    ];
  },
});
