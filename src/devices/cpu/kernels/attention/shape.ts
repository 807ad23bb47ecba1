/** What the attention kernels are specialised on, and the arguments that they all take. */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import type { DType, HalfDType } from "../../../../core/dtype.ts";
import type { Matrix } from "../matmul/shape.ts";

/** Of queries and of values. It bounds a tile's scratch, and the rounding error of a score. */
export const deepestHead = 512;

/** The most queries that a kernel has in scratch. */
export const mostTileRows = 128;

export type AttentionOptions = {
  readonly causal: boolean;
  /** Of dropout, which `ir/attention-dropout.ts` describes. */
  readonly threshold: number;
  /** Set if keys and values hold the bits of half floats. */
  readonly half?: HalfDType;
};

export type GradientOptions = AttentionOptions &
  Readonly<Record<"ofQuery" | "ofKey" | "ofValue", boolean>> & {
    /** Whether the heads along the last axis of the batch add to one key's gradient. */
    readonly sharesKeys: boolean;
  };

export interface Shape {
  readonly lanes: number;
  /** A bool mask hides keys, and a float one is added to the scores. */
  readonly mask: "bool" | "float32";
  readonly half?: HalfDType;
}

export const sharedSizes = [
  ...["heads", "queries", "keys", "depth", "valueDepth"],
  // Query `i` sees no key past `i + diagonal`.
  "diagonal",
  // The queries of the whole batch.
  "allRows",
  "threshold",
  ...["queryHead", "queryRow", "queryColumn", "keyRow", "keyColumn", "valueRow", "valueColumn"],
  ...["maskHead", "maskRow", "maskColumn"],
] as const;

export const sharedBuffers = ["query", "key", "value", "mask", "scale", "seed"] as const;

/** They point at a head. `rowAt` numbers its first query among `allRows`. */
export const sharedCursors = [
  "firstHead",
  "queryAt",
  "keyAt",
  "valueAt",
  "maskAt",
  "rowAt",
] as const;

export type SharedSize = (typeof sharedSizes)[number];
export type SharedBuffer = (typeof sharedBuffers)[number];
export type SharedCursor = (typeof sharedCursors)[number];
export type Sizes = Record<SharedSize, Expr>;

export function sharedDTypes({ mask, half }: Shape): Record<SharedBuffer, DType> {
  const stored = half ? "uint16" : "float32";
  return { query: "float32", key: stored, value: stored, mask, scale: "float32", seed: "uint64" };
}

/** The operands as one query sees them. Later queries follow by their strides. */
export class Corner {
  readonly query: Matrix;
  readonly mask: Pointer;
  /** The query's number among `allRows`. */
  readonly number: Expr;
  /** The last key that it may see. */
  readonly lastKey: Expr;

  constructor(
    private readonly args: Sizes,
    readonly starts: Record<SharedBuffer, Pointer>,
    private readonly at: Record<SharedCursor, Expr>,
    head: Expr,
    row: Expr,
  ) {
    const { queryHead, queryRow, queryColumn, maskHead, maskRow } = args;
    const start = starts.query.plus(at.queryAt.add(head.mul(queryHead)).add(row.mul(queryRow)));
    this.query = { start, row: queryRow, column: queryColumn };
    this.mask = starts.mask.plus(at.maskAt.add(head.mul(maskHead)).add(row.mul(maskRow)));
    this.number = at.rowAt.add(head.mul(args.queries)).add(row);
    this.lastKey = row.add(args.diagonal);
  }

  keysFrom(firstKey: Expr): Matrix {
    const { keyRow: row, keyColumn: column } = this.args;
    return { start: this.starts.key.plus(this.at.keyAt.add(firstKey.mul(row))), row, column };
  }

  valuesFrom(firstKey: Expr): Matrix {
    const { valueRow: row, valueColumn: column } = this.args;
    return { start: this.starts.value.plus(this.at.valueAt.add(firstKey.mul(row))), row, column };
  }
}

export const zerosOf = (code: LoopBuilder, lanes: number): Expr =>
  code.literal(0, { dtype: "float32", lanes });
