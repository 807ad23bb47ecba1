/**
 * The singular value decomposition, after Golub and Kahan: reduction to a real bidiagonal matrix,
 * then implicit QR sweeps. Rotations meet only square real matrices, however tall the input is.
 */

import type { Expr } from "../../../../../compiler/loop/builder.ts";
import { magnitude } from "../../../../../compiler/maths/float-format.ts";
import { copy, zeros } from "../blas/copy.ts";
import { Reflections } from "../blas/reflections.ts";
import { leafSize } from "../blas/substitution.ts";
import { epsilon, givens, hypot, real, rotated } from "../code/element.ts";
import { float } from "../code/vector.ts";
import { triangularize } from "../qr.ts";
import type { Block } from "../steps/block.ts";
import type { Method, Results } from "../steps/method.ts";
import type { Schedule } from "../steps/schedule.ts";
import { bidiagonalize } from "./bidiagonal.ts";
import { type Band, diagonalization, type Rotate } from "./diagonalization.ts";
import { paddedZeros } from "./reduction.ts";
import { whileScaled } from "./scaling.ts";

/** A matrix this much taller than wide is first reduced to its R, which matrix products can do. */
const tallRatio = 2;

export const svd: Method = (schedule, [matrix], results) => {
  const [{ rows, columns }] = matrix;
  const work = paddedZeros(schedule, rows, columns);
  copy(schedule, work, matrix);
  whileScaled(schedule, work, results, () => {
    if (rows <= leafSize || columns < tallRatio * rows) return decompose(schedule, work, results);
    const q = triangularize(schedule, work);
    const r = paddedZeros(schedule, rows, rows);
    const planes = work.planes.map((_, plane) => work.plane(plane));
    copy(schedule, r, planes);
    const basis = results.basis.rowRange(0, results.cobasis.rows).columnRange(0, rows);
    decompose(schedule, r, { ...results, basis });
    q.apply(results.basis);
  });
};

function decompose(schedule: Schedule, work: Block, results: Results): void {
  const { values, basis, cobasis, summary } = results;
  const [u, v] = [work.columns, work.rows].map(
    (length) => new Reflections(schedule, work.rows, length),
  );
  const band = { d: values.real, e: zeros(schedule, 1, work.rows, 1) };
  bidiagonalize(schedule, work, {
    ...band,
    ...{ leftVectors: u.vectors, leftTaus: u.taus, rightVectors: v.vectors, rightTaus: v.taus },
  });
  const [left, right] = [basis, cobasis].map((side) => side.real.square(0, cobasis.rows));
  diagonalize(schedule, { ...band, summary: summary.real, left, right });
  u.apply(basis);
  v.apply(cobasis);
}

const diagonalize = diagonalization({
  name: "svd",
  sweep: (band, low, high, rotate) =>
    band.code.if(
      isNearlySingular(band, low, high),
      () => unshiftedSweep(band, low, high, rotate),
      () => shiftedSweep(band, low, high, rotate),
    ),
  sides: ["left", "right"],
  order: "descending",
});

/** A shift would be lost in rounding then, and a zero on the diagonal would stop the bulge. */
function isNearlySingular({ code, d, e }: Band, low: Expr, high: Expr): Expr {
  const [least, most] = [code.mutable(float(code, Infinity)), code.mutable(float(code, 0))];
  code.for(low, high.add(1), 1, (i) => {
    const size = magnitude(d.get(i).re);
    least.set(least.min(size));
    most.set(most.max(size).max(magnitude(e.get(i).re)));
  });
  return least.le(most.mul(epsilon));
}

/** Shifts by the lesser singular value of the last 2 x 2 block. */
function shiftedSweep({ code, d, e }: Band, low: Expr, high: Expr, rotate: Rotate): void {
  const [above, corner] = [d.get(high.sub(1)).magnitude(), d.get(high).magnitude()];
  const last = e.get(high.sub(1)).re;
  const twiceGreater = hypot([above.add(corner), last]).add(hypot([above.sub(corner), last]));
  const shift = above.mul(corner).mul(2).div(twiceGreater);
  const top = d.get(low).re;
  const lead = code.mutable(top.sub(shift).mul(top.add(shift)).div(top));
  const bulge = code.mutable(e.get(low).re);
  code.for(low, high, 1, (i) => {
    const next = i.add(1);
    const right = givens(real(lead), real(bulge));
    code.if(i.gt(low), () => e.set(i.sub(1), right.length));
    const [diagonal, coupling] = rotated(right, d.get(i), e.get(i));
    const left = givens(diagonal, d.get(next).mul(right.sin));
    const [nextLead, nextDiagonal] = rotated(left, coupling, d.get(next).mul(right.cos));
    d.set(i, left.length);
    d.set(next, nextDiagonal);
    lead.set(nextLead.re);
    bulge.set(e.get(next).mul(left.sin).re);
    e.set(next, e.get(next).mul(left.cos));
    rotate(i, left, right);
  });
  e.set(high.sub(1), lead);
}

/** Demmel and Kahan's form, which subtracts nothing. */
function unshiftedSweep({ code, d, e }: Band, low: Expr, high: Expr, rotate: Rotate): void {
  const [rightCos, leftCos, leftSin] = [1, 1, 0].map((value) => code.mutable(float(code, value)));
  code.for(low, high, 1, (i) => {
    const right = givens(d.get(i).scale(rightCos), e.get(i));
    code.if(i.gt(low), () => e.set(i.sub(1), leftSin.mul(right.length)));
    const left = givens(real(leftCos.mul(right.length)), d.get(i.add(1)).mul(right.sin));
    d.set(i, left.length);
    rightCos.set(right.cos.re);
    leftCos.set(left.cos.re);
    leftSin.set(left.sin.re);
    rotate(i, left, right);
  });
  const corner = d.get(high).scale(rightCos);
  d.set(high, corner.scale(leftCos));
  e.set(high.sub(1), corner.scale(leftSin));
}
