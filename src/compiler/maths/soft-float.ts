/**
 * IEEE arithmetic in 64-bit integers, for targets without float64. It is exact and slow, and serves
 * the few steps of float32 ops that need spare bits.
 */

import { type DType, isFloat, kindOf } from "../../core/dtype.ts";
import type { Expr } from "../loop/builder.ts";
import type { Operator } from "../loop/ir.ts";
import { bitsOf, formatOf, isNegative } from "./float-format.ts";

/** `digits * 2^scale`, in uint64 and int32. The last digit may stand for any lost ones. */
interface Unpacked {
  readonly negative: Expr;
  readonly digits: Expr;
  readonly scale: Expr;
}

const sizeOf = (x: Expr): Expr =>
  bitsOf(x)
    .to("uint64")
    .and(formatOf(x).signBit - 1n);
const infinityOf = (x: Expr): bigint =>
  formatOf(x).signBit - (1n << BigInt(formatOf(x).fractionBits));
const isNan = (x: Expr): Expr => sizeOf(x).gt(infinityOf(x));
const isInfinite = (x: Expr): Expr => sizeOf(x).eq(infinityOf(x));
const isZero = (x: Expr): Expr => sizeOf(x).eq(0);

function unpack(x: Expr): Unpacked {
  const { fractionBits, bias } = formatOf(x);
  const field = sizeOf(x).shr(fractionBits).to("int32").max(1);
  const digits = sizeOf(x).sub(field.sub(1).to("uint64").shl(fractionBits));
  return { negative: isNegative(x), digits, scale: field.sub(bias + fractionBits) };
}

/** The same number, with the top bit of its digits set. */
function normalised({ negative, digits, scale }: Unpacked): Unpacked {
  const zeros = digits.code.compute("leadingZeros", [digits], "int32").and(63);
  return { negative, digits: digits.shl(zeros.to("uint64")), scale: scale.sub(zeros) };
}

const marked = (digits: Expr, lost: Expr): Expr => digits.or(lost.to("uint64"));

function shiftedDown(digits: Expr, by: Expr): Expr {
  const count = by.min(63).to("uint64");
  const kept = digits.shr(count);
  return marked(kept, kept.shl(count).ne(digits));
}

/** Rounds to nearest, ties to even. The flags override the number. */
function pack(dtype: DType, number: Unpacked, special?: { nan: Expr; infinite: Expr }): Expr {
  const { negative, digits, scale } = normalised(number);
  const model = digits.code.literal(0, { dtype, lanes: 1 });
  const { bits, fractionBits, bias, signBit } = formatOf(model);
  const field = scale.add(63 + bias);
  const guarded = shiftedDown(
    digits,
    field
      .like(1)
      .sub(field)
      .max(0)
      .add(61 - fractionBits),
  );
  const rounded = guarded.add(guarded.shr(2).and(1)).add(1).shr(2);
  const exponent = field
    .max(1)
    .min(2 * bias + 1)
    .sub(1)
    .to("uint64")
    .shl(fractionBits);
  let size = digits.eq(0).select(0, rounded.add(exponent).min(infinityOf(model)));
  if (special) {
    const quiet = infinityOf(model) | (1n << BigInt(fractionBits - 1));
    size = special.nan.select(quiet, special.infinite.select(infinityOf(model), size));
  }
  return negative.select(size.or(signBit), size).to(bits).bitsAs(dtype);
}

const negate = (x: Expr): Expr => bitsOf(x).xor(formatOf(x).signBit).bitsAs(x.dtype);

function add(a: Expr, b: Expr): Expr {
  const swapped = sizeOf(a).lt(sizeOf(b));
  const [larger, smaller] = [swapped.select(b, a), swapped.select(a, b)];
  const [x, y] = [unpack(larger), unpack(smaller)];
  const opposed = x.negative.xor(y.negative);
  const addend = shiftedDown(y.digits.shl(9), x.scale.sub(y.scale));
  const digits = x.digits.shl(9).add(opposed.select(addend.neg(), addend));
  const negative = x.negative.and(opposed.and(digits.eq(0)).not());
  const special = {
    nan: isNan(larger).or(opposed.and(isInfinite(smaller))),
    infinite: isInfinite(larger),
  };
  return pack(a.dtype, { negative, digits, scale: x.scale.sub(9) }, special);
}

