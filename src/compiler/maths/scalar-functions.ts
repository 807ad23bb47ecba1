/** Every scalar function in loop IR, defined for all inputs. The same code serves any lane count. */

import { bytesOf, type DType, integerRange, isFloat, isInteger, kindOf } from "../../core/dtype.ts";
import { forComplexParts, type ScalarFunction } from "../../ir/primitives.ts";
import type { Expr } from "../loop/builder.ts";
import { erf, erfc } from "./error-function.ts";
import { exp, expm1, log, log1p, log2, logAddExp, sigmoid, tanh } from "./exponential.ts";
import { binade, magnitude, viaLibrary, withSignOf } from "./float-format.ts";
import { fromBfloat16, fromFloat16, toBfloat16, toFloat16 } from "./half.ts";
import { acosh, asinh, atanh, cosh, sinh } from "./hyperbolic.ts";
import { hypot, pow } from "./power.ts";
import { ceil, divideDown, floor, nextAfter, round, trunc } from "./rounding.ts";
import { acos, asin, atan, atan2, cos, sin, tan } from "./trigonometric.ts";

/** Saturates, with NaN as 0, where C would leave the result undefined. */
function cast(x: Expr, dtype: DType): Expr {
  if (!isFloat(x.dtype) || !isInteger(dtype)) return x.to(dtype);
  const [least, greatest] = integerRange(dtype);
  // A float holds both ends of a narrow type. gcc converts to one lane by lane, unless through int32.
  if (bytesOf(dtype) < 4)
    return x.eq(x).select(x, 0).max(Number(least)).min(Number(greatest)).to("int32").to(dtype);
  const [low, high] = [Number(least), Number(greatest + 1n)];
  const converted = x.ge(low).and(x.lt(high)).select(x, 0).to(dtype);
  return x.ge(high).select(greatest, x.lt(low).select(least, converted));
}

/** `best` passes on a NaN in its second operand; this passes on one in the first. */
const keepingNaN = (a: Expr, best: Expr): Expr =>
  isFloat(a.dtype) ? a.eq(a).select(best, a) : best;

/** Bools are ordered as 0 and 1, whatever form a vector of them takes. */
const ordered = (x: Expr): Expr => (x.dtype === "bool" ? x.to("int32") : x);

/** C leaves a count outside the width undefined. */
function shift(x: Expr, count: Expr, way: "shl" | "shr"): Expr {
  const last = 8 * bytesOf(x.dtype) - 1;
  const within = count.and(last);
  const filled = way === "shr" && kindOf(x.dtype) === "signed" ? x.shr(last) : 0;
  return within.eq(count).select(x[way](within), filled);
}

export const scalarCode: Record<ScalarFunction, (operands: Expr[], dtype: DType) => Expr> = {
  cast: ([x], dtype) => cast(x, dtype),
  toFloat16: ([x]) => toFloat16(x),
  toBfloat16: ([x]) => toBfloat16(x),
  fromFloat16: ([x]) => fromFloat16(x),
  fromBfloat16: ([x]) => fromBfloat16(x),
  fromFloat32: ([x]) => x.to("uint32").bitsAs("float32"),
  select: ([condition, a, b]) => condition.select(a, b),
  negate: ([x]) => x.neg(),
  abs: ([x]) => (isFloat(x.dtype) ? magnitude(x) : x.lt(0).select(x.neg(), x)),
  add: ([a, b]) => a.add(b),
  subtract: ([a, b]) => a.sub(b),
  multiply: ([a, b]) => a.mul(b),
  divide: ([a, b]) => a.div(b),
  maximum: ([a, b]) => (a.dtype === "bool" ? a.or(b) : keepingNaN(a, a.max(b))),
  minimum: ([a, b]) => (a.dtype === "bool" ? a.and(b) : keepingNaN(a, a.min(b))),
  equal: ([a, b]) => a.eq(b),
  less: ([a, b]) => ordered(a).lt(ordered(b)),
  lessEqual: ([a, b]) => ordered(a).le(ordered(b)),
  not: ([x]) => x.not(),
  and: ([a, b]) => a.and(b),
  or: ([a, b]) => a.or(b),
  xor: ([a, b]) => a.xor(b),
  sqrt: ([x]) => x.sqrt(),
  exp: ([x]) => exp(x),
  expm1: ([x]) => expm1(x),
  log: ([x]) => log(x),
  log1p: ([x]) => log1p(x),
  tanh: ([x]) => tanh(x),
  floorDivide: ([a, b]) => divideDown(a, b).quotient,
  remainder: ([a, b]) => divideDown(a, b).remainder,
  pow: ([a, b]) => pow(a, b),
  shiftLeft: ([x, count]) => shift(x, count, "shl"),
  shiftRight: ([x, count]) => shift(x, count, "shr"),
  floor: ([x]) => floor(x),
  ceil: ([x]) => ceil(x),
  trunc: ([x]) => trunc(x),
  round: ([x]) => round(x),
  binade: ([x]) => binade(x),
  copySign: ([a, b]) => withSignOf(magnitude(a), b),
  nextAfter: ([a, b]) => nextAfter(a, b),
  hypot: ([a, b]) => hypot(a, b),
  logAddExp: ([a, b]) => logAddExp(a, b),
  log2: ([x]) => log2(x),
  log10: ([x]) => viaLibrary("log10", x),
  sigmoid: ([x]) => sigmoid(x),
  erf: ([x]) => erf(x),
  erfc: ([x]) => erfc(x),
  sin: ([x]) => sin(x),
  cos: ([x]) => cos(x),
  tan: ([x]) => tan(x),
  asin: ([x]) => asin(x),
  acos: ([x]) => acos(x),
  atan: ([x]) => atan(x),
  atan2: ([y, x]) => atan2(y, x),
  sinh: ([x]) => sinh(x),
  cosh: ([x]) => cosh(x),
  asinh: ([x]) => asinh(x),
  acosh: ([x]) => acosh(x),
  atanh: ([x]) => atanh(x),
  ...forComplexParts(
    (fn, part) => (parts: Expr[]) =>
      viaLibrary(`${part === "Real" ? "creal" : "cimag"}_c${fn}`, ...parts),
  ),
};
