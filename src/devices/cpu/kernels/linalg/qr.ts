/** The QR factorisation, by blocks of Householder reflections. Rows here are the matrix's columns. */

import { clear, copy, setIdentity } from "./blas/copy.ts";
import { Reflections } from "./blas/reflections.ts";
import { leafSize } from "./blas/substitution.ts";
import { makeReflector, reflect } from "./code/householder.ts";
import { Block } from "./steps/block.ts";
import { Kernel } from "./steps/kernel.ts";
import type { Method } from "./steps/method.ts";
import type { Schedule } from "./steps/schedule.ts";

export const qr: Method = (schedule, [matrix], { work, reflections }) => {
  copy(schedule, work, matrix);
  triangularize(schedule, work, new Reflections(schedule, clear(schedule, reflections)));
};

export const reflectedBasis: Method = (schedule, [planes], { basis }) => {
  const stored = new Block(
    planes.flatMap((plane) => plane.planes),
    planes[0].geometry,
  );
  new Reflections(schedule, stored).apply(setIdentity(schedule, basis), { isIdentity: true });
};

/** Leaves R in `work`, and Q in `q`, which starts as the identity. */
export function triangularize(schedule: Schedule, work: Block, q: Reflections): void {
  const { vectors, taus, count, blockSize } = q;
  for (let block = 0; block < count; block += blockSize) {
    const blockEnd = Math.min(block + blockSize, count);
    for (let first = block; first < blockEnd; first += leafSize) {
      // A small wide matrix is one panel.
      const end = work.rows <= leafSize ? work.rows : Math.min(first + leafSize, blockEnd);
      const rounds = end - first;
      const nanoseconds = rounds * (rounds + 8) * (10 + (work.columns - first) / 10);
      schedule.inOrder(
        reduceColumn,
        { work, vectors, taus, first },
        { rounds, nanoseconds },
        first,
      );
      if (end === work.rows) return;
      q.applyBlock(work.rowRange(end, blockEnd), first, end, "adjoint");
    }
    q.applyBlock(work.rowRange(blockEnd), block, blockEnd, "adjoint");
  }
}

/** Applies its panel's earlier reflections to column `j`, and then finds the column's own. */
const reduceColumn = new Kernel(
  "qrColumn",
  { work: "matrix", vectors: "matrix", taus: "vector", first: "integer" },
  ({ code, lanes, work, vectors, taus, first }, j) => {
    const column = work.row(j);
    code.for(first, j.min(vectors.rows), 1, (k) => {
      const aligned = k.and(-lanes);
      reflect(column.from(aligned), vectors.row(k).from(aligned), taus.get(k).conj());
    });
    code.if(j.lt(vectors.rows), () => {
      const v = vectors.row(j).from(j);
      v.copy(column.from(j));
      const { tau, beta } = makeReflector(v);
      taus.set(j, tau);
      column.from(j).fill(0);
      column.set(j, beta);
    });
  },
);
