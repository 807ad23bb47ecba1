/** Implicit QR sweeps on a real tridiagonal or bidiagonal matrix. */

import type { Expr, LoopBuilder } from "../../../../../compiler/loop/builder.ts";
import { magnitude, withSignOf } from "../../../../../compiler/maths/float-format.ts";
import { epsilon, givens, hypot, type Rotation, real, rotated } from "../code/element.ts";
import type { Matrix } from "../code/matrix.ts";
import { float, type Vector } from "../code/vector.ts";
import { type Chain, deflate } from "./deflation.ts";

export type Form = "tridiagonal" | "bidiagonal";

/** The diagonal, and the entries beside it, which end with a zero. */
export interface Band {
  readonly code: LoopBuilder;
  readonly d: Vector;
  readonly e: Vector;
}

/** Rotates rows `i` and `i + 1` of each basis. */
type Rotate = (i: Expr, ...rotations: Rotation[]) => void;

/**
 * Sweeps until `d[high]` is a value, and rotates the rows of the bases to match. A tridiagonal matrix
 * has one basis, and a bidiagonal one has a left and a right.
 */
export function findValue(
  form: Form,
  band: Band,
  bases: readonly Matrix[],
  summary: Vector,
  high: Expr,
): void {
  const { code, d, e } = band;
  const chain: Chain = { diagonal: (at) => d.get(at).magnitude(), coupling: (at) => e.span(at, 1) };
  const rotate: Rotate = (i, ...rotations) => {
    for (const [side, rotation] of rotations.entries())
      bases[side].row(i).rotate(bases[side].row(i.add(1)), rotation);
  };
  if (form === "tridiagonal") {
    deflate(chain, summary, high, (low) => tridiagonalSweep(band, low, high, rotate));
    return;
  }
  deflate(chain, summary, high, (low) =>
    code.if(
      isNearlySingular(band, low, high),
      () => unshiftedSweep(band, low, high, rotate),
      () => shiftedSweep(band, low, high, rotate),
    ),
  );
  // A singular value leaves its sign to one of its vectors.
  code.if(d.get(high).re.lt(0), () => bases[1].row(high).update((x) => x.neg()));
  d.set(high, d.get(high).magnitude());
}

/** Shifts by the eigenvalue of the last 2 x 2 block that is nearer its corner (Wilkinson). */
function tridiagonalSweep({ code, d, e }: Band, low: Expr, high: Expr, rotate: Rotate): void {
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

/** A shift would be lost in rounding then, and a zero on the diagonal would stop the bulge. */
function isNearlySingular({ code, d, e }: Band, low: Expr, high: Expr): Expr {
  const [least, most] = [code.mutable(float(code, Infinity)), code.mutable(float(code, 0))];
  code.for(low, high.add(1), 1, (i) => {
    const size = magnitude(d.get(i).re);
    least.set(least.min(size));
    most.set(most.max(size).max(magnitude(e.get(i).re)));
  });
  return least.le(most.mul(epsilon));
}

/** Shifts by the lesser singular value of the last 2 x 2 block. */
function shiftedSweep({ code, d, e }: Band, low: Expr, high: Expr, rotate: Rotate): void {
  const [above, corner] = [d.get(high.sub(1)).magnitude(), d.get(high).magnitude()];
  const last = e.get(high.sub(1)).re;
  const twiceGreater = hypot([above.add(corner), last]).add(hypot([above.sub(corner), last]));
  const shift = above.mul(corner).mul(2).div(twiceGreater);
  const top = d.get(low).re;
  const lead = code.mutable(top.sub(shift).mul(top.add(shift)).div(top));
  const bulge = code.mutable(e.get(low).re);
  code.for(low, high, 1, (i) => {
    const next = i.add(1);
    const right = givens(real(lead), real(bulge));
    code.if(i.gt(low), () => e.set(i.sub(1), right.length));
    const [diagonal, coupling] = rotated(right, d.get(i), e.get(i));
    const left = givens(diagonal, d.get(next).mul(right.sin));
    const [nextLead, nextDiagonal] = rotated(left, coupling, d.get(next).mul(right.cos));
    d.set(i, left.length);
    d.set(next, nextDiagonal);
    lead.set(nextLead.re);
    bulge.set(e.get(next).mul(left.sin).re);
    e.set(next, e.get(next).mul(left.cos));
    rotate(i, left, right);
  });
  e.set(high.sub(1), lead);
}

/** Demmel and Kahan's form, which subtracts nothing. */
function unshiftedSweep({ code, d, e }: Band, low: Expr, high: Expr, rotate: Rotate): void {
  const [rightCos, leftCos, leftSin] = [1, 1, 0].map((value) => code.mutable(float(code, value)));
  code.for(low, high, 1, (i) => {
    const right = givens(d.get(i).scale(rightCos), e.get(i));
    code.if(i.gt(low), () => e.set(i.sub(1), leftSin.mul(right.length)));
    const left = givens(real(leftCos.mul(right.length)), d.get(i.add(1)).mul(right.sin));
    d.set(i, left.length);
    rightCos.set(right.cos.re);
    leftCos.set(left.cos.re);
    leftSin.set(left.sin.re);
    rotate(i, left, right);
  });
  const corner = d.get(high).scale(rightCos);
  d.set(high, corner.scale(leftCos));
  e.set(high.sub(1), corner.scale(leftSin));
}
