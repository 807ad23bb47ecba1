/** Running totals. A long axis is cut into blocks, whose own totals are scanned first. */

import type { Expr, Pointer } from "../../compiler/loop/builder.ts";
import { scalarCode } from "../../compiler/maths/scalar-functions.ts";
import type { PrimitiveNode, Scanner } from "../../ir/primitives.ts";
import {
  type Arguments,
  type Dispatch,
  type DispatchContext,
  type Place,
  perElement,
  readOnly,
  unravel,
  written,
} from "./dispatch.ts";

const block = 32;

type Blocks = { readonly length: number; readonly extents: readonly number[] };

/** Walks block `at` from `start`, and gives `visit` each offset with the total so far. */
function walk(
  fn: Scanner,
  at: Expr,
  { length, extents }: Arguments<Blocks>,
  given: Pointer,
  start: (first: Expr, blockNumber: Expr) => Expr,
  visit: (offset: Expr, total: Expr) => void,
): Expr {
  const [slab, number, column] = unravel(at, extents);
  const offsetOf = (step: Expr) => slab.mul(length).add(step).mul(extents[2]).add(column);
  const first = number.mul(block);
  const total = at.code.mutable(start(given.load(offsetOf(first)), number));
  visit(offsetOf(first), total);
  at.code.for(first.add(1), first.add(block).min(length), 1, (step) => {
    total.set(scalarCode[fn]([total, given.load(offsetOf(step))], total.dtype));
    visit(offsetOf(step), total);
  });
  return total;
}

function scanInto(
  fn: Scanner,
  [outer, length, inner]: readonly number[],
  from: Place,
  to: Place,
  context: DispatchContext,
): Dispatch[] {
  const blocks = Math.ceil(length / block);
  const [count, sizes] = [outer * blocks * inner, { length, extents: [outer, blocks, inner] }];
  const totals = blocks > 1 ? [context.scratch(count, from.dtype)] : [];
  const work = { name: `scan ${fn}`, sizes, places: [readOnly(from), written(to), ...totals] };
  const last = perElement(context.target, count, work, (at, own, [given, result, carries]) => {
    const start = (first: Expr, number: Expr) => {
      if (!carries) return first;
      const carry = carries.load(at.sub(own.extents[2]).max(0));
      return number.eq(0).select(first, scalarCode[fn]([carry, first], first.dtype));
    };
    walk(fn, at, own, given, start, (offset, total) => result.store(offset, total));
  });
  if (blocks === 1) return [last];
  const folding = { name: `totals ${fn}`, sizes, places: [readOnly(from), written(totals[0])] };
  return [
    perElement(context.target, count, folding, (at, own, [given, result]) =>
      result.store(
        at,
        walk(
          fn,
          at,
          own,
          given,
          (first) => first,
          () => {},
        ),
      ),
    ),
    ...scanInto(fn, sizes.extents, totals[0], totals[0], context),
    last,
  ];
}

export function scan(node: PrimitiveNode, fn: Scanner, context: DispatchContext): Dispatch[] {
  const [given] = node.operands;
  return scanInto(fn, given.view.shape, context.read(given), context.write(node), context);
}
