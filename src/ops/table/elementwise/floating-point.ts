/** Ops on how floats are represented: special values, signs and neighbours. */

import {
  anyDType,
  floats,
  type HalfDType,
  isComplex,
  isFloat,
  isHalf,
  isInexact,
  realNumbers,
} from "../../../core/dtype.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import type { Value } from "../../../ir/value.ts";
import { isFiniteReal, type Lowering } from "../../complex-functions.ts";
import { binary, unary } from "../../elementwise.ts";
import { notDifferentiable } from "../../registry.ts";
import { negative } from "./arithmetic.ts";
import { equal, where } from "./logic.ts";

/** `join` says whether one part of a complex number must pass the test, or both. */
function classifier(name: string, what: string, join: "and" | "or", test: Lowering) {
  return unary({
    name,
    doc: `Whether each element is ${what}.`,
    dtypes: anyDType,
    predicate: true,
    lower(p, x) {
      if (!isInexact(x.dtype)) return p.full(x.dims, join === "and", "bool");
      return isComplex(x.dtype) ? p.map(join, test(p, x.real), test(p, x.imag)) : test(p, x);
    },
    gradient: notDifferentiable,
  });
}

export const isnan = classifier("isnan", "NaN", "or", (p, x) => p.map("not", p.map("equal", x, x)));
export const isinf = classifier("isinf", "infinite", "or", (p, x) =>
  p.map("equal", p.map("abs", x), Infinity),
);
export const isfinite = classifier("isfinite", "neither infinite nor NaN", "and", isFiniteReal);

export const signbit = unary({
  name: "signbit",
  doc: "Whether each element has its sign bit set, as -0 has.",
  dtypes: realNumbers,
  predicate: true,
  lower: (p, x) => p.map("less", isFloat(x.dtype) ? p.map("copySign", 1, x) : x, 0),
  gradient: notDifferentiable,
});

export const copysign = binary({
  name: "copysign",
  doc: "The magnitude of `x1` with the sign of `x2`, for each element.",
  dtypes: floats,
  lower: (p, x1, x2) => p.map("copySign", x1, x2),
  gradient: {
    x1: ({ upstream, x1, x2 }) =>
      where(equal(signbit(x1), signbit(x2)), upstream, negative(upstream)),
  },
});

/** float32's next value rounds back to `x` with the right sign, and the step is taken on its 16 bits. */
function nextHalf(p: PrimitiveBuilder, x: Value, toward: Value, dtype: HalfDType): Value {
  const bits = p.map("nextAfter", x, toward).cast(dtype).packedAs(null);
  const [up, down] = [p.map("less", x, toward), p.map("less", toward, x)];
  const moves = (order: "less" | "lessEqual", ifPositive: Value, ifNegative: Value) =>
    p
      .map(
        "or",
        p.map("and", ifPositive, p.map(order, 0, x)),
        p.map("and", ifNegative, p.map(order, x, 0)),
      )
      .cast("uint16");
  const outward = p.map("add", bits, moves("lessEqual", up, down));
  return p.map("subtract", outward, moves("less", down, up)).packedAs(dtype);
}

export const nextafter = binary({
  name: "nextafter",
  doc: "The next float after `x1` in the direction of `x2`, for each element.",
  dtypes: floats,
  lower(p, x1, x2, dtype) {
    return isHalf(dtype)
      ? nextHalf(p, x1.cast(dtype), x2.cast(dtype), dtype)
      : p.map("nextAfter", x1, x2);
  },
  gradient: { x1: ({ upstream }) => upstream },
});
