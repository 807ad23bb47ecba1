/**
 * The sorting primitives that every device has, on int64 keys alone. Tests hold the vector sort to
 * this one. It moves entries of two words: a key, and its first position in its row.
 */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { Layout, placesOf, routine, type Step, type StepContext, tiled } from "../step.ts";
import { bisect } from "./merge.ts";

const tileElements = 8192;

/** Enough halvings to narrow `count` candidates to none. */
const halvings = (count: number): number => Math.ceil(Math.log2(count + 1));

const keyLayout = new Layout({ sizes: ["count"], buffers: ["floats", "keys"], cursors: ["first"] });

/** `for (i) keys[i] = isnan(floats[i]) ? INT64_MAX : sign(floats[i]) * bits(fabs(floats[i]));` */
const floatKeySource = routine("floatKey", (code) => {
  const { count } = keyLayout.sizes(code);
  const { floats, keys } = keyLayout.pointers(code, { floats: "float64", keys: "int64" });
  const greatest = 2n ** 63n - 1n;
  keyLayout.forEachTile(code, ({ first }) => {
    code.for(first, first.add(tileElements).min(count), 1, (at) => {
      const x = floats.load(at);
      const bits = x.bitsAs("int64");
      const [magnitude, sign] = [bits.and(greatest), bits.shr(63)];
      keys.store(at, x.eq(x).select(magnitude.xor(sign).sub(sign), greatest));
    });
  });
});

export function floatKeyStep(node: PrimitiveNode, context: StepContext): Step {
  const { count } = node;
  const [floats, keys] = placesOf(node, context);
  const launch = keyLayout.write({
    sizes: { count },
    places: { floats, keys },
    grid: [tiled({ extent: count, size: tileElements, strides: { first: 1 } })],
  });
  return { ...launch, source: floatKeySource, nanoseconds: count };
}

/** Two neighbouring sorted runs of entries, and how far a merge has got in each. */
interface Merge {
  readonly left: Expr;
  readonly leftEnd: Expr;
  readonly right: Expr;
  readonly rightEnd: Expr;
}

const keyAt = (entries: Pointer, at: Expr): Expr => entries.load(at.shl(1));

/** Fills `to` from `first` up to `end`. Random keys would defeat a branch, so this has none. */
function merge(code: LoopBuilder, from: Pointer, to: Pointer, runs: Merge, first: Expr, end: Expr) {
  const [left, right] = [code.mutable(runs.left), code.mutable(runs.right)];
  const last = runs.rightEnd.sub(1);
  code.for(first, end, 1, (at) => {
    const isLess = keyAt(from, right.min(last)).lt(keyAt(from, left.min(last)));
    const fromRight = left.ge(runs.leftEnd).or(right.le(last).and(isLess)).to("int64");
    const source = left.add(right.sub(left).and(fromRight.neg())).shl(1);
    to.store(at.shl(1), from.load(source));
    to.store(at.shl(1).add(1), from.load(source.add(1)));
    right.set(right.add(fromRight));
    left.set(left.add(fromRight.xor(1)));
  });
}

const runsLayout = new Layout({
  sizes: ["rows", "length", "run", "passes", "tileRows"],
  buffers: ["keys", "result"],
  cursors: ["firstRow", "start"],
});

/**
 *     for (each run of each row) {
 *       scratch[i] = {keys[start + i], start + i};
 *       for (width = 1; width < run; width *= 2) merge each two neighbours of that width;
 *       result[start + i] = scratch[i];
 *     }
 */
const sortRunsSource = routine("sortRuns", (code) => {
  const { rows, length, run, passes, tileRows } = runsLayout.sizes(code);
  const { keys, result } = runsLayout.pointers(code, { keys: "int64", result: "int64" });
  const scratch = code.scratch(0, "int64");
  const half = (pass: Expr) => scratch.plus(pass.and(1).mul(run).shl(1));
  runsLayout.forEachTile(code, ({ firstRow, start }) => {
    const count = length.sub(start).min(run);
    code.for(firstRow, firstRow.add(tileRows).min(rows), 1, (row) => {
      const offset = row.mul(length).add(start);
      code.for(0, count, 1, (at) => {
        scratch.store(at.shl(1), keys.load(offset.add(at)));
        scratch.store(at.shl(1).add(1), start.add(at));
      });
      code.for(0, passes, 1, (pass) => {
        const width = code.index(1).shl(pass);
        const [from, to] = [half(pass), half(pass.add(1))];
        code.for(0, count, width.shl(1), (left) => {
          const right = left.add(width).min(count);
          const rightEnd = right.add(width).min(count);
          merge(code, from, to, { left, leftEnd: right, right, rightEnd }, left, rightEnd);
        });
      });
      const [sorted, entries] = [half(passes), result.plus(offset.shl(1))];
      code.for(0, count.shl(1), 1, (at) => entries.store(at, sorted.load(at)));
    });
  });
});

export function sortRunsStep(node: PrimitiveNode, run: number, context: StepContext): Step {
  const [rows, length] = node.operands[0].view.shape;
  const [passes, tileRows] = [halvings(run - 1), Math.ceil(tileElements / run)];
  const [keys, result] = placesOf(node, context);
  const launch = runsLayout.write({
    sizes: { rows, length, run, passes, tileRows },
    places: { keys, result },
    grid: [
      tiled({ extent: length, size: run, strides: { start: 1 } }),
      tiled({ extent: rows, size: tileRows, strides: { firstRow: 1 } }),
    ],
  });
  return { ...launch, source: sortRunsSource, nanoseconds: rows * length * (2 + 5 * passes) };
}

const mergeLayout = new Layout({
  sizes: ["length", "run", "tile"],
  buffers: ["given", "result"],
  cursors: ["rowOffset", "first"],
});

/**
 * A tile searches for its own place in the two runs, so that threads can share one merge.
 *
 *     (left, right) = bisect for where the merge stands at `first`;
 *     for (i = first; i < first + tile; i++)
 *       result[i] = given[right].key < given[left].key ? given[right++] : given[left++];
 */
const mergeRunsSource = routine("mergeRuns", (code) => {
  const { length, run, tile } = mergeLayout.sizes(code);
  const { given, result } = mergeLayout.pointers(code, { given: "int64", result: "int64" });
  mergeLayout.forEachTile(code, ({ rowOffset, first }) => {
    const [from, to] = [given.plus(rowOffset), result.plus(rowOffset)];
    const start = first.sub(first.rem(run.shl(1)));
    const leftEnd = start.add(run).min(length);
    const rightEnd = leftEnd.add(run).min(length);
    const rightFor = (left: Expr) => leftEnd.add(first).sub(left);
    const left = bisect(code, start.max(rightFor(rightEnd)), first.min(leftEnd), (at) =>
      keyAt(from, at).le(keyAt(from, rightFor(at).sub(1))),
    );
    const runs = { left, leftEnd, right: rightFor(left), rightEnd };
    merge(code, from, to, runs, first, first.add(tile).min(rightEnd));
  });
});

export function mergeRunsStep(node: PrimitiveNode, run: number, context: StepContext): Step {
  const [rows, length] = node.operands[0].view.shape;
  const tile = Math.min(run, tileElements);
  const [given, result] = placesOf(node, context);
  const launch = mergeLayout.write({
    sizes: { length, run, tile },
    places: { given, result },
    grid: [
      tiled({ extent: length, size: tile, strides: { first: 1 } }),
      tiled({ extent: rows, strides: { rowOffset: 2 * length } }),
    ],
  });
  return { ...launch, source: mergeRunsSource, nanoseconds: 5 * rows * length };
}
