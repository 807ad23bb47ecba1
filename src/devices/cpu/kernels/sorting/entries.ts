/**
 * What a sort moves. An entry is an element's key, and may also hold its position. No two such
 * entries are equal, so any sort of them is stable.
 */

import type { Expr, ExprLike, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { bytesOf, type DType, integerRange } from "../../../../core/dtype.ts";
import { allAxes } from "../../../../core/shape.ts";
import type { CpuTarget } from "../../toolchain.ts";
import { cacheLine } from "../step.ts";

/** Signed words, the most significant first. They may be vectors. */
export type Entry = readonly Expr[];

/** The vectors of entries that are sorted at once, in registers. */
export type Block = readonly Entry[];

export interface Format {
  readonly word: "int32" | "int64";
  /** A 32-bit key shares a word with its position. */
  readonly words: number;
  readonly lanes: number;
  /** In a block. */
  readonly vectors: number;
}

/** A row of up to this many vectors would be mostly padding in a large block. */
const shortRow = 6;

interface Rows {
  readonly dtype: DType;
  readonly positions: boolean;
  readonly length: number;
}

export function formatOf({ dtype, positions, length }: Rows, target: CpuTarget): Format {
  const isWide = bytesOf(dtype) === 8;
  const word = isWide || positions ? "int64" : "int32";
  const [words, lanes] = [isWide && positions ? 2 : 1, target.vectorBytes / bytesOf(word)];
  // A merge holds two blocks, which leaves half of the registers for its shuffles.
  const vectors = length <= shortRow * lanes ? 2 : target.vectorRegisters / 4 / words;
  return { word, words, lanes, vectors };
}

export const blockLength = ({ lanes, vectors }: Format): number => lanes * vectors;

export const greatestOf = (dtype: DType): bigint => integerRange(dtype)[1];

export function isBefore([a, ...aRest]: Entry, [b, ...bRest]: Entry): Expr {
  return aRest.length === 0 ? a.lt(b) : a.lt(b).or(a.eq(b).and(isBefore(aRest, bRest)));
}

/** The lesser and the greater, lane by lane. */
export function inOrder(a: Entry, b: Entry): [Entry, Entry] {
  if (a.length === 1) return [[a[0].min(b[0])], [a[0].max(b[0])]];
  const isKept = isBefore(a, b);
  return [
    a.map((word, at) => isKept.select(word, b[at])),
    a.map((word, at) => isKept.select(b[at], word)),
  ];
}

/** An array of entries, with a plane for each word. */
export class Entries {
  private constructor(
    private readonly code: LoopBuilder,
    readonly format: Format,
    private readonly planes: readonly Pointer[],
  ) {}

  static at(code: LoopBuilder, format: Format, start: Pointer, planeLength: ExprLike): Entries {
    const planes = allAxes(format.words).map((at) => start.plus(code.index(planeLength).mul(at)));
    return new Entries(code, format, planes);
  }

  plus(entries: ExprLike): Entries {
    const planes = this.planes.map((plane) => plane.plus(entries));
    return new Entries(this.code, this.format, planes);
  }

  load(at: ExprLike, lanes = 1): Entry {
    return this.planes.map((plane) => plane.load(at, lanes));
  }

  store(at: ExprLike, entry: Entry): void {
    for (const [word, plane] of this.planes.entries()) plane.store(at, entry[word]);
  }

  loadBlock(at: Expr): Block {
    const { lanes, vectors } = this.format;
    return allAxes(vectors).map((vector) => this.load(at.add(vector * lanes), lanes));
  }

  prefetchBlock(at: Expr): void {
    const line = cacheLine / bytesOf(this.format.word);
    for (let offset = 0; offset < blockLength(this.format); offset += line)
      for (const plane of this.planes) plane.prefetch(at.add(offset));
  }

  storeBlock(at: Expr, block: Block): void {
    for (const [vector, entry] of block.entries())
      this.store(at.add(vector * this.format.lanes), entry);
  }

  /** Fills whole vectors with an entry that sorts last. */
  pad(from: Expr, to: Expr): void {
    const { word: dtype, lanes } = this.format;
    const last = this.planes.map(() => this.code.literal(greatestOf(dtype), { dtype, lanes }));
    this.code.for(from, to, lanes, (at) => this.store(at, last));
  }
}
