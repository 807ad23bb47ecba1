/**
 * The discrete Fourier transform in primitives. Each pass of Cooley and Tukey's algorithm is one
 * matmul by a small transform's matrix, and one map that applies the twiddle factors and transposes.
 */

import { complexOf, type DType } from "../../core/dtype.ts";
import { allAxes } from "../../core/shape.ts";
import type { PrimitiveBuilder } from "../builder.ts";
import { resized } from "../resize.ts";
import type { Value } from "../value.ts";
import { denseView, sliceView } from "../view.ts";
import type { Sign } from "./dft.ts";

/** A larger radix makes fewer passes over memory, but more products and more rounding. */
const bestRadix = 32;

/** Up to here, a prime's own matrix is cheaper than a convolution. */
export const largestPrimeRadix = 127;

/** Transforms the columns of a matrix, without scaling. */
export function transformColumns(p: PrimitiveBuilder, x: Value, sign: Sign): Value {
  const complex = x.cast(complexOf(x.dtype));
  if (x.count === 0 || x.shape[0] === 1) return complex;
  const radices = radicesOf(x.shape[0]);
  return radices ? inPasses(p, complex, radices, sign) : byConvolution(p, complex, sign);
}

/** Null if a prime factor is too large. */
function radicesOf(length: number): number[] | null {
  if (length === 1) return [];
  const divisors = allAxes(largestPrimeRadix + 1).filter((d) => d > 1 && length % d === 0);
  const radix = divisors.findLast((divisor) => divisor <= bestRadix) ?? divisors[0];
  const rest = radix ? radicesOf(length / radix) : null;
  return rest && [radix, ...rest];
}

/**
 * `exp(sign 2 pi i exponents / period)`. Whole quarter turns are taken out in integers, so they are
 * exact, and the rest is as accurate for a long transform as for a short one.
 */
function roots(p: PrimitiveBuilder, exponents: Value, period: number, sign: Sign, dtype: DType) {
  const estimate = p.map("multiply", exponents.cast("float64"), 4 / period);
  const quarters = p.map("add", estimate, 0.5).cast("int64");
  const rest = p.map(
    "subtract",
    p.map("multiply", exponents, 4),
    p.map("multiply", quarters, period),
  );
  const angle = p.map("multiply", rest.cast("float64"), Math.PI / 2 / period);
  const [cos, sin] = [p.map("cos", angle).cast(dtype), p.map("sin", angle).cast(dtype)];
  const [isOdd, isOpposite] = [1, 2].map((bit) => p.map("and", quarters, bit).cast("bool"));
  const negated = (x: Value) => p.map("subtract", 0, x);
  const turned = (even: Value, odd: Value) => {
    const chosen = p.map("select", isOdd, odd, even);
    return p.map("select", isOpposite, negated(chosen), chosen);
  };
  const imag = turned(sin, cos);
  return p.complex(turned(cos, negated(sin)), sign > 0 ? imag : negated(imag));
}

/** The parts lie one above the other, so that a complex product is a single real matmul. */
function inPasses(p: PrimitiveBuilder, x: Value, radices: readonly number[], sign: Sign): Value {
  const { dtype } = x.real;
  const table = (rows: number, columns: number, period: number) => {
    const [row, column] = [0, 1].map((axis) => p.iota([rows, columns], axis));
    return roots(p, p.map("multiply", row, column), period, sign, dtype);
  };
  const isFirst = (shape: number[], axis: number) => p.map("equal", p.iota(shape, axis), 0);
  const whole = denseView([2, ...x.shape]);
  let data = p.assemble(
    { dtype, shape: whole.shape },
    [x.real, x.imag].map((part, at) => ({
      value: part.reshape([1, ...x.shape]),
      place: sliceView(whole, 0, at, 1),
    })),
  );
  let length = x.shape[0];
  for (const radix of radices) {
    const blocks = [2, radix, 2, radix];
    const { real, imag } = table(radix, radix, radix).reshape([1, radix, 1, radix]);
    const [isTop, isLeft] = [isFirst(blocks, 0), isFirst(blocks, 2)];
    const offDiagonal = p.map("select", isTop, p.map("negate", imag), imag);
    const matrix = p.map("select", p.map("equal", isTop, isLeft), real, offDiagonal);
    const stacked = data.reshape([2 * radix, x.count / radix]);
    data = p.matmul(matrix.reshape([2 * radix, 2 * radix]), stacked);
    const rest = length / radix;
    if (rest > 1) {
      const parts = data.reshape([2, radix, rest, x.count / length]).swapAxes(1, 2);
      const { real: cos, imag: sin } = table(rest, radix, length).reshape([1, rest, radix, 1]);
      const signs = p.map("select", isFirst([2, 1, 1, 1], 0), p.full([], -1, dtype), 1);
      const crossed = p.map("multiply", p.map("multiply", parts.slice(0, 1, 2, -1), sin), signs);
      data = p.map("add", p.map("multiply", parts, cos), crossed);
    }
    length = rest;
  }
  const [real, imag] = [0, 1].map((at) => data.reshape(whole.shape).slice(0, at, 1));
  return p.complex(real.reshape(x.shape), imag.reshape(x.shape));
}

/** Long enough that a circular convolution does not wrap, and a power of two times at most 8. */
export function convolutionLength(length: number): number {
  const step = 2 ** Math.floor(Math.log2(length / 2));
  return step * Math.ceil((2 * length - 1) / step);
}

/** Bluestein's algorithm: a convolution with a chirp, done by transforms of a convenient length. */
function byConvolution(p: PrimitiveBuilder, x: Value, sign: Sign): Value {
  const [length] = x.shape;
  const padded = convolutionLength(length);
  const position = p.iota([padded, 1], 0);
  const distance = p.map("minimum", position, p.map("subtract", padded, position));
  const chirps = roots(p, p.map("multiply", distance, distance), 2 * length, sign, x.real.dtype);
  const chirp = chirps.slice(0, 0, length);
  const signal = transformColumns(p, resized(p, p.map("multiply", x, chirp), 0, padded), -1);
  const filter = p.eachPart(transformColumns(p, p.conjugate(chirps), -1), (part) =>
    p.map("divide", part, padded),
  );
  const convolved = transformColumns(p, p.map("multiply", signal, filter), 1);
  return p.map("multiply", convolved.slice(0, 0, length), chirp);
}
