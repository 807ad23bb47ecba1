/** Householder reflections, `I - tau v v^H`, one at a time. Signs follow LAPACK. */

import type { Expr } from "../../../../../compiler/loop/builder.ts";
import { withSignOf } from "../../../../../compiler/maths/float-format.ts";
import { type Element, real } from "./element.ts";
import type { Matrix } from "./matrix.ts";
import { forDown, type Vector } from "./vector.ts";

interface Reflector {
  readonly tau: Element;
  readonly beta: Expr;
  /** What the elements after the first were multiplied by. It overflows if they were subnormal. */
  readonly factor: Element;
}

/** Overwrites `x` with the `v` whose reflection's adjoint takes `x` to `(beta, 0, ...)`. */
export function makeReflector(x: Vector): Reflector {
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
  const tau = gap.neg().over(beta).unless(isDone, 0);
  return { tau, beta: beta.mul(unit), factor: reciprocal.over(unit) };
}

export function reflect(x: Vector, v: Vector, tau: Element): void {
  x.addMultiple(v.dot(x).mul(tau).neg(), v);
}

/** Multiplies `x` by the product of the first `count` reflections. Number `k` starts at `[k, k]`. */
export function reflectBack(x: Vector, vectors: Matrix, taus: Vector, count: Expr): void {
  forDown(x.code, 0, count, (k) => reflect(x.from(k), vectors.row(k).from(k), taus.get(k)));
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
