/** Cuts a leaf out of the band, and solves it by sweeps. */

import type { Expr } from "../../../../../../compiler/loop/builder.ts";
import { givens, real } from "../../code/element.ts";
import type { Matrix } from "../../code/matrix.ts";
import { forDown } from "../../code/vector.ts";
import type { Job } from "../../steps/kernel.ts";
import { type Band, type Form, findValue } from "../sweeps.ts";
import { nodeAt, nodeParameters, noValue } from "./node.ts";

export const bandParameters = {
  ...nodeParameters,
  ...({ d: "vector", e: "vector", left: "matrix", right: "matrix" } as const),
};

export function solveLeaf(form: Form, job: Job<typeof bandParameters>, index: Expr): void {
  const { code, first, size, values, coupling } = nodeAt(job, index);
  const last = size.sub(1);
  const count = form === "tridiagonal" ? size : last;
  const band = { code, d: values.first(count), e: coupling.first(last) };
  band.d.copy(job.d.from(first));
  band.e.copy(job.e.from(first));
  const sides = form === "tridiagonal" ? [job.left] : [job.left, job.right];
  const bases = sides.map((side) => side.part(first, first, size, size));
  for (const basis of bases)
    code.for(0, size, 1, (i) => {
      basis.row(i).fill(0);
      basis.row(i).set(i, 1);
    });
  if (form === "tridiagonal") {
    // What is cut away has rank one, if it takes this much from the diagonal on each side.
    const lower = (at: Expr, cut: Expr) =>
      values.set(at, values.get(at).re.sub(job.e.get(cut).magnitude()));
    code.if(first.gt(0), () => lower(code.index(0), first.sub(1)));
    lower(last, first.add(last));
  } else {
    clearLastColumn(band, bases[1], last);
    values.set(last, noValue);
  }
  forDown(code, 0, count, (high) => findValue(form, band, bases, job.summary, high));
}

/** Chases its one entry up and out of the matrix. That leaves a square, and the null vector. */
function clearLastColumn({ code, d, e }: Band, right: Matrix, last: Expr): void {
  const bulge = code.mutable(e.get(last.sub(1)).re);
  e.set(last.sub(1), 0);
  forDown(code, 0, last, (i) => {
    const rotation = givens(d.get(i), real(bulge));
    d.set(i, rotation.length);
    right.row(i).rotate(right.row(last), rotation);
    code.if(i.gt(0), () => {
      const above = e.get(i.sub(1));
      bulge.set(above.mul(rotation.sin).neg().re);
      e.set(i.sub(1), above.mul(rotation.cos));
    });
  });
}
