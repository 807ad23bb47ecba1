/**
 * The first and last steps of a sort. Each part of a row becomes a sorted run of entries. A row of one
 * part goes straight to the result; the others wait in the workspace for `merge.ts`.
 */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { type DType, isFloat } from "../../../../core/dtype.ts";
import { forEachVector, Layout, routine } from "../step.ts";
import { blockLength, Entries, type Format, greatestOf } from "./entries.ts";
import { bitsOf, Keys } from "./keys.ts";
import { bisect, ScratchRun } from "./merge.ts";

export interface Sorting {
  readonly dtype: DType;
  /** Whether the result is positions, or the elements themselves. */
  readonly positions: boolean;
  readonly format: Format;
}

/** Equal keys then stand for elements that differ: the zeros, and the NaNs. */
export const losesTies = ({ dtype, positions }: Sorting): boolean => isFloat(dtype) && !positions;

/** What is noted of each part, to restore those. */
export const tallyNames = ["hasLost", "negatives", "zeros", "nans"] as const;

const names = [
  ...["rows", "length", "kept", "descending", "nanFirst", "tileRows"],
  // A row has `parts` parts of `part` elements. Each gives `run` entries, of `rowEntries` in all.
  ...["parts", "part", "run", "rowEntries", "plane"],
] as const;

export const runsLayout = new Layout({
  sizes: names,
  buffers: ["given", "result", "runs", "tallies"],
  cursors: ["firstRow", "partIndex"],
});

interface Part {
  readonly index: Expr;
  /** Its first element's position in the row, and how many it has. */
  readonly start: Expr;
  readonly count: Expr;
  readonly given: Pointer;
  /** These two are at the start of the row. */
  readonly result: Pointer;
  readonly tallies: Pointer;
  readonly run: Entries;
}

class RunsCode {
  private readonly args: Record<(typeof names)[number], Expr>;
  private readonly keys: Keys;
  private readonly format: Format;
  private readonly block: number;

  constructor(
    private readonly code: LoopBuilder,
    private readonly sorting: Sorting,
  ) {
    this.args = runsLayout.sizes(code);
    this.keys = new Keys(sorting.dtype, this.args);
    this.format = sorting.format;
    this.block = blockLength(this.format);
  }

  /** `for (i) scratch[i] = entry of given[i]; sort(scratch);` */
  sort(part: Part): void {
    const { code, keys } = this;
    const { lanes, word } = this.format;
    const scratch = new ScratchRun(code, this.format);
    const lost = code.mutable(code.literal(false, { dtype: "bool", lanes }));
    const lane = code.laneIndex({ dtype: word, lanes });
    const { entries } = scratch;
    forEachVector(code, part.count, lanes, (at, count) => {
      const bits = part.given.load(at, lanes, { count }).to(word);
      if (losesTies(this.sorting)) lost.set(lost.or(keys.isLost(bits)));
      const [key, position] = [keys.of(bits), lane.add(part.start.add(at).to(word))];
      const entry = this.sorting.positions ? keys.withPosition(key, position) : [key];
      // A load would stall on a vector that was stored in two pieces.
      const isInside = count && lane.lt(count.to(word));
      entries.store(
        at,
        entry.map((each) => isInside?.select(each, greatestOf(word)) ?? each),
      );
    });
    const padded = this.inBlocks(part.count);
    scratch.sort(part.count.add(lanes - 1).and(-lanes), padded);
    const sorted = scratch.entries;
    this.deliver(part, sorted, padded);
    if (losesTies(this.sorting)) this.tally(part, sorted, lost.anyLane());
  }

  /**
   * Finds the `kept` least entries. Few elements pass the bound, so most cost one vector compare.
   *
   *     for (each element) {
   *       if (its key <= bound) held[count++] = its entry;
   *       if (count >= 2 * run) { sort(held); count = kept; bound = held[kept - 1].key - 1; }
   *     }
   */
  select(part: Part): void {
    const { code, keys } = this;
    const { kept, run } = this.args;
    const bits = bitsOf(this.sorting.dtype);
    const lanes = bits === "int32" ? 2 * this.format.lanes : this.format.lanes;
    const scratch = new ScratchRun(code, this.format);
    const group = code.scratch(ScratchRun.bytes, bits);
    const count = code.mutable(code.index(0));
    const bound = code.mutable(code.literal(keys.greatest, { dtype: bits, lanes: 1 }));
    code.for(0, part.count, 2 * lanes, (at) => {
      const rest = part.count.sub(at);
      const [a, b] = [0, lanes].map((offset) =>
        keys.of(part.given.load(at.add(offset), lanes, { count: rest.sub(offset) })),
      );
      const isLast = rest.le(2 * lanes);
      code.if(a.min(b).le(bound).anyLane().or(isLast), () => {
        const held = scratch.entries;
        group.store(0, a);
        group.store(lanes, b);
        code.for(0, rest.min(2 * lanes), 1, (offset) => {
          const key = group.load(offset);
          held.store(count, keys.withPosition(key, part.start.add(at).add(offset)));
          count.set(count.add(key.le(bound).to("int64")));
        });
        code.if(count.ge(run.shl(1)).or(isLast), () => {
          scratch.sort(count, this.inBlocks(count.max(run)));
          count.set(kept);
          // If this wraps, every element passes, which is only slower.
          const { key } = keys.partsOf(scratch.entries.load(kept.sub(1)));
          bound.set(key.to(bits).sub(1));
        });
      });
    });
    this.deliver(part, scratch.entries, run);
  }

