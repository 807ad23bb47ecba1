/** Complex arithmetic, written in real primitives. Operands may be real, which saves work. */

import { isComplex } from "../core/dtype.ts";
import type { Scalar } from "../core/scalar.ts";
import { StatusError } from "../core/status.ts";
import type { ScalarFunction } from "./primitives.ts";
import type { Value } from "./value.ts";

export interface Mapper {
  map(fn: Exclude<ScalarFunction, "cast">, ...operands: (Value | Scalar)[]): Value;
  complex(real: Value, imag: Value): Value;
}

export const magnitudeOf = (p: Mapper, x: Value): Value =>
  isComplex(x.dtype) ? p.map("hypot", x.real, x.imag) : p.map("abs", x);

export function complexMap(p: Mapper, fn: ScalarFunction, operands: readonly Value[]): Value {
  const [a, b, c] = operands;
  switch (fn) {
    case "negate":
      return p.complex(p.map(fn, a.real), p.map(fn, a.imag));
    case "add":
    case "subtract":
      return p.complex(p.map(fn, a.real, b.real), p.map(fn, a.imag, b.imag));
    case "multiply":
      return bilinear(p, a, b, (x, y) => p.map(fn, x, y));
    case "divide":
      if (isComplex(b.dtype)) return anyQuotient(p, a, b);
      return p.complex(p.map(fn, a.real, b), p.map(fn, a.imag, b));
    case "equal":
      return p.map("and", p.map(fn, a.real, b.real), p.map(fn, a.imag, b.imag));
    case "select":
      return p.complex(p.map(fn, a, b.real, c.real), p.map(fn, a, b.imag, c.imag));
    default:
      throw new StatusError("INTERNAL", `${fn} was lowered with complex operands`);
  }
}

/** Extends a product of real values, such as a matmul, to operands of which one or both are complex. */
export function bilinear(
  p: Mapper,
  a: Value,
  b: Value,
  times: (x: Value, y: Value) => Value,
): Value {
  if (!isComplex(a.dtype)) return p.complex(times(a, b.real), times(a, b.imag));
  if (!isComplex(b.dtype)) return p.complex(times(a.real, b), times(a.imag, b));
  return p.complex(
    p.map("subtract", times(a.real, b.real), times(a.imag, b.imag)),
    p.map("add", times(a.real, b.imag), times(a.imag, b.real)),
  );
}

/** Smith's sums overflow in the last binade, so an operand that reaches it is halved first. */
function anyQuotient(p: Mapper, a: Value, b: Value): Value {
  const times = (z: Value, factor: Value) =>
    bilinear(p, p.complex(z.real, z.imag), factor, (x, y) => p.map("multiply", x, y));
  const [ofA, ofB] = [a, b].map(({ real, imag }) => {
    const size = p.map("maximum", p.map("abs", real), p.map("abs", imag));
    const overflows = p.map("equal", p.map("add", size, size), Infinity);
    return p.map("subtract", 1, p.map("multiply", overflows.cast(real.dtype), 0.5));
  });
  return times(quotient(p, times(a, ofA), times(b, ofB)), p.map("divide", ofB, ofA));
}

/** Smith's method: scaling by the divisor's larger part keeps its square from overflowing. */
function quotient(p: Mapper, a: Value, b: Value): Value {
  const realLeads = p.map("lessEqual", p.map("abs", b.imag), p.map("abs", b.real));
  const pick = (x: Value, y: Value) => p.map("select", realLeads, x, y);
  const [large, small] = [pick(b.real, b.imag), pick(b.imag, b.real)];
  const isZero = p.map("equal", large, 0);
  const ratio = p.map("select", isZero, small, p.map("divide", small, large));
  const scaled = (x: Value) => p.map("multiply", x, ratio);
  const divisor = p.map("add", large, scaled(small));
  const real = p.map("add", pick(a.real, a.imag), scaled(pick(a.imag, a.real)));
  const imag = p.map("subtract", pick(a.imag, scaled(a.imag)), pick(scaled(a.real), a.real));
  const byZero = p.map("and", isZero, realLeads);
  const over = (part: Value, given: Value) =>
    p.map("divide", p.map("select", byZero, given, part), p.map("select", byZero, 0, divisor));
  return p.complex(over(real, a.real), over(imag, a.imag));
}

/** Multiplies the two halves of an axis until one entry is left. */
export function complexProduct(p: Mapper, x: Value, axis: number): Value {
  const length = x.shape[axis];
  if (length === 1) return x;
  const half = Math.floor(length / 2);
  const paired = p.map("multiply", x.slice(axis, 0, half), x.slice(axis, half, half));
  const product = complexProduct(p, paired, axis);
  return length % 2 === 0 ? product : p.map("multiply", product, x.slice(axis, length - 1, 1));
}
