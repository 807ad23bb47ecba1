/** Fits the polynomials that Taylor series would make too long, so that no coefficient is magic. */

import { series } from "./float-format.ts";

/**
 * The coefficients, lowest first, of the polynomial that meets `f` at the Chebyshev points of
 * `[start, end]`. Its error is within a small factor of the least possible.
 */
export function interpolant(
  f: (x: number) => number,
  end: number,
  terms: number,
  start = 0,
): number[] {
  const points = series(
    terms,
    (n) => start + ((end - start) * (1 - Math.cos((Math.PI * (n + 0.5)) / terms))) / 2,
  );
  const differences = points.map(f);
  for (let order = 1; order < terms; order++) {
    for (let n = terms - 1; n >= order; n--) {
      differences[n] = (differences[n] - differences[n - 1]) / (points[n] - points[n - order]);
    }
  }
  // Newton's form, multiplied out from the inside.
  return differences.reduceRight<number[]>(
    (inner, difference, n) =>
      [difference].concat(inner).map((shifted, power) => shifted - points[n] * (inner[power] ?? 0)),
    [],
  );
}
