/**
 * Counter-based random numbers. The state is a uint64 pair, a key and a counter. Each op takes it
 * and gives it back advanced, so ops stay pure and results do not depend on threads or fusion.
 */

import { type DType, floats, integers, isHalf, requireDType, widened } from "../../core/dtype.ts";
import { elementCount, maxRank, requireRank, type Shape, shapesAgree } from "../../core/shape.ts";
import { formatSpec, type TensorSpec } from "../../core/spec.ts";
import { invalid } from "../../core/status.ts";
import type { PrimitiveBuilder } from "../../ir/builder.ts";
import type { Value } from "../../ir/value.ts";
import * as attr from "../attrs.ts";
import { currentScope, type Tensor } from "../context.ts";
import { defineMultiOp } from "../define.ts";
import { notDifferentiable } from "../registry.ts";
import { zeros } from "./arrays/creation.ts";
import { broadcastTo, castTo, shapeOnly } from "./arrays/structure.ts";
import { add, divNoNan, minimum, multiply, negative, subtract } from "./elementwise/arithmetic.ts";
import { log, log1p, sqrt } from "./elementwise/exponential.ts";
import { greaterEqual, less, where } from "./elementwise/logic.ts";
import { remainder } from "./elementwise/rounding.ts";
import { cos } from "./elementwise/trigonometric.ts";
import { argmax } from "./statistics/reduction.ts";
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
  shape: Shape,
): [low: Value, high: Value, next: Value] {
  const count = elementCount(shape);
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

const drawn = { namespace: "raw", outputs: ["values", "state"], draws: true } as const;

const randomBits = defineMultiOp({
  ...drawn,
  name: "random_bits",
  doc: "Random uint64 values with the shape of `like`. Element `i` is Threefry-2x32 of the counter plus `i`.",
  inputs: ["state", "like"],
  infer: ({ state, like }) => [{ dtype: "uint64", shape: like.shape }, checkedState(state)],
  lower({ p, state, like }) {
    const [low, high, next] = draw(p, state, like.shape);
    return [
      p.map("add", p.map("multiply", high.cast("uint64"), 2 ** 32), low.cast("uint64")),
      next,
    ];
  },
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
    const [low, high, next] = draw(p, state, like.shape);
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

const shape = attr.shape("The shape of the result.");
const floatAttrs = { shape, dtype: attr.optional(attr.dtype("By default, the default float.")) };
const ofShape = (sizes: Shape): Tensor => zeros({ shape: sizes, dtype: "bool" });
const orDefault = (dtype: DType | null): DType => dtype ?? currentScope().context.defaultFloat;

export const randomUniform = defineMultiOp({
  ...drawn,
  name: "random_uniform",
  doc: "Floats spread evenly from `low` up to, and not including, `high`.",
  inputs: ["state", "low", "high"],
  standalone: ["state"],
  attrs: floatAttrs,
  scalarDType: () => "float64",
  compose({ state, low, high, shape, dtype: given }) {
    const dtype = orDefault(given);
    const [unit, next] = randomUnit(state, ofShape(shape), { dtype });
    const [from, to] = [castTo(low, dtype), castTo(high, dtype)];
    const values = add(from, multiply(unit, subtract(to, from)));
    return [broadcastTo(where(less(values, to), values, from), { shape }), next];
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

export const randomIntegers = defineMultiOp({
  ...drawn,
  name: "random_integers",
  doc: "Integers spread evenly from `low` up to, and not including, `high`. Where that range is empty, `low`.",
  inputs: ["state", "low", "high"],
  standalone: ["state", "low", "high"],
  attrs: { shape, dtype: attr.withDefault(attr.dtype("An integer dtype."), "int64") },
  compose({ state, low, high, shape, dtype }) {
    for (const [name, each] of Object.entries({ low, high, dtype: { dtype } }))
      requireDType(name, each.dtype, integers);
    const [bits, next] = randomBits(state, ofShape(shape));
    const [from, to] = [castTo(low, "uint64"), castTo(high, "uint64")];
    const offsets = where(less(low, high), remainder(bits, subtract(to, from)), 0n);
    return [broadcastTo(castTo(add(from, offsets), dtype), { shape }), next];
  },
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

export const randomCategorical = defineMultiOp({
  ...drawn,
  name: "random_categorical",
  doc: "For each row of `logits`, an index drawn with the probabilities that `softmax` gives.",
  inputs: ["state", "logits"],
  compose({ state, logits }) {
    requireDType("logits", logits.dtype, floats);
    requireRank("logits", logits.shape, 1, maxRank);
    // Gumbel noise, which is large where `unit` is near 1. Float32 holds the distance from 1 well,
    // so rare classes stay reachable, and the cap keeps the noise finite.
    const [unit, next] = randomUnit(state, shapeOnly(logits), { dtype: "float64" });
    const distance = minimum(castTo(subtract(1, unit), "float32"), 1 - 2 ** -24);
    const noise = castTo(negative(log(negative(log1p(negative(distance))))), "float64");
    return [argmax(add(logits, noise), { axis: -1 }), next];
  },
});

export const randomDropout = defineMultiOp({
  ...drawn,
  name: "random_dropout",
  doc: "Zeroes each element with probability `rate`, and scales the rest to keep the mean.",
  inputs: ["state", "x", "rate"],
  standalone: ["state"],
  compose({ state, x, rate }) {
    requireDType("x", x.dtype, floats);
    const [unit, next] = randomUnit(state, shapeOnly(x), { dtype: "float32" });
    return [
      where(greaterEqual(unit, rate), divNoNan(x, subtract(1, castTo(rate, x.dtype))), 0),
      next,
    ];
  },
});
