/**
 * The singular value decomposition, after Golub and Kahan: reduction to a real bidiagonal matrix,
 * then implicit QR sweeps. Rotations meet only square real matrices, however tall the input is.
 */

import type { Expr } from "../../../../compiler/loop/builder.ts";
import { magnitude } from "../../../../compiler/maths/float-format.ts";
import { epsilon, givens, hypot, type Rotation, real, rotated } from "./element.ts";
import { makeReflector, reflect, reflectBack, reflectColumns } from "./householder.ts";
import { deflate, realChain, sortValues, whileScaled } from "./iteration.ts";
import { eachRow, eachVector, independent, type Job, type Stage } from "./stage.ts";
import { float, type Vector } from "./vector.ts";

const leftRow = ({ basis, rows, columns }: Job, i: Expr): Vector =>
  basis.re.row(i, columns).first(rows);

const rightRow = ({ cobasis, rows }: Job, i: Expr): Vector => cobasis.re.row(i, rows);

export const svd: Stage[] = whileScaled(
  eachRow(bidiagonalize),
  deflate({
    ...realChain,
    sweep: (job, low, high) =>
      job.code.if(
        isNearlySingular(job, low, high),
        () => unshiftedSweep(job, low, high),
        () => shiftedSweep(job, low, high),
      ),
  }),
  eachRow((job, i) => {
    const value = job.values.re.get(i);
    job.code.if(value.re.lt(0).and(job.vectors.gt(0)), () =>
      rightRow(job, i).update((x) => x.neg()),
    );
    job.values.set(i, value.magnitude());
  }),
  sortValues("descending", leftRow, rightRow),
  independent(
    eachVector(({ code, rows, columns, work, basis, cobasis, reflectors, taus, cotaus }, i) => {
      reflectBack(basis.row(i, columns), work, taus, rows);
      code.if(i.lt(rows), () =>
        reflectBack(cobasis.row(i, rows), reflectors, cotaus, rows.sub(1), 1),
      );
    }),
  ),
);

function bidiagonalize(job: Job, k: Expr): void {
  const { code, rows, columns, work, values, offDiagonal, reflectors, spare } = job;
  const next = k.add(1);
  const later = (j: Expr) => work.row(next.add(j), columns);
  const [u, v] = [work.row(k, columns).from(k), reflectors.row(k, rows).from(next)];
  const left = makeReflector(u);
  job.taus.set(k, left.tau);
  values.set(k, left.beta);
  code.if(job.vectors.gt(0), () => rightRow(job, k).set(k, 1));
  code.if(next.lt(rows), () => {
    code.for(0, v.length, 1, (j) => {
      reflect(later(j).from(k), u, left.tau.conj());
      v.set(j, later(j).get(k).conj());
    });
    const right = makeReflector(v);
    job.cotaus.set(k, right.tau);
    offDiagonal.set(k, right.beta);
    reflectColumns((j) => later(j).from(next), v, right.tau, spare.first(columns.sub(next)));
  });
}

/** A shift would be lost in rounding then, and a zero on the diagonal would stop the bulge. */
function isNearlySingular({ code, values, offDiagonal }: Job, low: Expr, high: Expr): Expr {
  const [least, most] = [code.mutable(float(code, Infinity)), code.mutable(float(code, 0))];
  code.for(low, high.add(1), 1, (i) => {
    const size = magnitude(values.get(i).re);
    least.set(least.min(size));
    most.set(most.max(size).max(magnitude(offDiagonal.get(i).re)));
  });
  return least.le(most.mul(epsilon));
}

function rotateVectors(job: Job, i: Expr, left: Rotation, right: Rotation): void {
  job.code.if(job.vectors.gt(0), () => {
    leftRow(job, i).rotate(leftRow(job, i.add(1)), left);
    rightRow(job, i).rotate(rightRow(job, i.add(1)), right);
  });
}

/** Shifts by the lesser singular value of the last 2 x 2 block. */
function shiftedSweep(job: Job, low: Expr, high: Expr): void {
  const { code } = job;
  const [d, e] = [job.values.re, job.offDiagonal.re];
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
    rotateVectors(job, i, left, right);
  });
  e.set(high.sub(1), lead);
}

/** Demmel and Kahan's form, which subtracts nothing. */
function unshiftedSweep(job: Job, low: Expr, high: Expr): void {
  const { code } = job;
  const [d, e] = [job.values.re, job.offDiagonal.re];
  const [rightCos, leftCos, leftSin] = [1, 1, 0].map((value) => code.mutable(float(code, value)));
  code.for(low, high, 1, (i) => {
    const right = givens(d.get(i).scale(rightCos), e.get(i));
    code.if(i.gt(low), () => e.set(i.sub(1), leftSin.mul(right.length)));
    const left = givens(real(leftCos.mul(right.length)), d.get(i.add(1)).mul(right.sin));
    d.set(i, left.length);
    rightCos.set(right.cos.re);
    leftCos.set(left.cos.re);
    leftSin.set(left.sin.re);
    rotateVectors(job, i, left, right);
  });
  const corner = d.get(high).scale(rightCos);
  d.set(high, corner.scale(leftCos));
  e.set(high.sub(1), corner.scale(leftSin));
}
