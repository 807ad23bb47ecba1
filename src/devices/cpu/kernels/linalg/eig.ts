/**
 * General eigenvalues, in complex arithmetic: balancing, reduction to Hessenberg form, single-shift
 * QR sweeps to Schur form, and back substitution for the vectors.
 */

import type { Expr } from "../../../../compiler/loop/builder.ts";
import { magnitude } from "../../../../compiler/maths/float-format.ts";
import { summary as entries } from "../../../../ir/factorization.ts";
import { Element, epsilon, givens, powerOfTwoNear, real, rotated } from "./element.ts";
import { makeReflector, reflect, reflectBack, reflectColumns } from "./householder.ts";
import { deflate, whileScaled } from "./iteration.ts";
import { eachRow, eachVector, type Job, once, type Stage } from "./stage.ts";
import { float, forDown } from "./vector.ts";

const mostBalancingPasses = 32;

/** Every so many sweeps an arbitrary shift breaks a cycle, as on a permutation matrix. */
const exceptionalPeriod = 10;

/** Together these keep back substitution finite on a defective matrix. */
const leastGap = 1e-150;
const largestEntry = 1e100;

const entry = ({ work, rows }: Job, row: Expr, column: Expr): Element =>
  work.row(column, rows).get(row);

export const eig: Stage[] = whileScaled(
  once((job) => {
    const { work, summary } = job;
    summary.set(entries.imaginary, work.im.largestPart());
    balance(job);
    summary.set(entries.unit, summary.get(entries.unit).scale(work.rescale()));
  }),
  { rounds: ({ rows }) => rows.sub(1), run: reduceToHessenberg },
  deflate({
    diagonal: (job, at) => entry(job, at, at).largestPart(),
    coupling: ({ work, rows }, at) => work.row(at, rows).span(at.add(1), 1),
    sweep: (job, low, high, attempt) => sweep(job, low, high, shiftFor(job, high, attempt)),
  }),
  eachRow((job, k) => job.values.set(k, entry(job, k, k))),
  eachVector((job, round) => findEigenvector(job, job.rows.sub(1).sub(round))),
  once((job) =>
    job.code.if(job.summary.get(entries.imaginary).re.eq(0), () => restoreConjugates(job)),
  ),
);

/** Scales each row against its column, which keeps the eigenvalues and shrinks the norm. */
function balance({ code, rows, work, balance: scales }: Job): void {
  scales.first(rows).fill(1);
  code.for(0, mostBalancingPasses, 1, () => {
    const changes = code.mutable(code.index(0));
    code.for(0, rows, 1, (i) => {
      const column = work.row(i, rows);
      const [down, across] = [0, 0].map((zero) => code.mutable(float(code, zero)));
      code.for(0, rows, 1, (j) => {
        down.set(down.add(column.get(j).largestPart()));
        across.set(across.add(work.row(j, rows).get(i).largestPart()));
      });
      const factor = powerOfTwoNear(across.div(down).mul(2).sqrt());
      const shrinks = down.mul(factor).add(across.div(factor)).lt(down.add(across).mul(0.95));
      code.if(shrinks.and(down.min(across).gt(0)), () => {
        column.update((element) => element.scale(factor));
        code.for(i, work.length, rows, (at) => work.set(at, work.get(at).over(factor)));
        scales.set(i, scales.get(i).scale(factor));
        changes.set(1);
      });
    });
    code.if(changes.eq(0), () => code.break());
  });
}

function reduceToHessenberg({ code, rows, work, reflectors, taus, spare }: Job, k: Expr): void {
  const next = k.add(1);
  const [below, v] = [work, reflectors].map((matrix) => matrix.row(k, rows).from(next));
  v.copy(below);
  const { tau, beta } = makeReflector(v);
  taus.set(k, tau);
  below.fill(0);
  below.set(0, beta);
  code.for(next, rows, 1, (j) => reflect(work.row(j, rows).from(next), v, tau.conj()));
  reflectColumns((j) => work.row(next.add(j), rows), v, tau, spare.first(rows));
}

