/** Hermitian eigenvalues: reduction to a real tridiagonal matrix, and then to a diagonal one. */

import { copy, zeros } from "../blas/copy.ts";
import { Reflections } from "../blas/reflections.ts";
import { Kernel } from "../steps/kernel.ts";
import type { Method } from "../steps/method.ts";
import { diagonalize } from "./diagonalization.ts";
import { paddedZeros } from "./reduction.ts";
import { whileScaled } from "./scaling.ts";
import { tridiagonalize } from "./tridiagonal.ts";

export const eigh: Method = (schedule, [matrix], results) => {
  const { values, basis, summary } = results;
  const size = values.columns;
  const work = paddedZeros(schedule, size, size);
  copy(schedule, work, matrix);
  schedule.inParallel(keepTriangle, { work }, { rounds: size, nanoseconds: work.count / 8 });
  whileScaled(schedule, work, results, () => {
    const q = Reflections.temporary(schedule, size, size);
    const band = { d: values.real, e: zeros(schedule, 1, size, 1) };
    tridiagonalize(schedule, work, { ...band, vectors: q.vectors, taus: q.taus });
    diagonalize.tridiagonal(schedule, { ...band, summary: summary.real }, [basis.real]);
    q.apply(basis);
  });
};

/** Only one triangle counts, and only the real part of the diagonal. */
const keepTriangle = new Kernel("keepTriangle", { work: "matrix" }, ({ work }, j) => {
  const column = work.row(j);
  column.first(j).fill(0);
  column.set(j, column.get(j).re);
});
