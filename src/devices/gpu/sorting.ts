/**
 * A stable merge sort and a binary search, on int64 keys. An entry is a key and its first position
 * in its row. Each thread finds where one entry belongs, so threads never wait for each other.
 */

import type { Expr } from "../../compiler/loop/builder.ts";
import { elementCount } from "../../core/shape.ts";
import type { Operand, PrimitiveNode } from "../../ir/primitives.ts";
import {
  type Dispatch,
  type DispatchContext,
  type GpuTarget,
  type Place,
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

function countRuns(target: GpuTarget, { count, length }: Rows, from: Place, to: Place): Dispatch {
  const work = { name: "countRuns", sizes: { length }, places: [from, written(to)] };
  return perElement(target, count, work, (at, sizes, [keys, entries]) => {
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

function merge(
  target: GpuTarget,
  { count, length }: Rows,
  run: number,
  from: Place,
  to: Place,
): Dispatch {
  const work = { name: "merge", sizes: { length, run }, places: [readOnly(from), written(to)] };
  return perElement(target, count, work, (at, sizes, [given, merged]) => {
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

/** Sorts runs of `keys` into `result`. A run is a whole row, or a power of two. */
export function sortInto(
  rows: Rows,
  run: number,
  keys: Place,
  result: Place,
  context: DispatchContext,
): Dispatch[] {
  const merges = Math.max(0, Math.ceil(Math.log2(run / countedRun)));
  const spare = merges > 0 ? context.scratch(2 * rows.count, "int64") : result;
  const after = (done: number) => ((merges - done) % 2 === 0 ? result : spare);
  return [
    countRuns(context.target, rows, keys, after(0)),
    ...Array.from({ length: merges }, (_, done) =>
      merge(context.target, rows, countedRun * 2 ** done, after(done), after(done + 1)),
    ),
  ];
}

export function sortRuns(node: PrimitiveNode, run: number, context: DispatchContext): Dispatch[] {
  const [keys] = node.operands;
  return sortInto(rowsOf(keys), run, context.read(keys), context.write(node), context);
}

export function mergeRuns(node: PrimitiveNode, run: number, context: DispatchContext): Dispatch {
  const [entries] = node.operands;
  return merge(context.target, rowsOf(entries), run, context.read(entries), context.write(node));
}

export function floatKey(node: PrimitiveNode, context: DispatchContext): Dispatch {
  const places = [context.read(node.operands[0]), context.write(node)];
  const greatest = 2n ** 63n - 1n;
  const work = { name: "floatKey", sizes: {}, places };
  return perElement(context.target, node.count, work, (at, _, [floats, keys]) => {
    const x = floats.load(at);
    const bits = x.bitsAs("int64");
    const size = bits.and(greatest);
    keys.store(at, x.eq(x).select(bits.lt(0).select(size.neg(), size), greatest));
  });
}

export function search(
  node: PrimitiveNode,
  afterTies: boolean,
  context: DispatchContext,
): Dispatch {
  const work = {
    name: "search",
    sizes: { length: node.operands[0].view.shape[0], afterTies: Number(afterTies) },
    places: [...node.operands.map((operand) => context.read(operand)), context.write(node)],
  };
  return perElement(context.target, node.count, work, (at, sizes, [keys, queries, result]) => {
    const query = queries.load(at);
    const isBefore = (other: Expr) => goesBefore(keys.load(other), query, sizes.afterTies.eq(1));
    result.store(at, bisect(at.like(0), sizes.length, isBefore));
  });
}
