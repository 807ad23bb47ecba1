/**
 * The loop nest of a fused kernel, which decides whether two nodes can legally share one.
 *
 * A kernel walks `count` elements in row-major order. Each view that it reads breaks that walk at
 * some multiples, its cuts: a `[4, 5]` transpose at 5, a dense view nowhere. One nest of loops can
 * serve all the views, with no division, exactly when each cut divides the next.
 */

import type { PrimitiveNode, Reduction } from "../ir/primitives.ts";
import { collapseView, type View } from "../ir/view.ts";

export interface Domain {
  readonly count: number;
  /** Ascending, and strictly between 1 and `count`. */
  readonly cuts: readonly number[];
  readonly reduction: Reduction | null;
}

/** Such a reduction ends with its row, so later nodes of the same kernel can use its result. */
export function foldsWholeRows({ inner, length, block }: Reduction): boolean {
  return inner === 1 && block === length;
}

function cutsOf(view: View): number[] {
  let cut = 1;
  return collapseView(view)
    .shape.toReversed()
    .map((size) => (cut *= size));
}

function checkedDomain(count: number, all: number[], reduction: Reduction | null): Domain | null {
  const [low, high] = reduction ? [reduction.inner, reduction.inner * reduction.length] : [1, 1];
  const cuts = [...new Set([...all, low, high])].filter((cut) => cut > 1 && cut < count);
  cuts.sort((a, b) => a - b);
  const nested = cuts.every((cut, index) => (cuts[index + 1] ?? count) % cut === 0);
  return nested && !cuts.some((cut) => cut > low && cut < high) ? { count, cuts, reduction } : null;
}

/** The domain of a map or reduce node alone. */
export function domainOf({ primitive, operands, count }: PrimitiveNode): Domain {
  const cuts = operands.flatMap(({ view }) => cutsOf(view));
  if (primitive.kind !== "reduce") return checkedDomain(count, cuts, null) as Domain;
  const { length, block } = primitive.reduction;
  const folded = (count / Math.ceil(length / block)) * length;
  return checkedDomain(folded, cuts, primitive.reduction) as Domain;
}

export function domainOfViews(count: number, views: readonly View[]): Domain {
  return checkedDomain(count, views.flatMap(cutsOf), null) as Domain;
}

/** The same work, done once for each row of `length` elements. */
export function perRow(domain: Domain, length: number): Domain | null {
  if (domain.reduction) return null;
  const cuts = domain.cuts.map((cut) => cut * length);
  return checkedDomain(domain.count * length, cuts, { length, inner: 1, block: length });
}

/** A domain that serves both, or null if there is none. */
export function unify(a: Domain, b: Domain): Domain | null {
  if (a.count > b.count) return unify(b, a);
  if (a.count < b.count) {
    const rows = b.reduction && foldsWholeRows(b.reduction) && perRow(a, b.reduction.length);
    return rows && rows.count === b.count ? unify(rows, b) : null;
  }
  const [first, second] = [a.reduction, b.reduction];
  if (first && second && (first.length !== second.length || first.inner !== second.inner))
    return null;
  return checkedDomain(a.count, [...a.cuts, ...b.cuts], first ?? second);
}

/** The extent of each loop, outermost first. */
export function extentsOf({ count, cuts }: Domain): number[] {
  const bounds = [1, ...cuts, count];
  return bounds
    .slice(1)
    .map((bound, index) => bound / bounds[index])
    .reverse();
}
