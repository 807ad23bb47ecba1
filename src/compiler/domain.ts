/**
 * The loop nest of a fused kernel, which decides whether two nodes can legally share one.
 *
 * A kernel walks `count` elements in row-major order. Each view that it reads breaks that walk at
 * some multiples, its cuts: a `[4, 5]` transpose at 5, a dense view nowhere. One nest of loops can
 * serve all the views, with no division, exactly when each cut divides the next.
 */

import type { PrimitiveNode, Reduction } from "../ir/primitives.ts";
import { ceilDivide, exactQuotient, times } from "../ir/sizes/arithmetic.ts";
import { type Dim, hintOf } from "../ir/sizes/expression.ts";
import { collapseView, type View } from "../ir/view.ts";

export interface Domain {
  readonly count: Dim;
  /** Ascending, and strictly between 1 and `count`. */
  readonly cuts: readonly Dim[];
  readonly reduction: Reduction<Dim> | null;
}

/** Such a reduction ends with its row, so later nodes of the same kernel can use its result. */
export function foldsWholeRows({ inner, length, block }: Reduction<Dim>): boolean {
  return inner === 1 && block === length;
}

function cutsOf(view: View<Dim>): Dim[] {
  let cut: Dim = 1;
  return collapseView(view)
    .shape.toReversed()
    .map((size) => (cut = times(cut, size)));
}

function checkedDomain(count: Dim, all: Dim[], reduction: Domain["reduction"]): Domain | null {
  const [low, high] = reduction
    ? [reduction.inner, times(reduction.inner, reduction.length)]
    : [1, 1];
  const cuts = [...new Set([...all, low, high])].filter((cut) => cut !== 1 && cut !== count);
  // If each divides the next, they are in this order whatever the sizes are.
  cuts.sort((a, b) => hintOf(a) - hintOf(b));
  const bounds = [1, ...cuts, count];
  const nested = cuts.every((cut, at) => exactQuotient(bounds[at + 2], cut) !== null);
  const isReducedWhole = !reduction || bounds.indexOf(high) === bounds.indexOf(low) + 1;
  return nested && isReducedWhole ? { count, cuts, reduction } : null;
}

/** The domain of a map or reduce node alone. */
export function domainOf({ primitive, operands, count }: PrimitiveNode<Dim>): Domain {
  const cuts = operands.flatMap(({ view }) => cutsOf(view));
  if (primitive.kind !== "reduce") return checkedDomain(count, cuts, null) as Domain;
  const { length, block } = primitive.reduction;
  const folded = times(exactQuotient(count, ceilDivide(length, block)) as Dim, length);
  return checkedDomain(folded, cuts, primitive.reduction) as Domain;
}

export function domainOfViews(count: Dim, views: readonly View<Dim>[]): Domain {
  return checkedDomain(count, views.flatMap(cutsOf), null) as Domain;
}

/** The same work, done once for each row of `length` elements. */
export function perRow(domain: Domain, length: Dim): Domain | null {
  if (domain.reduction) return null;
  const cuts = domain.cuts.map((cut) => times(cut, length));
  return checkedDomain(times(domain.count, length), cuts, { length, inner: 1, block: length });
}

/** A domain that serves both, or null if there is none. */
export function unify(a: Domain, b: Domain): Domain | null {
  if (hintOf(a.count) > hintOf(b.count)) return unify(b, a);
  if (a.count !== b.count) {
    const rows = b.reduction && foldsWholeRows(b.reduction) && perRow(a, b.reduction.length);
    return rows && rows.count === b.count ? unify(rows, b) : null;
  }
  const [first, second] = [a.reduction, b.reduction];
  if (first && second && (first.length !== second.length || first.inner !== second.inner))
    return null;
  return checkedDomain(a.count, [...a.cuts, ...b.cuts], first ?? second);
}

/** The extent of each loop, outermost first. */
export function extentsOf({ count, cuts }: Domain): Dim[] {
  const bounds = [1, ...cuts, count];
  return bounds
    .slice(1)
    .map((bound, index) => exactQuotient(bound, bounds[index]) as Dim)
    .reverse();
}

/** Which of those loops a reduction folds. */
export function reducedLoop({ count, cuts }: Domain, { inner }: Reduction<Dim>): number {
  return [count, ...cuts.toReversed(), 1].indexOf(inner) - 1;
}