/** The eigenvalue of the last 2 x 2 block that is nearer its corner. */
function shiftFor(job: Job, high: Expr, attempt: Expr): Element {
  const above = high.sub(1);
  const [corner, coupling] = [entry(job, high, high), entry(job, high, above)];
  const product = coupling.mul(entry(job, above, high));
  const half = entry(job, above, above).sub(corner).scale(0.5);
  const root = half.mul(half).add(product).sqrt();
  const divisor = half.add(root.unless(half.conj().mul(root).re.lt(0), root.neg()));
  const usual = corner.sub(product.div(divisor).unless(divisor.largestPart().eq(0), 0));
  const size = coupling.largestPart();
  const exceptional = corner.add(new Element(size.mul(0.75), size.mul(0.25)));
  return usual.unless(attempt.add(1).rem(exceptionalPeriod).eq(0), exceptional);
}

function sweep(job: Job, low: Expr, high: Expr, shift: Element): void {
  const { code, rows, vectors, work, basis } = job;
  // Eigenvalues alone need nothing outside the block.
  const [top, end] = [vectors.gt(0).select(0, low), vectors.gt(0).select(rows, high.add(1))];
  code.for(low, high, 1, (k) => {
    const [next, source] = [k.add(1), k.sub(1).max(low)];
    const lead = entry(job, k, source);
    const rotation = givens(lead.unless(k.eq(low), lead.sub(shift)), entry(job, next, source));
    const adjoint = { cos: rotation.cos.conj(), sin: rotation.sin.conj() };
    code.for(source, end, 1, (j) => {
      const column = work.row(j, rows);
      const [upper, lower] = rotated(adjoint, column.get(k), column.get(next));
      column.set(k, upper);
      column.set(next, lower.unless(j.lt(k), 0));
    });
    const height = k.add(2).min(high).add(1).sub(top);
    work.row(k, rows).span(top, height).rotate(work.row(next, rows).from(top), rotation);
    code.if(vectors.gt(0), () => basis.row(k, rows).rotate(basis.row(next, rows), rotation));
  });
}

/** Overwrites Schur vector `k`, which no earlier eigenvector needs. */
function findEigenvector(job: Job, k: Expr): void {
  const { code, rows, work, basis, values, spare } = job;
  const value = values.get(k);
  const least = value.largestPart().mul(epsilon).max(leastGap);
  const x = spare.first(k.add(1));
  x.copy(work.row(k, rows));
  x.set(k, 1);
  forDown(code, 0, k, (i) => {
    const gap = value.sub(values.get(i));
    x.set(i, x.get(i).div(gap.unless(gap.largestPart().lt(least), real(least))));
    code.if(x.get(i).largestPart().gt(largestEntry), () => x.rescale());
    x.first(i).addMultiple(x.get(i), work.row(i, rows));
  });
  const vector = basis.row(k, rows);
  vector.update((element) => element.scale(x.get(k).re));
  code.for(0, k, 1, (i) => vector.addMultiple(x.get(i), basis.row(i, rows)));
  reflectBack(vector, job.reflectors, job.taus, rows.sub(1), 1);
  code.for(0, rows, 1, (i) => vector.set(i, vector.get(i).scale(job.balance.get(i).re)));

  vector.rescale();
  const peak = code.mutable(code.index(0));
  code.for(1, rows, 1, (i) => {
    const isHigher = vector.get(i).squaredMagnitude().gt(vector.get(peak).squaredMagnitude());
    peak.set(isHigher.select(i, peak));
  });
  const length = vector.dot(vector).re.sqrt();
  const factor = vector.get(peak).conj().over(vector.get(peak).magnitude().mul(length));
  vector.update((element) => element.mul(factor));
  vector.set(peak, vector.get(peak).re);
}

/** A real matrix has real eigenvalues and conjugate pairs, which rounding has blurred. */
function restoreConjugates({ code, rows, values }: Job): void {
  const noise = rows.to("float64").mul(8 * epsilon);
  code.for(0, rows, 1, (i) => {
    const value = values.get(i);
    const tolerance = noise.mul(value.largestPart().max(1));
    const isReal = magnitude(value.parts[1]).le(tolerance);
    values.set(i, value.unless(isReal, real(value.re)));
    code.for(i.add(1), isReal.select(0, rows), 1, (j) => {
      const other = values.get(j);
      values.set(
        j,
        other.unless(other.sub(value.conj()).largestPart().le(tolerance), value.conj()),
      );
    });
  });
}
