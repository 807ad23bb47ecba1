/** What an attention kernel is specialised on, and the arguments that it takes. */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import type { Matrix } from "../matmul/shape.ts";
import { Layout } from "../step.ts";

/** Of queries and of values. It bounds a tile's scratch, and the rounding error of a score. */
export const deepestHead = 512;

/** The most queries in a tile, over all of its heads. */
export const mostTileRows = 128;

export interface Shape {
  readonly lanes: number;
  /** A bool mask hides keys, and a float one is added to the scores. */
  readonly mask: "bool" | "float32";
}

const sizes = [
  "heads",
  "queries",
  "keys",
  "depth",
  "valueDepth",
  // Query `i` sees no key past `i + diagonal`.
  "diagonal",
  "tileHeads",
  "tileRows",
  "queryHead",
  "queryRow",
  "queryColumn",
  "keyRow",
  "keyColumn",
  "valueRow",
  "valueColumn",
  "maskHead",
  "maskRow",
  "maskColumn",
] as const;

export type Sizes = Record<(typeof sizes)[number], Expr>;

export const attentionLayout = new Layout({
  sizes,
  buffers: ["query", "key", "value", "mask", "scale", "result"],
  cursors: ["firstHead", "firstRow", "queryAt", "keyAt", "valueAt", "maskAt", "resultAt"],
});

/** Some queries of some heads, which all have the same keys and values. Pointers are at its corner. */
export interface Tile extends Record<"query" | "key" | "value" | "mask" | "result", Pointer> {
  readonly heads: Expr;
  readonly rows: Expr;
  /** The last key that the tile's first query may see. */
  readonly lastKey: Expr;
  readonly scale: Expr;
}

/** The keys and the values of a tile, from `firstKey` on. */
export function matricesFrom(
  { key, value }: Tile,
  args: Sizes,
  firstKey: Expr,
): Record<"keys" | "values", Matrix> {
  const { keyRow, keyColumn, valueRow, valueColumn } = args;
  return {
    keys: { start: key.plus(firstKey.mul(keyRow)), row: keyRow, column: keyColumn },
    values: { start: value.plus(firstKey.mul(valueRow)), row: valueRow, column: valueColumn },
  };
}

export function forEachTile(
  code: LoopBuilder,
  { mask }: Shape,
  args: Sizes,
  body: (tile: Tile) => void,
): void {
  const real = "float32";
  const dtypes = { query: real, key: real, value: real, mask, scale: real, result: real } as const;
  const starts = attentionLayout.pointers(code, dtypes);
  attentionLayout.forEachTile(code, (at) =>
    body({
      query: starts.query.plus(at.queryAt),
      key: starts.key.plus(at.keyAt),
      value: starts.value.plus(at.valueAt),
      mask: starts.mask.plus(at.maskAt),
      result: starts.result.plus(at.resultAt),
      heads: args.heads.sub(at.firstHead).min(args.tileHeads),
      rows: args.queries.sub(at.firstRow).min(args.tileRows),
      lastKey: at.firstRow.add(args.diagonal),
      scale: starts.scale.load(0),
    }),
  );
}
