/**
 * General eigenvalues, in complex arithmetic: balancing, reduction to Hessenberg form, single-shift
 * QR sweeps to Schur form, and back substitution for the vectors.
 */

import type { Expr } from "../../../../../compiler/loop/builder.ts";
import { magnitude } from "../../../../../compiler/maths/float-format.ts";
import { summary as entries } from "../../../../../ir/factorization.ts";
import { copy, zeros } from "../blas/copy.ts";
import { Reflections } from "../blas/reflections.ts";
import { Element, epsilon, givens, powerOfTwoNear, real, rotated } from "../code/element.ts";
import { makeReflector, reflect, reflectBack, reflectColumns } from "../code/householder.ts";
import { float, forDown } from "../code/vector.ts";
import { type Job as JobOf, Kernel } from "../steps/kernel.ts";
import type { Method } from "../steps/method.ts";
import { type Chain, deflate } from "./deflation.ts";
import { whileScaled } from "./scaling.ts";

const mostBalancingPasses = 32;

/** Every so many sweeps an arbitrary shift breaks a cycle, as on a permutation matrix. */
const exceptionalPeriod = 10;

/** Together these keep back substitution finite on a defective matrix. */
const leastGap = 1e-150;
const largestEntry = 1e100;

const parameters = {
  ...({ work: "matrix", basis: "matrix", reflectors: "matrix", rows: "integer" } as const),
  ...({ values: "vector", summary: "vector", taus: "vector" } as const),
  ...({ scales: "vector", spare: "vector" } as const),
};

type Job = JobOf<typeof parameters>;

const entry = ({ work }: Job, row: Expr, column: Expr): Element => work.row(column).get(row);

const balancing = new Kernel("eig balance", parameters, (job) => {
  const { work, summary } = job;
  summary.set(entries.imaginary, work.memory.im.largestPart());
  balance(job);
  summary.set(entries.unit, summary.get(entries.unit).scale(work.memory.rescale()));
});

const reducing = new Kernel("eig Hessenberg", parameters, reduceToHessenberg);

const sweeping = new Kernel("eig sweeps", parameters, (job, round) => {
  const chain: Chain = {
    diagonal: (at) => entry(job, at, at).largestPart(),
    coupling: (at) => job.work.row(at).span(at.add(1), 1),
  };
  const high = job.rows.sub(1).sub(round);
  deflate(chain, job.summary, high, (low, attempt) =>
    sweep(job, low, high, shiftFor(job, high, attempt)),
  );
  job.values.set(high, entry(job, high, high));
});

const substituting = new Kernel("eig vectors", parameters, (job, round) =>
  findEigenvector(job, job.rows.sub(1).sub(round)),
);

const pairing = new Kernel("eig pairs", parameters, (job) =>
  job.code.if(job.summary.get(entries.imaginary).re.eq(0), () => restoreConjugates(job)),
);

export const eig: Method = (schedule, [matrix], results) => {
  const [{ rows, count }] = matrix;
  const work = zeros(schedule, rows, rows);
  copy(schedule, work, matrix);
  whileScaled(schedule, work, results, () => {
    const { vectors: reflectors, taus } = Reflections.temporary(schedule, rows, rows);
    const [scales, spare] = [0, 1].map(() => schedule.temporary(1, rows));
    const given = { ...results, work, reflectors, taus, scales, spare, rows };
    const run = (kernel: typeof reducing, rounds: number, elementNanoseconds: number) =>
      schedule.inOrder(kernel, given, { rounds, nanoseconds: rounds * count * elementNanoseconds });
    run(balancing, 1, 5);
    run(reducing, rows - 1, 1);
    run(sweeping, rows, 20);
    run(substituting, results.basis.rows, 1);
    run(pairing, 1, 1);
  });
};

/** Scales each row against its column, which keeps the eigenvalues and shrinks the norm. */
function balance({ code, rows, work, scales }: Job): void {
  scales.fill(1);
  code.for(0, mostBalancingPasses, 1, () => {
    const changes = code.mutable(code.index(0));
    code.for(0, rows, 1, (i) => {
      const column = work.row(i);
      const [down, across] = [0, 0].map((zero) => code.mutable(float(code, zero)));
      code.for(0, rows, 1, (j) => {
        down.set(down.add(column.get(j).largestPart()));
        across.set(across.add(work.row(j).get(i).largestPart()));
      });
      const factor = powerOfTwoNear(across.div(down).mul(2).sqrt());
      const shrinks = down.mul(factor).add(across.div(factor)).lt(down.add(across).mul(0.95));
      code.if(shrinks.and(down.min(across).gt(0)), () => {
        column.update((element) => element.scale(factor));
        code.for(0, rows, 1, (j) => work.row(j).set(i, work.row(j).get(i).over(factor)));
        scales.set(i, scales.get(i).scale(factor));
        changes.set(1);
      });
    });
    code.if(changes.eq(0), () => code.break());
  });
}

function reduceToHessenberg({ code, rows, work, reflectors, taus, spare }: Job, k: Expr): void {
  const next = k.add(1);
  const [below, v] = [work.row(k).from(next), reflectors.row(next).from(next)];
  v.copy(below);
  const { tau, beta } = makeReflector(v);
  taus.set(next, tau);
  below.fill(0);
  below.set(0, beta);
  code.for(next, rows, 1, (j) => reflect(work.row(j).from(next), v, tau.conj()));
  reflectColumns((j) => work.row(next.add(j)), v, tau, spare);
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
  const { code, rows, work, basis } = job;
  const hasVectors = basis.rows.gt(0);
  // Eigenvalues alone need nothing outside the block.
  const [top, end] = [hasVectors.select(0, low), hasVectors.select(rows, high.add(1))];
  code.for(low, high, 1, (k) => {
    const [next, source] = [k.add(1), k.sub(1).max(low)];
    const lead = entry(job, k, source);
    const rotation = givens(lead.unless(k.eq(low), lead.sub(shift)), entry(job, next, source));
    const adjoint = { cos: rotation.cos.conj(), sin: rotation.sin.conj() };
    code.for(source, end, 1, (j) => {
      const column = work.row(j);
      const [upper, lower] = rotated(adjoint, column.get(k), column.get(next));
      column.set(k, upper);
      column.set(next, lower.unless(j.lt(k), 0));
    });
    const height = k.add(2).min(high).add(1).sub(top);
    work.row(k).span(top, height).rotate(work.row(next).from(top), rotation);
    code.if(hasVectors, () => basis.row(k).rotate(basis.row(next), rotation));
  });
}

/** Overwrites Schur vector `k`, which no earlier eigenvector needs. */
function findEigenvector(job: Job, k: Expr): void {
  const { code, rows, work, basis, values, spare } = job;
  const value = values.get(k);
  const least = value.largestPart().mul(epsilon).max(leastGap);
  const x = spare.first(k.add(1));
  x.copy(work.row(k));
  x.set(k, 1);
  forDown(code, 0, k, (i) => {
    const gap = value.sub(values.get(i));
    x.set(i, x.get(i).div(gap.unless(gap.largestPart().lt(least), real(least))));
    code.if(x.get(i).largestPart().gt(largestEntry), () => x.rescale());
    x.first(i).addMultiple(x.get(i), work.row(i));
  });
  const vector = basis.row(k);
  vector.update((element) => element.scale(x.get(k).re));
  code.for(0, k, 1, (i) => vector.addMultiple(x.get(i), basis.row(i)));
  reflectBack(vector, job.reflectors, job.taus, rows);
  code.for(0, rows, 1, (i) => vector.set(i, vector.get(i).scale(job.scales.get(i).re)));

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
