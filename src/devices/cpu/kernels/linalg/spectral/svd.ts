/**
 * The singular value decomposition, after Golub and Kahan: reduction to a real bidiagonal matrix,
 * and then to a diagonal one. That step meets only square real matrices, however tall the input is.
 */

import { copy, zeros } from "../blas/copy.ts";
import { Reflections } from "../blas/reflections.ts";
import { leafSize } from "../blas/substitution.ts";
import { triangularize } from "../qr.ts";
import type { Block } from "../steps/block.ts";
import type { Method, Results } from "../steps/method.ts";
import type { Schedule } from "../steps/schedule.ts";
import { bidiagonalize } from "./bidiagonal.ts";
import { diagonalize } from "./diagonalization.ts";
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
    const q = Reflections.temporary(schedule, rows, columns);
    triangularize(schedule, work, q);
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
  const [u, v] = [work.columns, work.rows].map((length) =>
    Reflections.temporary(schedule, work.rows, length),
  );
  const band = { d: values.real, e: zeros(schedule, 1, work.rows, 1) };
  bidiagonalize(schedule, work, {
    ...band,
    ...{ leftVectors: u.vectors, leftTaus: u.taus, rightVectors: v.vectors, rightTaus: v.taus },
  });
  const bases = [basis, cobasis].map((side) => side.real.square(0, cobasis.rows));
  diagonalize.bidiagonal(schedule, { ...band, summary: summary.real }, bases);
  u.apply(basis);
  v.apply(cobasis);
}
