/**
 * Takes a real tridiagonal or bidiagonal matrix to a diagonal one: eigenvalues ascending, or singular
 * values descending. Each basis starts as the identity, and ends with a vector in each row.
 */

import type { Expr } from "../../../../../compiler/loop/builder.ts";
import type { Block } from "../steps/block.ts";
import { type Job, Kernel } from "../steps/kernel.ts";
import type { Schedule } from "../steps/schedule.ts";
import { type BandBlocks, divideAndConquer } from "./divide/tree.ts";
import { type Form, findValue } from "./sweeps.ts";

/** A basis up to this size is found by sweeps alone. */
const mostSwept = 48;

const [rotationNanoseconds, elementNanoseconds] = [15, 0.1];

const parameters = {
  ...({ d: "vector", e: "vector", summary: "vector" } as const),
  ...({ left: "matrix", right: "matrix" } as const),
};

type BandJob = Job<typeof parameters>;

/** A round of selection sort. */
function placeValue(form: Form, { code, d, left, right }: BandJob, i: Expr): void {
  const [best, bestValue] = [code.mutable(i), code.mutable(d.get(i).re)];
  code.for(i.add(1), d.length, 1, (j) => {
    const value = d.get(j).re;
    const wins = form === "tridiagonal" ? value.lt(bestValue) : value.gt(bestValue);
    best.set(wins.select(j, best));
    bestValue.set(wins.select(value, bestValue));
  });
  d.set(best, d.get(i));
  d.set(i, bestValue);
  for (const basis of form === "tridiagonal" ? [left] : [left, right])
    basis.row(i).mix(basis.row(best), (x, y) => [y, x]);
}

function diagonalization(form: Form) {
  const sweeping = new Kernel(`${form} sweeps`, parameters, (job, round) =>
    findValue(form, job, [job.left, job.right], job.summary, job.d.length.sub(1).sub(round)),
  );
  const sorting = new Kernel(`${form} sort`, parameters, (job, i) => placeValue(form, job, i));
  const dividing = divideAndConquer(form);

  /** A basis that is not wanted has no rows. */
  return (schedule: Schedule, band: BandBlocks, bases: readonly Block[]): void => {
    const [size, [{ rows }]] = [band.d.columns, bases];
    if (rows > mostSwept) {
      dividing(schedule, band, bases);
      return;
    }
    const [left, right = left] = bases.map((basis) => basis.square(0, rows));
    const given = { ...band, left, right };
    const rotations = bases.length * size * size;
    const nanoseconds = rotations * (rotationNanoseconds + rows * elementNanoseconds);
    schedule.inOrder(sweeping, given, { rounds: size, nanoseconds });
    schedule.inOrder(sorting, given, { rounds: size, nanoseconds: size * size });
  };
}

export const diagonalize = {
  tridiagonal: diagonalization("tridiagonal"),
  bidiagonal: diagonalization("bidiagonal"),
};
