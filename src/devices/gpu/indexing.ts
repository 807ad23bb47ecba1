/** The routines that work with indices. Only `checkIndex` sees indices that may be out of range. */

import type { Expr } from "../../compiler/loop/builder.ts";
import { compensatedAdd } from "../../compiler/maths/summation.ts";
import { isFloat } from "../../core/dtype.ts";
import type { PrimitiveNode } from "../../ir/primitives.ts";
import {
  asIndex,
  type Dispatch,
  type DispatchContext,
  perElement,
  perTile,
  unravel,
} from "./dispatch.ts";
import { sortInto } from "./sorting.ts";

/** `thread i: result[i] = i;` */
export function iota(node: PrimitiveNode, context: DispatchContext): Dispatch {
  const work = { name: "iota", sizes: {}, places: { result: context.write(node) } };
  return perElement(context.target, node.count, work, (at, _, { result }) => result.store(at, at));
}

/** A bound need not be the size of anything in memory, so it comes in digits that fit any argument. */
const digitBits = 24;
const digitsOf = (bound: number): number[] =>
  [2, 1, 0].map((place) => Math.floor(bound / 2 ** (place * digitBits)) % 2 ** digitBits);

function wrapped(given: Expr, digits: readonly Expr[], wrap: Expr): { index: Expr; inRange: Expr } {
  const size = digits.map((x) => x.to("int64")).reduce((high, low) => high.shl(digitBits).or(low));
  const index = given.lt(0).and(wrap.eq(1)).select(given.add(size), given);
  return { index, inRange: index.ge(0).and(index.lt(size)) };
}

/**
 * A second dispatch finds the first bad index, if there is one, so that the error never varies.
 *
 *     thread i: result[i] = in_range(wrapped(indices[i])) ? wrapped(indices[i]) : 0, and flag `record`;
 *     one workgroup: if (record.failed) record.index = indices[least bad i];
 */
export function checkIndex(
  node: PrimitiveNode,
  size: number,
  wrap: boolean,
  context: DispatchContext,
): Dispatch[] {
  const { target } = context;
  const sizes = { count: node.count, size: digitsOf(size), wrap: Number(wrap) };
  const places = { indices: context.read(node.operands[0]), record: context.checkRecord(node) };
  const checking = {
    name: "checkIndex",
    sizes,
    places: { ...places, result: context.write(node) },
  };
  const blaming = { name: "firstBadIndex", sizes, places };
  return [
    perElement(target, node.count, checking, (at, { size, wrap }, { indices, record, result }) => {
      const { index, inRange } = wrapped(indices.load(at), size, wrap);
      result.store(at, inRange.select(index, 0));
      at.code.if(inRange.not(), () => record.store(0, at.like(1)));
    }),
    perTile(target, 1, blaming, ({ code }, { count, size, wrap }, { indices, record }) => {
      const [thread, failed] = [code.position("thread"), record.load(0).ne(0)];
      const [firsts, first] = [code.shared(target.threads, count.dtype), code.mutable(count)];
      code.for(thread, failed.select(count, 0), target.threads, (at) => {
        const { inRange } = wrapped(indices.load(at), size, wrap);
        first.set(inRange.select(first, first.min(at)));
      });
      firsts.store(thread, first);
      code.barrier();
      code.if(failed.and(thread.eq(0)), () => {
        code.for(1, target.threads, 1, (other) => first.set(first.min(firsts.load(other))));
        record.store(1, indices.load(first));
      });
    }),
  ];
}

/** `thread (o, i, c): list[o][i][c] = table[o][indices[i]][c];` */
export function gather(node: PrimitiveNode, context: DispatchContext): Dispatch {
  const [[outer, size, inner], [count]] = node.operands.map(({ view }) => view.shape);
  const work = {
    name: "gather",
    sizes: { size, extents: [outer, count, inner] },
    places: {
      table: context.read(node.operands[0]),
      indices: context.read(node.operands[1]),
      list: context.write(node),
    },
  };
  return perElement(context.target, node.count, work, (at, sizes, { table, indices, list }) => {
    const [slab, entry, column] = unravel(at, sizes.extents);
    const row = slab.mul(sizes.size).add(asIndex(indices.load(entry)));
    list.store(at, table.load(row.mul(sizes.extents[2]).add(column)));
  });
}

/** Fills a scatter's result with zeros or its base, unless it is that base. */
function startScatter(node: PrimitiveNode, context: DispatchContext): Dispatch[] {
  const result = context.write(node);
  const bases = node.operands.slice(2).map((base) => context.read(base));
  const isResult = ({ space, index, offset }: typeof result) =>
    space === result.space && index === result.index && offset === result.offset;
  if (bases.some(isResult)) return [];
  const work = { name: "fill", sizes: {}, places: { table: result, base: bases.at(0) } };
  return [
    perElement(context.target, node.count, work, (at, _, { table, base }) =>
      table.store(at, base?.load(at) ?? at.code.literal(0, { dtype: table.dtype, lanes: 1 })),
    ),
  ];
}

/**
 * The indices are sorted, and one thread takes all the entries of a row, in order. Atomic additions
 * would be quicker, but their sums would change from run to run.
 *
 *     thread (o, e, c):
 *       row = entries[e].key;
 *       if (e is the row's first) table[o][row][c] = sum of list[o][position][c] over its entries;
 *       // To set, the row's last entry stores its own value.
 */
export function scatter(node: PrimitiveNode, size: number, context: DispatchContext): Dispatch[] {
  const [updates, indices] = node.operands;
  const [outer, count, inner] = updates.view.shape;
  const adds = node.primitive.kind === "scatterAdd";
  const sorted = context.scratch(2 * count, "int64");
  const work = {
    name: node.primitive.kind,
    sizes: { size, extents: [outer, count, inner] },
    places: { list: context.read(updates), entries: sorted, table: context.write(node) },
  };
  const move = perElement(context.target, outer * count * inner, work, (at, sizes, pointers) => {
    const { code } = at;
    const { list, entries, table } = pointers;
    const [, length, width] = sizes.extents;
    const [slab, entry, column] = unravel(at, sizes.extents);
    const rowOf = (other: Expr) => asIndex(entries.load(other.mul(2)));
    const updateOf = (other: Expr) => {
      const position = asIndex(entries.load(other.mul(2).add(1)));
      return list.load(slab.mul(length).add(position).mul(width).add(column));
    };
    const row = rowOf(entry);
    const place = slab.mul(sizes.size).add(row).mul(width).add(column);
    // The first of a row's entries adds them all. Of those that set it, the last wins.
    const neighbour = entry
      .add(adds ? -1 : 1)
      .max(0)
      .min(length.sub(1));
    code.if(neighbour.eq(entry).or(rowOf(neighbour).ne(row)), () => {
      if (!adds) return table.store(place, updateOf(entry));
      const zero = code.literal(0, { dtype: table.dtype, lanes: 1 });
      const [sum, lost] = [code.mutable(zero), code.mutable(zero)];
      code.for(entry, length, 1, (other) => {
        code.if(rowOf(other).ne(row), () => code.break());
        if (!isFloat(sum.dtype)) return sum.set(sum.add(updateOf(other)));
        const [total, rest] = compensatedAdd(sum, lost, updateOf(other));
        sum.set(total);
        lost.set(rest);
      });
      table.store(place, sum);
    });
  });
  return [
    ...startScatter(node, context),
    ...sortInto(
      { rows: { count, length: count }, run: count, from: context.read(indices), to: sorted },
      context,
    ),
    move,
  ];
}
