/** A product of complex matrices as one real product, which reads the larger operand where it lies. */

import { type DType, isComplex } from "../core/dtype.ts";
import type { Mapper } from "./complex.ts";
import { times } from "./sizes/arithmetic.ts";
import type { Dim } from "./sizes/expression.ts";
import { isLess } from "./sizes/guards.ts";
import type { Value } from "./value.ts";
import { denseView, sliceView, type View } from "./view.ts";

export interface ComplexBuilder extends Mapper {
  matmul(a: Value, b: Value): Value;
  interleave(x: Value): Value;
  fromPairs(pairs: Value): Value;
  assemble(
    spec: { dtype: DType; shape: readonly Dim[] },
    parts: readonly { value: Value; place: View<Dim> }[],
  ): Value;
}

/** Reshapes, with `sizes` in place of `removed` axes. `axis` counts from the end. */
function regrouped(x: Value, axis: number, removed: number, ...sizes: Dim[]): Value {
  return x.reshape(x.dims.toSpliced(x.rank + axis, removed, ...sizes));
}

/** Twice as many columns, which are real and imaginary in turn. */
const withPairedColumns = (p: ComplexBuilder, x: Value): Value =>
  regrouped(p.interleave(x), -2, 2, times(x.dims[x.rank - 1], 2));

/** Twice as many rows, which come from each matrix in turn. */
function withPairedRows(p: ComplexBuilder, even: Value, odd: Value): Value {
  const [rows, columns] = even.dims.slice(-2);
  const whole = denseView([...even.dims.slice(0, -1), 2, columns]);
  const parts = [even, odd].map((matrix, at) => ({
    value: regrouped(matrix, -1, 0, 1),
    place: sliceView(whole, even.rank - 1, at, 1),
  }));
  const paired = p.assemble({ dtype: even.dtype, shape: whole.shape }, parts);
  return regrouped(paired, -3, 2, times(rows, 2));
}

/** At least one operand is complex. */
export function complexMatmul(p: ComplexBuilder, a: Value, b: Value): Value {
  const [m, n] = [a.dims[a.rank - 2], b.dims[b.rank - 1]];
  const fromPairedColumns = (product: Value) => p.fromPairs(regrouped(product, -1, 1, n, 2));
  if (!isComplex(b.dtype))
    return p.complex(p.matmul(a.real.dense(), b), p.matmul(a.imag.dense(), b));
  const right = withPairedColumns(p, b);
  if (!isComplex(a.dtype)) return fromPairedColumns(p.matmul(a, right));
  const timesI = (x: Value) => p.complex(p.map("negate", x.imag), x.real);
  if (!isLess(m, n)) {
    // A's real parts meet the rows of B, and its imaginary parts those of i B.
    const doubled = withPairedRows(p, right, withPairedColumns(p, timesI(b)));
    return fromPairedColumns(p.matmul(withPairedColumns(p, a), doubled));
  }
  const both = regrouped(p.matmul(withPairedRows(p, a.real, a.imag), right), -2, 1, m, 2);
  const [ofReal, ofImag] = [0, 1].map((at) =>
    fromPairedColumns(regrouped(both.slice(both.rank - 2, at, 1), -2, 1)),
  );
  return p.map("add", ofReal, timesI(ofImag));
}