function multiply(a: Expr, b: Expr): Expr {
  const [x, y] = [normalised(unpack(a)), normalised(unpack(b))];
  const [[xLow, xHigh], [yLow, yHigh]] = [x, y].map(({ digits }) => [
    digits.and(0xffffffff),
    digits.shr(32),
  ]);
  const bottom = xLow.mul(yLow);
  const first = xHigh.mul(yLow).add(bottom.shr(32));
  const second = xLow.mul(yHigh).add(first.and(0xffffffff));
  const top = xHigh.mul(yHigh).add(first.shr(32)).add(second.shr(32));
  const digits = marked(top, second.or(bottom).to("uint32").ne(0));
  const infinite = isInfinite(a).or(isInfinite(b));
  const nan = isNan(a)
    .or(isNan(b))
    .or(infinite.and(isZero(a).or(isZero(b))));
  const product = {
    negative: x.negative.xor(y.negative),
    digits,
    scale: x.scale.add(y.scale).add(64),
  };
  return pack(a.dtype, product, { nan, infinite });
}

function divide(a: Expr, b: Expr): Expr {
  const { code } = a;
  const steps = 57;
  const [x, y] = [normalised(unpack(a)), normalised(unpack(b))];
  const divisor = y.digits.shr(2);
  const [rest, quotient] = [code.mutable(x.digits.shr(2)), code.mutable(divisor.like(0))];
  code.for(0, steps, 1, () => {
    const fits = rest.ge(divisor);
    quotient.set(marked(quotient.shl(1), fits));
    rest.set(fits.select(rest.sub(divisor), rest).shl(1));
  });
  const digits = isInfinite(b).select(0, marked(quotient, rest.ne(0)));
  const undefinedHere = isInfinite(a)
    .and(isInfinite(b))
    .or(isZero(a).and(isZero(b)));
  const special = {
    nan: isNan(a).or(isNan(b)).or(undefinedHere),
    infinite: isInfinite(a).or(isZero(b)),
  };
  const scale = x.scale.sub(y.scale).sub(steps - 1);
  return pack(a.dtype, { negative: x.negative.xor(y.negative), digits, scale }, special);
}

function comparison(test: "eq" | "lt" | "le") {
  const keyOf = (x: Expr) => isNegative(x).select(sizeOf(x).neg(), sizeOf(x)).to("int64");
  return ([a, b]: Expr[]): Expr =>
    keyOf(a)
      [test](keyOf(b))
      .and(isNan(a).or(isNan(b)).not());
}

function convert(x: Expr, dtype: DType): Expr {
  if (!isFloat(x.dtype)) {
    const wide = x.to(kindOf(x.dtype) === "signed" ? "int64" : "uint64");
    const negative = wide.lt(0);
    const digits = negative.select(wide.neg(), wide).to("uint64");
    return pack(dtype, {
      negative,
      digits,
      scale: x.code.literal(0, { dtype: "int32", lanes: 1 }),
    });
  }
  if (isFloat(dtype)) return pack(dtype, unpack(x), { nan: isNan(x), infinite: isInfinite(x) });
  const { negative, digits, scale } = normalised(unpack(x));
  const size = scale.lt(-63).select(0, digits.shr(scale.neg().and(63).to("uint64")));
  return negative.select(size.neg(), size).to(dtype);
}

/** On float64. `convert` also goes between float32 and 64-bit integers. */
export const softFloat: Partial<Record<Operator, (operands: Expr[], dtype: DType) => Expr>> = {
  add: ([a, b]) => add(a, b),
  subtract: ([a, b]) => a.add(b.neg()),
  multiply: ([a, b]) => multiply(a, b),
  divide: ([a, b]) => divide(a, b),
  multiplyAdd: ([a, b, c]) => a.mul(b).add(c),
  negate: ([x]) => negate(x),
  equal: comparison("eq"),
  less: comparison("lt"),
  lessEqual: comparison("le"),
  convert: ([x], dtype) => convert(x, dtype),
};
