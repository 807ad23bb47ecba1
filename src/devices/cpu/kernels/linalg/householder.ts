/** Householder reflections, `I - tau v v^H`, and the QR factorisation. Signs follow LAPACK. */

import type { Expr } from "../../../../compiler/loop/builder.ts";
import { withSignOf } from "../../../../compiler/maths/float-format.ts";
import { type Element, real } from "./element.ts";
import { eachRow, eachVector, independent, once, type Stage } from "./stage.ts";
import { forDown, type Vector } from "./vector.ts";

/** Overwrites `x` with the `v` whose reflection's adjoint takes `x` to `(beta, 0, ...)`. */
export function makeReflector(x: Vector): { tau: Element; beta: Expr } {
  const unit = x.rescale();
  const [head, tail] = [x.get(0), x.from(1)];
  const tailSquares = tail.dot(tail).re;
  const isDone = head.im ? tailSquares.eq(0).and(head.im.eq(0)) : tailSquares.eq(0);
  const length = head.squaredMagnitude().add(tailSquares).sqrt();
  const beta = isDone.select(head.re, withSignOf(length, head.re).neg());
  const gap = head.sub(real(beta));
  const reciprocal = real(beta.like(1)).div(gap).unless(isDone, 0);
  tail.update((element) => element.mul(reciprocal));
  x.set(0, 1);
  return { tau: gap.neg().over(beta).unless(isDone, 0), beta: beta.mul(unit) };
}

export function reflect(x: Vector, v: Vector, tau: Element): void {
  x.addMultiple(v.dot(x).mul(tau).neg(), v);
}

/** Multiplies `x` by the product of `count` reflections. Number `k` starts at `[k, k + shift]`. */
export function reflectBack(x: Vector, stored: Vector, taus: Vector, count: Expr, shift = 0): void {
  forDown(x.code, 0, count, (k) => {
    const start = k.add(shift);
    reflect(x.from(start), stored.row(k, x.length).from(start), taus.get(k));
  });
}

/** Reflects from the right, the matrix whose columns are `column(0)` and on. */
export function reflectColumns(
  column: (index: Expr) => Vector,
  v: Vector,
  tau: Element,
  spare: Vector,
): void {
  spare.fill(0);
  v.code.for(0, v.length, 1, (j) => spare.addMultiple(v.get(j), column(j)));
  v.code.for(0, v.length, 1, (j) => column(j).addMultiple(v.get(j).conj().mul(tau).neg(), spare));
}

export const qr: Stage[] = [
  eachRow(({ code, columns, work, values, taus }, j) => {
    const column = work.row(j, columns);
    code.for(0, j.min(columns), 1, (k) => {
      reflect(column.from(k), work.row(k, columns).from(k), taus.get(k).conj());
    });
    code.if(j.lt(columns), () => {
      const { tau, beta } = makeReflector(column.from(j));
      taus.set(j, tau);
      values.set(j, beta);
    });
  }),
  independent(
    eachVector(({ rows, columns, work, basis, taus }, j) => {
      basis.row(j, columns).set(j, 1);
      reflectBack(basis.row(j, columns), work, taus, j.add(1).min(rows));
    }),
  ),
  once(({ code, rows, columns, work, values }) => {
    code.for(0, rows.min(columns), 1, (k) => {
      work.row(k, columns).from(k).fill(0);
      work.row(k, columns).set(k, values.get(k));
    });
  }),
];
