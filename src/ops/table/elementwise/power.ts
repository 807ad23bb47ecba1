/** Powers and hypotenuses. */

import { floats, isComplex, isFloat, isInteger, numbers } from "../../../core/dtype.ts";
import { promoteScalar, requireInRange } from "../../../core/scalar.ts";
import { invalid } from "../../../core/status.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import type { Value } from "../../../ir/value.ts";
import * as attr from "../../attrs.ts";
import { complexFunctions, complexPow } from "../../complex-functions.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { binary, unary } from "../../elementwise.ts";
import { notDifferentiable } from "../../registry.ts";
import { zerosLike } from "../arrays/creation.ts";
import { castTo, shapeOnly } from "../arrays/structure.ts";
import { undefinedWhere } from "../guards.ts";
import { abs, divide, divNoNan, maximum, multiply, subtract } from "./arithmetic.ts";
import { conjugate } from "./complex.ts";
import { log } from "./exponential.ts";
import { isfinite } from "./floating-point.ts";
import { equal, greater, less, logicalAnd, logicalNot, notEqual, where } from "./logic.ts";

function power(p: PrimitiveBuilder, base: Value, exponent: Value): Value {
  return isComplex(base.dtype) ? complexPow(p, base, exponent) : p.map("pow", base, exponent);
}

/** Other exponents stay data, so that they can vary without a new plan. */
const commonExponents = [-2, -1, -0.5, 0.5, 1, 2, 3, 4];

export const pow = binary({
  name: "pow",
  namespace: "raw",
  doc: "`x1 ** x2` for each element. An integer to a negative power is truncated, mostly to 0.",
  dtypes: numbers,
  lower: power,
  specialize(given, { inputs: [, { dtype }] }) {
    const exponent = typeof given === "bigint" ? Number(given) : given;
    if (typeof exponent !== "number" || !commonExponents.includes(exponent)) return undefined;
    return { op: "pow_by", attrs: { exponent, kind: isInteger(dtype) ? "int" : "float" } };
  },
  gradient: {
    x1({ upstream, x1, x2, output }): Tensor {
      const exponent = castTo(x2, output.dtype);
      // x ** 0 has slope 0, not 0 times an infinite reciprocal.
      const flat = logicalAnd(
        equal(exponent, 0),
        logicalNot(isfinite(divide(1, castTo(x1, output.dtype)))),
      );
      return multiply(upstream, multiply(exponent, pow(x1, where(flat, 1, subtract(exponent, 1)))));
    },
    x2({ upstream, x1, output }) {
      const base = castTo(x1, output.dtype);
      const hasLog = isComplex(base.dtype) ? notEqual(base, 0) : greater(base, 0);
      // A negative real has powers only at whole exponents, so there is no slope between them.
      const weight = isComplex(base.dtype) ? upstream : undefinedWhere(less(base, 0), upstream, 0);
      return multiply(weight, multiply(output, log(where(hasLog, base, 1))));
    },
  },
});

/** Longer chains of multiplications would round too often. */
const mostFactors = 4;

function constantPower(p: PrimitiveBuilder, x: Value, exponent: number): Value {
  const times = (a: Value, b: Value) => p.map("multiply", a, b);
  if (exponent === 0) return p.full(x.dims, 1, x.dtype);
  if (exponent === 1) return x;
  if (Number.isInteger(exponent) && exponent > 1 && exponent <= mostFactors) {
    const half = Math.floor(exponent / 2);
    return times(constantPower(p, x, half), constantPower(p, x, exponent - half));
  }
  if (exponent === 0.5 && isComplex(x.dtype)) return complexFunctions.sqrt(p, x);
  if (exponent === 0.5) {
    // Unlike sqrt, pow takes -0 to 0 and -inf to inf.
    return p.map(
      "select",
      p.map("equal", x, -Infinity),
      Infinity,
      p.map("sqrt", p.map("add", x, 0)),
    );
  }
  if (exponent === -0.5 && isFloat(x.dtype)) return p.map("divide", 1, constantPower(p, x, 0.5));
  if ((exponent === -1 || exponent === -2) && !isInteger(x.dtype)) {
    return constantPower(p, p.map("divide", 1, x), -exponent);
  }
  return power(p, x, p.full([], exponent, x.dtype));
}

export const powBy = defineOp({
  name: "pow_by",
  namespace: "raw",
  doc: "`pow` with a fixed exponent. A small one becomes multiplications or a square root.",
  inputs: ["x"],
  attrs: {
    exponent: attr.float("The exponent."),
    kind: attr.withDefault(attr.choice(["int", "float"], "Its kind, for promotion."), "float"),
  },
  infer({ x, exponent, kind, defaultFloat }) {
    if (kind === "int" && !Number.isInteger(exponent)) {
      throw invalid(`an exponent of kind int must be whole, got ${exponent}`);
    }
    const dtype = promoteScalar(x.dtype, kind, defaultFloat);
    requireInRange(exponent, dtype);
    return { dtype, shape: x.shape };
  },
  lower: ({ p, x, exponent, output }) => constantPower(p, x.cast(output.dtype), exponent),
  gradient: {
    x({ upstream, x, exponent }): Tensor {
      if (exponent === 0) return zerosLike(shapeOnly(x));
      return multiply(
        upstream,
        multiply(conjugate(powBy(x, { exponent: exponent - 1 })), exponent),
      );
    },
  },
});

const binade = unary({
  name: "binade",
  namespace: "raw",
  doc: "The power of two at or below each magnitude, kept to where its reciprocal is a normal number.",
  dtypes: floats,
  lower: (p, x) => p.map("binade", x),
  gradient: notDifferentiable,
});

/** `side / hypot(side, other)`, scaled, since the length may overflow or be a subnormal. */
function cosine(side: Tensor, other: Tensor, { dtype }: Tensor): Tensor {
  const [a, b] = [castTo(side, dtype), castTo(other, dtype)];
  const unit = binade(maximum(abs(a), abs(b)));
  const scaled = divide(a, unit);
  return divNoNan(scaled, hypot(scaled, divide(b, unit)));
}

export const hypot = binary({
  name: "hypot",
  doc: "`sqrt(x1 ** 2 + x2 ** 2)` for each element, without overflow. Its gradient at the origin is 0.",
  dtypes: floats,
  lower: (p, x1, x2) => p.map("hypot", x1, x2),
  gradient: {
    x1: ({ upstream, x1, x2 }): Tensor => multiply(upstream, cosine(x1, x2, upstream)),
    x2: ({ upstream, x1, x2 }): Tensor => multiply(upstream, cosine(x2, x1, upstream)),
  },
});