  /** Writes a part's share of the result from the merged row. */
  finish({ index, result, run: entries }: Part): void {
    const { kept, run } = this.args;
    const first = index.mul(run);
    this.decode(entries, result.plus(first), kept.sub(first).min(run));
  }

  /** Places a part's zeros and NaNs after those of the parts before it. */
  restore(part: Part): void {
    const { code } = this;
    const noted = (index: Expr, name: (typeof tallyNames)[number]) =>
      part.tallies.load(index.mul(tallyNames.length).add(tallyNames.indexOf(name)));
    code.if(noted(part.index, "hasLost").ne(0), () => {
      const [zerosAt, nansAt] = [code.mutable(code.index(0)), code.mutable(this.args.length)];
      code.for(0, this.args.parts, 1, (other) => {
        const isEarlier = other.lt(part.index);
        const zeros = isEarlier.select(noted(other, "zeros"), 0);
        zerosAt.set(zerosAt.add(noted(other, "negatives")).add(zeros));
        nansAt.set(nansAt.sub(isEarlier.select(0, noted(other, "nans"))));
      });
      this.copyTies(part, zerosAt, nansAt);
    });
  }

  forEachPart(body: (part: Part) => void): void {
    const { code, args, format } = this;
    const bits = bitsOf(this.sorting.dtype);
    const { given, result, runs, tallies } = runsLayout.pointers(code, {
      given: bits,
      result: this.sorting.positions ? "int64" : bits,
      runs: format.word,
      tallies: "int64",
    });
    const all = Entries.at(code, format, runs, args.plane);
    runsLayout.forEachTile(code, ({ firstRow, partIndex: index }) => {
      const start = index.mul(args.part);
      code.for(firstRow, firstRow.add(args.tileRows).min(args.rows), 1, (row) =>
        body({
          index,
          start,
          count: args.length.sub(start).min(args.part),
          given: given.plus(row.mul(args.length).add(start)),
          result: result.plus(row.mul(args.kept)),
          tallies: tallies.plus(row.mul(args.parts).mul(tallyNames.length)),
          run: all.plus(row.mul(args.rowEntries).add(index.mul(args.run))),
        }),
      );
    });
  }

  private inBlocks(count: Expr): Expr {
    return count.add(this.block - 1).and(-this.block);
  }

  private deliver(part: Part, sorted: Entries, count: Expr): void {
    const { code, args } = this;
    code.if(
      args.parts.eq(1),
      () => this.decode(sorted, part.result, args.kept),
      () => code.for(0, count, this.block, (at) => part.run.storeBlock(at, sorted.loadBlock(at))),
    );
  }

  private decode(sorted: Entries, result: Pointer, length: Expr): void {
    const { keys, format } = this;
    forEachVector(this.code, length, format.lanes, (at, count) => {
      const entry = sorted.load(at, format.lanes);
      const value = this.sorting.positions ? keys.partsOf(entry).position : keys.bitsFor(entry[0]);
      result.store(at, value, { count });
    });
  }

  private tally(part: Part, sorted: Entries, hasLost: Expr): void {
    const { code } = this;
    const isAlone = this.args.parts.eq(1);
    code.if(hasLost.or(isAlone.not()), () => {
      const [zerosAt, zerosEnd, nansAt] = [0n, 1n, this.keys.greatest].map((key) =>
        bisect(code, code.index(0), part.count, (at) => sorted.load(at)[0].lt(key)),
      );
      const [zeros, nans] = [zerosEnd.sub(zerosAt), part.count.sub(nansAt)];
      const tally = { hasLost: hasLost.to("int64"), negatives: zerosAt, zeros, nans };
      const note = () => {
        for (const [at, name] of tallyNames.entries())
          part.tallies.store(part.index.mul(tallyNames.length).add(at), tally[name]);
      };
      code.if(isAlone, () => this.copyTies(part, zerosAt, nansAt), note);
    });
  }

  /** `for (x of given) if (x == 0) result[zerosAt++] = x; else if (isnan(x)) result[nansAt++] = x;` */
  private copyTies({ given, count, result }: Part, zerosAt: Expr, nansAt: Expr): void {
    const { code, keys } = this;
    const next = [code.mutable(zerosAt), code.mutable(nansAt)];
    code.for(0, count, 1, (at) => {
      const bits = given.load(at);
      for (const [kind, isTied] of [bits.and(keys.greatest).eq(0), keys.isNaN(bits)].entries()) {
        code.if(isTied, () => {
          result.store(next[kind], bits);
          next[kind].set(next[kind].add(1));
        });
      }
    });
  }
}

export type Stage = "sort" | "select" | "finish" | "restore";

export const runsSource = (stage: Stage, sorting: Sorting) =>
  routine(`${stage} runs ${JSON.stringify(sorting)}`, (code) => {
    const runs = new RunsCode(code, sorting);
    runs.forEachPart((part) => runs[stage](part));
  });
