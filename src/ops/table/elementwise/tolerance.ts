/** Ops for numbers that are not exact: comparing, rounding to decimals, and replacing NaNs. */

import {
  type DType,
  isComplex,
  isInexact,
  numbers,
  promote,
  requireDType,
} from "../../../core/dtype.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { notDifferentiable } from "../../registry.ts";
import { castTo, identity } from "../arrays/structure.ts";
import { abs, add, divide, multiply, subtract } from "./arithmetic.ts";
import { complex, imag, real } from "./complex.ts";
import { isfinite, isnan } from "./floating-point.ts";
import { equal, lessEqual, logicalAnd, logicalOr, where } from "./logic.ts";
import { round } from "./rounding.ts";

export const isclose = defineOp({
  name: "isclose",
  doc: "Whether `abs(x1 - x2) <= atol + rtol * abs(x2)`. An infinity is close only to itself.",
  inputs: ["x1", "x2"],
  attrs: {
    rtol: attr.withDefault(attr.float("The tolerance, relative to `x2`."), 1e-5),
    atol: attr.withDefault(attr.float("The absolute tolerance."), 1e-8),
    equal_nan: attr.withDefault(attr.bool("Count two NaNs as close."), false),
  },
  compose({ x1, x2, rtol, atol, equal_nan }) {
    const promoted = promote(x1.dtype, x2.dtype);
    const [a, b] = [x1, x2].map((x) => castTo(x, isInexact(promoted) ? promoted : "float64"));
    const isNear = lessEqual(abs(subtract(a, b)), add(multiply(abs(b), rtol), atol));
    const isClose = logicalOr(logicalAnd(isNear, isfinite(b)), equal(a, b));
    return equal_nan ? logicalOr(isClose, logicalAnd(isnan(a), isnan(b))) : isClose;
  },
  gradient: notDifferentiable,
});

const eachPart = (x: Tensor, change: (part: Tensor) => Tensor): Tensor =>
  isComplex(x.dtype) ? complex(change(real(x)), change(imag(x))) : change(x);

export const around = defineOp({
  name: "around",
  doc: "Rounds each element to some decimal places, with ties to even. The dtype stays.",
  inputs: ["x"],
  attrs: {
    decimals: attr.withDefault(attr.int("The places; a negative count rounds to tens and up."), 0),
  },
  compose({ x, decimals }) {
    const isWhole = !isInexact(requireDType("x", x.dtype, numbers));
    if (decimals === 0 || (isWhole && decimals > 0)) return round(x);
    const factor = Number(`1e${Math.abs(decimals)}`);
    const [there, back] = decimals > 0 ? [multiply, divide] : [divide, multiply];
    const rounded = eachPart(isWhole ? castTo(x, "float64") : x, (part) => {
      const units = round(there(part, factor));
      return where(equal(units, 0), units, where(isfinite(units), back(units, factor), part));
    });
    return castTo(rounded, x.dtype);
  },
  gradient: notDifferentiable,
});

const greatestFinite: Partial<Record<DType, number>> = {
  float16: 65_504,
  bfloat16: (2 - 2 ** -7) * 2 ** 127,
  float32: (2 - 2 ** -23) * 2 ** 127,
};

export const nanToNum = defineOp({
  name: "nan_to_num",
  exact: true,
  doc: "Replaces NaNs and infinities with numbers.",
  inputs: ["x"],
  attrs: {
    nan: attr.withDefault(attr.float("What a NaN becomes."), 0),
    posinf: attr.optional(attr.float("What infinity becomes; by default, the greatest number.")),
    neginf: attr.optional(attr.float("What minus infinity becomes; by default, the least.")),
  },
  compose({ x, nan, posinf, neginf }) {
    if (!isInexact(x.dtype)) return identity(x);
    return eachPart(x, (part) => {
      const most = greatestFinite[part.dtype] ?? Number.MAX_VALUE;
      const bounded = where(equal(part, Infinity), posinf ?? most, part);
      return where(isnan(part), nan, where(equal(part, -Infinity), neginf ?? -most, bounded));
    });
  },
});
