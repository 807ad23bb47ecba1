/**
 * Running totals. A long axis is cut into blocks, whose own totals are scanned first.
 *
 *     thread for each block: totals[block] = fold(fn, given[block][:]);
 *     totals = scan(totals);
 *     thread for each block:
 *       total = totals[block - 1];
 *       for (i in the block) result[i] = total = fn(total, given[i]);
 */

import type { Expr, Pointer } from "../../compiler/loop/builder.ts";
import { scalarCode } from "../../compiler/maths/scalar-functions.ts";
import type { PrimitiveNode, Scanner } from "../../ir/primitives.ts";
import {
  type Arguments,
  type BufferRef,
  type Dispatch,
  type DispatchContext,
  perElement,
  readOnly,
  unravel,
  written,
} from "./dispatch.ts";

const block = 32;

type Blocks = { readonly length: number; readonly extents: readonly number[] };

interface Walk {
  readonly fn: Scanner;
  readonly at: Expr;
  readonly blocks: Arguments<Blocks>;
  readonly given: Pointer;
  /** The total after the block's first element; by default, that element. */
  start?(first: Expr, blockNumber: Expr): Expr;
  visit?(offset: Expr, total: Expr): void;
}

/** Walks block `at`, and gives `visit` each offset with the total so far. */
function walk({ fn, at, blocks, given, start = (first) => first, visit = () => {} }: Walk): Expr {
  const { length, extents } = blocks;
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

interface Scan {
  readonly fn: Scanner;
  readonly shape: readonly number[];
  readonly from: BufferRef;
  readonly to: BufferRef;
}

function scanInto({ fn, shape, from, to }: Scan, context: DispatchContext): Dispatch[] {
  const [outer, length, inner] = shape;
  const blocks = Math.ceil(length / block);
  const [count, sizes] = [outer * blocks * inner, { length, extents: [outer, blocks, inner] }];
  const totals = blocks > 1 ? context.scratch(count, from.dtype) : undefined;
  const work = {
    name: `scan ${fn}`,
    sizes,
    places: { given: readOnly(from), result: written(to), carries: totals },
  };
  const last = perElement(context.target, count, work, (at, own, { given, result, carries }) => {
    const start = (first: Expr, number: Expr) => {
      if (!carries) return first;
      const carry = carries.load(at.sub(own.extents[2]).max(0));
      return number.eq(0).select(first, scalarCode[fn]([carry, first], first.dtype));
    };
    walk({
      fn,
      at,
      blocks: own,
      given,
      start,
      visit: (offset, total) => result.store(offset, total),
    });
  });
  if (!totals) return [last];
  const folding = {
    name: `totals ${fn}`,
    sizes,
    places: { given: readOnly(from), result: written(totals) },
  };
  return [
    perElement(context.target, count, folding, (at, own, { given, result }) =>
      result.store(at, walk({ fn, at, blocks: own, given })),
    ),
    ...scanInto({ fn, shape: sizes.extents, from: totals, to: totals }, context),
    last,
  ];
}

export function scan(node: PrimitiveNode, fn: Scanner, context: DispatchContext): Dispatch[] {
  const [given] = node.operands;
  const [from, to] = [context.read(given), context.write(node)];
  return scanInto({ fn, shape: given.view.shape, from, to }, context);
}
