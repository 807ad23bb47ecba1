/** Hermitian eigenvalues: reduction to a real tridiagonal matrix, then implicit QR sweeps. */

import type { Expr } from "../../../../../compiler/loop/builder.ts";
import { withSignOf } from "../../../../../compiler/maths/float-format.ts";
import { copy, zeros } from "../blas/copy.ts";
import { Reflections } from "../blas/reflections.ts";
import { givens, hypot, real } from "../code/element.ts";
import { Kernel } from "../steps/kernel.ts";
import type { Method } from "../steps/method.ts";
import { type Band, diagonalization, type Rotate } from "./diagonalization.ts";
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
    const q = new Reflections(schedule, size, size);
    const band = { d: values.real, e: zeros(schedule, 1, size, 1) };
    tridiagonalize(schedule, work, { ...band, vectors: q.vectors, taus: q.taus });
    const left = basis.real.columnRange(0, basis.rows);
    diagonalize(schedule, { ...band, summary: summary.real, left, right: left });
    q.apply(basis);
  });
};

/** Only one triangle counts, and only the real part of the diagonal. */
const keepTriangle = new Kernel("keepTriangle", { work: "matrix" }, ({ work }, j) => {
  const column = work.row(j);
  column.first(j).fill(0);
  column.set(j, column.get(j).re);
});

const diagonalize = diagonalization({ name: "eigh", sweep, sides: ["left"], order: "ascending" });

/** Shifts by the eigenvalue of the last 2 x 2 block that is nearer its corner (Wilkinson). */
function sweep({ code, d, e }: Band, low: Expr, high: Expr, rotate: Rotate): void {
  const [corner, last] = [d.get(high).re, e.get(high.sub(1)).re];
  const half = d.get(high.sub(1)).re.sub(corner).mul(0.5);
  const shift = corner.sub(last.mul(last).div(half.add(withSignOf(hypot([half, last]), half))));
  const [lead, bulge] = [code.mutable(d.get(low).re.sub(shift)), code.mutable(e.get(low).re)];
  code.for(low, high, 1, (k) => {
    const next = k.add(1);
    const rotation = givens(real(lead), real(bulge));
    const [cos, sin] = [rotation.cos.re, rotation.sin.re];
    code.if(k.gt(low), () => e.set(k.sub(1), rotation.length));
    const [upper, coupling, lower] = [d.get(k).re, e.get(k).re, d.get(next).re];
    const moved = lower.sub(upper).mul(sin).add(coupling.mul(cos).mul(2));
    d.set(k, upper.add(moved.mul(sin)));
    d.set(next, lower.sub(moved.mul(sin)));
    lead.set(moved.mul(cos).sub(coupling));
    bulge.set(e.get(next).re.mul(sin));
    e.set(k, lead);
    e.set(next, e.get(next).scale(cos));
    rotate(k, rotation);
  });
}
