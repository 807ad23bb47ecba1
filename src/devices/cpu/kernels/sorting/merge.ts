/** Merges sorted runs of entries, a block at a time. Every run is a whole number of blocks. */

import type { Expr, LoopBuilder } from "../../../../compiler/loop/builder.ts";
import { Layout, routine } from "../step.ts";
import { blockLength, Entries, type Format, isBefore } from "./entries.ts";
import { mergedBlocks, sortedBlock } from "./network.ts";

/** More than any length needs. */
const mostHalvings = 64;

/** A CPU does not foresee loads that hop between two runs, and each choice waits for one. */
const blocksAhead = 4;

/** The first index from `from` up to `to` at which `goesBefore` is false. */
export function bisect(code: LoopBuilder, from: Expr, to: Expr, goesBefore: (at: Expr) => Expr) {
  const [low, high] = [code.mutable(from), code.mutable(to)];
  code.for(0, mostHalvings, 1, () => {
    code.if(low.ge(high), () => code.break());
    const middle = low.add(high).shr(1);
    const before = goesBefore(middle);
    low.set(before.select(middle.add(1), low));
    high.set(before.select(high, middle));
  });
  return low;
}

interface Merge {
  readonly from: Entries;
  readonly to: Entries;
  /** Two neighbouring runs, and the blocks of each to start at. */
  readonly left: Expr;
  readonly leftEnd: Expr;
  readonly right: Expr;
  readonly rightEnd: Expr;
  /** The part of `to` to fill. A block that would go before it is dropped. */
  readonly first: Expr;
  readonly end: Expr;
}

/**
 *     held = take();  // the next block of the run whose next entry is less
 *     for (each block of to) (block, held) = merged(held, take());
 */
function merge(code: LoopBuilder, job: Merge): void {
  const { from, to, leftEnd, rightEnd, first, end } = job;
  const block = blockLength(from.format);
  const [left, right] = [code.mutable(job.left), code.mutable(job.right)];
  const last = rightEnd.sub(block);
  // Random keys would defeat a branch, so the choice is a mask.
  const take = () => {
    const isLess = isBefore(from.load(right.min(last)), from.load(left.min(last)));
    const fromRight = left.ge(leftEnd).or(right.le(last).and(isLess)).to("int64").neg();
    const at = left.xor(left.xor(right).and(fromRight));
    const taken = from.loadBlock(at);
    from.prefetchBlock(at.add(blocksAhead * block));
    left.set(left.add(fromRight.not().and(block)));
    right.set(right.add(fromRight.and(block)));
    return taken;
  };
  const held = take().map((entry) => entry.map((word) => code.mutable(word)));
  code.for(job.left.add(job.right).sub(leftEnd), end.min(last), block, (at) => {
    const [lesser, greater] = mergedBlocks(held, take());
    to.storeBlock(at.max(first), lesser);
    for (const [vector, entry] of held.entries())
      for (const [word, register] of entry.entries()) register.set(greater[vector][word]);
  });
  code.if(end.eq(rightEnd), () => to.storeBlock(last, held));
}

/** Twice this many entries fit a core's second cache. */
export const longestRun = 16384;

/** A run in a thread's scratch, which goes back and forth between two halves as it is merged. */
export class ScratchRun {
  /** It has room to overhang, and keeps the halves out of each other's cache sets. */
  static readonly halfLength = longestRun + 320;
  static readonly bytes = 2 * ScratchRun.halfLength * 16;
  private readonly halves: Entries;
  private readonly offset;

  constructor(
    private readonly code: LoopBuilder,
    format: Format,
  ) {
    this.halves = Entries.at(code, format, code.scratch(0, format.word), 2 * ScratchRun.halfLength);
    this.offset = code.mutable(code.index(0));
  }

  /** Where it lies now. */
  get entries(): Entries {
    return this.halves.plus(this.offset);
  }

  /** Pads the first `count` entries to `padded`, a whole number of blocks, and sorts them. */
  sort(count: Expr, padded: Expr): void {
    const { code, entries } = this;
    entries.pad(count, padded);
    code.for(0, padded, blockLength(entries.format), (at) =>
      entries.storeBlock(at, sortedBlock(entries.loadBlock(at))),
    );
    this.mergeBlocks(padded);
  }

  private mergeBlocks(count: Expr): void {
    const { code, offset } = this;
    code.for(0, mostHalvings, 1, (pass) => {
      const run = code.index(blockLength(this.halves.format)).shl(pass);
      code.if(run.ge(count), () => code.break());
      const from = this.entries;
      offset.set(offset.xor(ScratchRun.halfLength));
      const to = this.entries;
      code.for(0, count, run.shl(1), (left) => {
        const right = left.add(run).min(count);
        const end = right.add(run).min(count);
        merge(code, { from, to, left, leftEnd: right, right, rightEnd: end, first: left, end });
      });
    });
  }
}

export const mergeLayout = new Layout({
  sizes: ["length", "plane", "run", "tile"],
  buffers: ["given", "result"],
  cursors: ["rowAt", "first"],
});

/**
 * Merges each pair of runs in rows of entries. A tile searches for its own place in the two, so
 * that threads can share one merge. `tile` divides `run`.
 */
export const mergeSource = (format: Format) =>
  routine(`mergeRuns ${JSON.stringify(format)}`, (code) => {
    const { length, plane, run, tile } = mergeLayout.sizes(code);
    const { given, result } = mergeLayout.pointers(code, {
      given: format.word,
      result: format.word,
    });
    mergeLayout.forEachTile(code, ({ rowAt, first }) => {
      const [from, to] = [given, result].map((all) =>
        Entries.at(code, format, all.plus(rowAt), plane),
      );
      const start = first.sub(first.rem(run.shl(1)));
      const leftEnd = start.add(run).min(length);
      const rightEnd = leftEnd.add(run).min(length);
      const rightFor = (left: Expr) => leftEnd.add(first).sub(left);
      const split = bisect(code, start.max(rightFor(rightEnd)), first.min(leftEnd), (at) =>
        isBefore(from.load(at), from.load(rightFor(at).sub(1))),
      );
      // Going back to whole blocks adds one block of earlier entries, or none.
      const [left, right] = [split, rightFor(split)].map((at) => at.and(-blockLength(format)));
      const end = first.add(tile).min(rightEnd);
      merge(code, { from, to, left, leftEnd, right, rightEnd, first, end });
    });
  });
