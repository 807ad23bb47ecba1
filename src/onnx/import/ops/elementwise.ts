/** Arithmetic, comparisons, logic and casts. */

import { isFloat } from "../../../core/dtype.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import { dtype, type Importers, ignored, oneOf, op } from "../record.ts";
import { rankOf } from "../sizes.ts";
import { numberIn, Small } from "../small.ts";

const each = (table: Record<string, (...operands: Tensor[]) => Tensor>, needs: number): Importers =>
  Object.fromEntries(
    Object.entries(table).map(([name, fn]) => [
      name,
      op(needs, {}, (inputs) => fn(...inputs.slice(0, needs))),
    ]),
  );

const folding = (fn: (a: Tensor, b: Tensor) => Tensor) =>
  op(1, {}, (inputs) => inputs.reduce((a, b) => fn(a, b)));

/** Rounds toward zero, as C does. */
function quotient(a: Tensor, b: Tensor): Tensor {
  // This form keeps the formula of a size short.
  if (a instanceof Small && !a.isConstant && (numberIn(b) ?? 0) > 0) {
    const [above, below] = [a, ops.negative(a)].map((x) => ops.floorDivide(ops.maximum(x, 0n), b));
    return ops.subtract(above, below);
  }
  const floored = ops.floorDivide(a, b);
  if (a.dtype.startsWith("u")) return floored;
  const isNegative = ops.logicalXor(ops.less(a, 0n), ops.less(b, 0n));
  const isInexact = ops.castTo(ops.remainder(a, b), "bool");
  return ops.add(floored, ops.castTo(ops.logicalAnd(isNegative, isInexact), a.dtype));
}

function power(x: Tensor, exponent: Tensor): Tensor {
  const known = numberIn(exponent);
  if (isFloat(x.dtype) && known !== undefined && rankOf(exponent) <= rankOf(x))
    return ops.pow(x, known);
  return ops.castTo(ops.pow(x, exponent), x.dtype);
}

// These matter only to floats of 8 bits.
const narrowing = { saturate: ignored, round_mode: ignored };

export const elementwise: Importers = {
  ...each(
    {
      ...{
        Abs: ops.abs,
        Neg: ops.negative,
        Sign: ops.sign,
        Reciprocal: ops.reciprocal,
        Sqrt: ops.sqrt,
      },
      ...{ Exp: ops.exp, Expm1: ops.expm1, Log: ops.log, Log1p: ops.log1p },
      ...{ Floor: ops.floor, Ceil: ops.ceil, Round: ops.round },
      ...{
        Sin: ops.sin,
        Cos: ops.cos,
        Tan: ops.tan,
        Asin: ops.asin,
        Acos: ops.acos,
        Atan: ops.atan,
      },
      ...{
        Sinh: ops.sinh,
        Cosh: ops.cosh,
        Tanh: ops.tanh,
        Asinh: ops.asinh,
        Acosh: ops.acosh,
        Atanh: ops.atanh,
      },
      ...{ IsNaN: ops.isnan, Not: ops.logicalNot, BitwiseNot: ops.bitwiseInvert },
      Erf: (x) => ops.castTo(ops.erf(x), x.dtype),
    },
    1,
  ),
  ...each(
    {
      ...{ Add: ops.add, Sub: ops.subtract, Mul: ops.multiply, Pow: power },
      ...{ Equal: ops.equal, Less: ops.less, LessOrEqual: ops.lessEqual },
      ...{ Greater: ops.greater, GreaterOrEqual: ops.greaterEqual },
      ...{ And: ops.logicalAnd, Or: ops.logicalOr, Xor: ops.logicalXor },
      ...{ BitwiseAnd: ops.bitwiseAnd, BitwiseOr: ops.bitwiseOr, BitwiseXor: ops.bitwiseXor },
      Div: (a, b) => (isFloat(a.dtype) ? ops.divide(a, b) : quotient(a, b)),
    },
    2,
  ),
  Where: op(3, {}, ([condition, a, b]) => ops.where(condition, a, b)),
  Max: folding(ops.maximum),
  Min: folding(ops.minimum),
  Sum: folding(ops.add),
  Mean: op(1, {}, (inputs) =>
    ops.divide(
      inputs.reduce((a, b) => ops.add(a, b)),
      inputs.length,
    ),
  ),
  Mod: op(2, { fmod: 0 }, ([a, b], { fmod }) => {
    if (!fmod) return ops.remainder(a, b);
    if (isFloat(a.dtype)) return ops.copysign(ops.remainder(ops.abs(a), ops.abs(b)), a);
    return ops.subtract(a, ops.multiply(quotient(a, b), b));
  }),
  BitShift: op(2, { direction: oneOf("LEFT", "RIGHT") }, ([x, by], { direction }) =>
    direction === "LEFT" ? ops.bitwiseLeftShift(x, by) : ops.bitwiseRightShift(x, by),
  ),
  IsInf: op(1, { detect_negative: 1, detect_positive: 1 }, ([x], attrs) =>
    ops.logicalAnd(
      ops.isinf(x),
      ops.where(ops.less(x, 0), !!attrs.detect_negative, !!attrs.detect_positive),
    ),
  ),
  Clip: op(
    1,
    { min: -Infinity, max: Infinity },
    ([x, low, high], { min, max }) => {
      const raised = low || min > -Infinity ? ops.maximum(x, low ?? min) : x;
      return high || max < Infinity ? ops.minimum(raised, high ?? max) : raised;
    },
    { fixed: [1, 2] },
  ),
  Cast: op(1, { to: dtype, ...narrowing }, ([x], { to }) => ops.castTo(x, to)),
  CastLike: op(2, narrowing, ([x, like]) => ops.castTo(x, like.dtype)),
};
