/**
 * The roots of the secular equation `1 + sum(weight^2 / (pole - x)) = 0`, one after each pole. They
 * are found by Li's middle way, which lumps the poles on each side into the nearest one.
 */

import type { Expr } from "../../../../../../compiler/loop/builder.ts";
import { magnitude } from "../../../../../../compiler/maths/float-format.ts";
import { summary as entries } from "../../../../../../ir/factorization.ts";
import { epsilon } from "../../code/element.ts";
import type { Vector } from "../../code/vector.ts";
import type { Form } from "../sweeps.ts";
import { nearlyZero } from "./equation.ts";
import { gapBetween, header, integerAt, type Node } from "./node.ts";

/** Four or five are usual. */
const mostIterations = 500;

/** The sum over some of the poles, and its derivative. */
interface Side {
  readonly sum: Expr;
  readonly slope: Expr;
}

function sideOf(form: Form, poles: Vector, weights: Vector, origin: Expr, x: Expr): Side {
  const [sum, slope] = poles.sums(2, (at, lanes) => {
    const weight = weights.get(at, lanes).re;
    const ratio = weight.div(gapBetween(form, poles.get(at, lanes).re, origin).sub(x));
    return [ratio.mul(weight), ratio.mul(ratio)];
  });
  return { sum, slope };
}

/** The root between the poles of `c + s / (below - x) + t / (above - x)`, fitted at `x`. One pole is 0. */
function improved(x: Expr, value: Expr, sides: readonly Side[], [below, above]: readonly Expr[]) {
  const distances = [below.sub(x), above.sub(x)];
  const terms = sides.map(({ slope }, side) => slope.mul(distances[side]));
  const [s, t] = terms.map((term, side) => term.mul(distances[side]));
  const c = value.sub(terms[0]).sub(terms[1]);
  const [a, b] = [c.mul(below.add(above)).add(s).add(t), s.mul(above).add(t.mul(below))];
  const skew = c.mul(above.sub(below)).sub(s).add(t);
  const root = skew.mul(skew).add(s.mul(t).mul(4)).sqrt();
  return a.le(0).select(a.sub(root).div(c.mul(2)), b.mul(2).div(a.add(root)));
}

export function findRoot(form: Form, node: Node, slot: Expr, summary: Vector): void {
  const { code, weights } = node;
  const poles = node.poles.first(integerAt(node.header, header.equationSize));
  const [next, origin] = [slot.add(1), code.mutable(poles.get(slot).re)];
  const isLast = next.eq(poles.length);
  const [below, above] = [0, 0].map((zero) => code.mutable(origin.like(zero)));
  code.if(
    isLast,
    // The last root is within the sum of the squares, so a pole of no weight can stand beyond that.
    () => above.set(weights.first(next).dot(weights).re.mul(2)),
    () => above.set(gapBetween(form, poles.get(next).re, origin)),
  );
  const [x, low, high] = [above.mul(0.5), below, above].map((start) => code.mutable(start));
  code.for(0, mostIterations + 1, 1, (iteration) => {
    const sides = [
      sideOf(form, poles.first(next), weights, origin, x),
      sideOf(form, poles.from(next), weights.from(next), origin, x),
    ];
    const value = sides[0].sum.add(sides[1].sum).add(1);
    code.if(iteration.eq(0).and(value.lt(0)).and(isLast.not()), () => {
      origin.set(poles.get(next).re);
      for (const place of [x, low, high, below, above]) place.set(place.sub(above));
    });
    low.set(value.lt(0).select(x, low));
    high.set(value.lt(0).select(high, x));
    const noise = sides[1].sum.sub(sides[0].sum).add(1).mul(epsilon);
    const isPinned = high.sub(low).le(magnitude(x).mul(2 * epsilon));
    code.if(magnitude(value).le(noise.mul(2)).or(isPinned), () => code.break());
    code.if(iteration.eq(mostIterations), () => summary.set(entries.failed, 1));
    const better = improved(x, value, sides, [below, above]);
    code.if(better.eq(x), () => code.break());
    x.set(better.gt(low).and(better.lt(high)).select(better, low.add(high).mul(0.5)));
  });
  node.origins.set(slot, origin);
  node.offsets.set(slot, x);
  const scaled = form === "tridiagonal" ? origin.add(x) : singularValue(origin, x);
  node.newValues.set(slot, node.header.get(header.unit).scale(scaled));
}

/** What stood in for a zero gives a zero. */
function singularValue(origin: Expr, offset: Expr): Expr {
  const value = origin.mul(origin).add(offset).sqrt();
  return value.le(2 * nearlyZero).select(0, value);
}
