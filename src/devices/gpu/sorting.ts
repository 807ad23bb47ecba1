/**
 * A stable merge sort and a binary search, on int64 keys. An entry is a key and its first position
 * in its row. Each thread finds where one entry belongs, so threads never wait for each other.
 */

import type { Expr } from "../../compiler/loop/builder.ts";
import { elementCount } from "../../core/shape.ts";
import type { Operand, PrimitiveNode } from "../../ir/primitives.ts";
import {
  type BufferRef,
  type Dispatch,
  type DispatchContext,
  type GpuTarget,
  perElement,
  readOnly,
  written,
} from "./dispatch.ts";

/** Runs this short are sorted by counting the keys that go before each one. */
const countedRun = 64;

/** The first index from `from` up to `to` at which `isBefore` is false. */
function bisect(from: Expr, to: Expr, isBefore: (at: Expr) => Expr): Expr {
  const { code } = to;
  const [low, high] = [code.mutable(from), code.mutable(to)];
  code.for(0, 64, 1, () => {
    code.if(low.ge(high), () => code.break());
    const middle = low.add(high.sub(low).shr(1));
    const before = isBefore(middle);
    low.set(before.select(middle.add(1), low));
    high.set(before.select(high, middle));
  });
  return low;
}

const goesBefore = (other: Expr, key: Expr, winsTies: Expr): Expr =>
  other.lt(key).or(winsTies.and(other.eq(key)));

interface Rows {
  readonly count: number;
  readonly length: number;
}

interface Pass {
  readonly rows: Rows;
  readonly run: number;
  readonly from: BufferRef;
  readonly to: BufferRef;
}

/** `thread i: entries[start of the run + number of its keys before keys[i]] = {keys[i], position};` */
function countRuns({ rows, from, to }: Omit<Pass, "run">, target: GpuTarget): Dispatch {
  const { count, length } = rows;
  const work = {
    name: "countRuns",
    sizes: { length },
    places: { keys: from, entries: written(to) },
  };
  return perElement(target, count, work, (at, sizes, { keys, entries }) => {
    const { code } = at;
    const position = at.rem(sizes.length);
    const start = at.sub(position.rem(countedRun));
    const end = start.add(countedRun).min(at.sub(position).add(sizes.length));
    const [key, place] = [keys.load(at), code.mutable(start)];
    code.for(start, end, 1, (other) =>
      place.set(place.add(goesBefore(keys.load(other), key, other.lt(at)).to(at.dtype))),
    );
    entries.store(place.mul(2), key);
    entries.store(place.mul(2).add(1), position);
  });
}

/** `thread i: merged[i's place in its own run + bisect(the other run, given[i].key)] = given[i];` */
function merge({ rows, run, from, to }: Pass, target: GpuTarget): Dispatch {
  const { count, length } = rows;
  const places = { given: readOnly(from), merged: written(to) };
  const work = { name: "merge", sizes: { length, run }, places };
  return perElement(target, count, work, (at, sizes, { given, merged }) => {
    const position = at.rem(sizes.length);
    const rowEnd = at.sub(position).add(sizes.length);
    const start = at.sub(position.rem(sizes.run.mul(2)));
    const middle = start.add(sizes.run).min(rowEnd);
    const [key, isRight] = [given.load(at.mul(2)), at.ge(middle)];
    const found = bisect(
      isRight.select(start, middle),
      isRight.select(middle, middle.add(sizes.run).min(rowEnd)),
      (other) => goesBefore(given.load(other.mul(2)), key, isRight),
    );
    const place = at.add(found.sub(middle)).mul(2);
    merged.store(place, key);
    merged.store(place.add(1), given.load(at.mul(2).add(1)));
  });
}

const rowsOf = ({ view }: Operand): Rows => ({
  count: elementCount(view.shape.slice(0, 2)),
  length: view.shape[1],
});

/** Sorts runs of keys into entries. A run is a whole row, or a power of two. */
export function sortInto({ rows, run, from, to }: Pass, context: DispatchContext): Dispatch[] {
  const merges = Math.max(0, Math.ceil(Math.log2(run / countedRun)));
  const spare = merges > 0 ? context.scratch(2 * rows.count, "int64") : to;
  const after = (done: number) => ((merges - done) % 2 === 0 ? to : spare);
  return [
    countRuns({ rows, from, to: after(0) }, context.target),
    ...Array.from({ length: merges }, (_, done) =>
      merge(
        { rows, run: countedRun * 2 ** done, from: after(done), to: after(done + 1) },
        context.target,
      ),
    ),
  ];
}

export function sortRuns(node: PrimitiveNode, run: number, context: DispatchContext): Dispatch[] {
  const [keys] = node.operands;
  return sortInto(
    { rows: rowsOf(keys), run, from: context.read(keys), to: context.write(node) },
    context,
  );
}

export function mergeRuns(node: PrimitiveNode, run: number, context: DispatchContext): Dispatch {
  const [entries] = node.operands;
  return merge(
    { rows: rowsOf(entries), run, from: context.read(entries), to: context.write(node) },
    context.target,
  );
}

/** `thread i: keys[i] = isnan(floats[i]) ? INT64_MAX : sign(floats[i]) * bits(fabs(floats[i]));` */
export function floatKey(node: PrimitiveNode, context: DispatchContext): Dispatch {
  const places = { floats: context.read(node.operands[0]), keys: context.write(node) };
  const greatest = 2n ** 63n - 1n;
  const work = { name: "floatKey", sizes: {}, places };
  return perElement(context.target, node.count, work, (at, _, { floats, keys }) => {
    const x = floats.load(at);
    const bits = x.bitsAs("int64");
    const size = bits.and(greatest);
    keys.store(at, x.eq(x).select(bits.lt(0).select(size.neg(), size), greatest));
  });
}

/** `thread i: result[i] = (afterTies ? upper_bound : lower_bound)(keys, queries[i]);` */
export function search(
  node: PrimitiveNode,
  afterTies: boolean,
  context: DispatchContext,
): Dispatch {
  const work = {
    name: "search",
    sizes: { length: node.operands[0].view.shape[0], afterTies: Number(afterTies) },
    places: {
      keys: context.read(node.operands[0]),
      queries: context.read(node.operands[1]),
      result: context.write(node),
    },
  };
  return perElement(context.target, node.count, work, (at, sizes, { keys, queries, result }) => {
    const query = queries.load(at);
    const isBefore = (other: Expr) => goesBefore(keys.load(other), query, sizes.afterTies.eq(1));
    result.store(at, bisect(at.like(0), sizes.length, isBefore));
  });
}
