/** Hermitian eigenvalues: reduction to a real tridiagonal matrix, then implicit QR sweeps. */

import type { Expr } from "../../../../compiler/loop/builder.ts";
import { withSignOf } from "../../../../compiler/maths/float-format.ts";
import { givens, hypot, real } from "./element.ts";
import { makeReflector, reflectBack } from "./householder.ts";
import { deflate, realChain, sortValues, whileScaled } from "./iteration.ts";
import { eachRow, eachVector, independent, type Job, type Stage } from "./stage.ts";

export const eigh: Stage[] = [
  // Only one triangle counts, and only the real part of the diagonal.
  eachRow(({ rows, work }, j) => {
    const column = work.row(j, rows);
    column.first(j).fill(0);
    column.set(j, column.get(j).re);
  }),
  ...whileScaled(
    eachRow(tridiagonalize),
    deflate({ ...realChain, sweep }),
    sortValues("ascending", ({ basis, rows }, i) => basis.re.row(i, rows)),
    independent(
      eachVector(({ rows, work, basis, taus }, i) =>
        reflectBack(basis.row(i, rows), work, taus, rows.sub(1), 1),
      ),
    ),
  ),
];

function tridiagonalize(
  { code, rows, work, values, offDiagonal, taus, spare }: Job,
  k: Expr,
): void {
  const next = k.add(1);
  values.set(k, work.row(k, rows).get(k).re);
  code.if(next.lt(rows), () => {
    const v = work.row(k, rows).from(next);
    const { tau, beta } = makeReflector(v);
    taus.set(k, tau);
    offDiagonal.set(k, beta);
    const fromDiagonal = (j: Expr) => work.row(next.add(j), rows).from(next.add(j));
    const w = spare.first(v.length);
    w.fill(0);
    code.for(0, v.length, 1, (j) => {
      w.from(j.add(1)).addMultiple(v.get(j), fromDiagonal(j).from(1));
      w.set(j, w.get(j).add(fromDiagonal(j).dot(v.from(j))));
    });
    w.update((element) => element.mul(tau));
    w.addMultiple(w.dot(v).mul(tau).scale(-0.5), v);
    code.for(0, v.length, 1, (j) => {
      fromDiagonal(j).addMultiple(w.get(j).conj().neg(), v.from(j));
      fromDiagonal(j).addMultiple(v.get(j).conj().neg(), w.from(j));
    });
  });
}

/** Shifts by the eigenvalue of the last 2 x 2 block that is nearer its corner (Wilkinson). */
function sweep({ code, rows, vectors, basis, values, offDiagonal }: Job, low: Expr, high: Expr) {
  const [d, e] = [values.re, offDiagonal.re];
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
    code.if(vectors.gt(0), () => basis.re.row(k, rows).rotate(basis.re.row(next, rows), rotation));
  });
}
