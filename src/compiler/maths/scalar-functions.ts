/** Every scalar function in loop IR, defined for all inputs. The same code serves any lane count. */

import { type DType, integerRange, isFloat, isInteger } from "../../core/dtype.ts";
import type { ScalarFunction } from "../../ir/primitives.ts";
import type { Expr } from "../loop/builder.ts";
import { exp, expm1, log, log1p, tanh } from "./exponential.ts";
import { magnitude } from "./float-format.ts";
import { fromBfloat16, fromFloat16, toBfloat16, toFloat16 } from "./half.ts";

/** Saturates, with NaN as 0, where C would leave the result undefined. */
function cast(x: Expr, dtype: DType): Expr {
  if (!isFloat(x.dtype) || !isInteger(dtype)) return x.to(dtype);
  const [least, greatest] = integerRange(dtype);
  const [low, high] = [Number(least), Number(greatest + 1n)];
  const converted = x.ge(low).and(x.lt(high)).select(x, 0).to(dtype);
  return x.ge(high).select(greatest, x.lt(low).select(least, converted));
}

/** Takes `a` if it wins or is NaN. A NaN in `b` never loses, so both propagate. */
function choose(wins: Expr, a: Expr, b: Expr): Expr {
  return (isFloat(a.dtype) ? wins.or(a.ne(a)) : wins).select(a, b);
}

/** Bools are ordered as 0 and 1, whatever form a vector of them takes. */
const ordered = (x: Expr): Expr => (x.dtype === "bool" ? x.to("int32") : x);

export const scalarCode: Record<ScalarFunction, (operands: Expr[], dtype: DType) => Expr> = {
  cast: ([x], dtype) => cast(x, dtype),
  toFloat16: ([x]) => toFloat16(x),
  toBfloat16: ([x]) => toBfloat16(x),
  fromFloat16: ([x]) => fromFloat16(x),
  fromBfloat16: ([x]) => fromBfloat16(x),
  select: ([condition, a, b]) => condition.select(a, b),
  negate: ([x]) => x.neg(),
  abs: ([x]) => (isFloat(x.dtype) ? magnitude(x) : x.lt(0).select(x.neg(), x)),
  add: ([a, b]) => a.add(b),
  subtract: ([a, b]) => a.sub(b),
  multiply: ([a, b]) => a.mul(b),
  divide: ([a, b]) => a.div(b),
  maximum: ([a, b]) => choose(ordered(a).gt(ordered(b)), a, b),
  minimum: ([a, b]) => choose(ordered(a).lt(ordered(b)), a, b),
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
};
