/** What the kernels of `ir/window-routines.ts` share: their arguments, and the walk over a window. */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { bytesOf } from "../../../../core/dtype.ts";
import { allAxes } from "../../../../core/shape.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { patch, type WindowOptions } from "../../../../ir/window-routines.ts";
import { cacheLine, type GridAxis, tiled } from "../step.ts";

const tilesPerThread = 4;
/** A tile cannot be interrupted, and so many terms take about 25 ms. */
const mostTermsInTile = 2 ** 28;

export const slidingSizes = [
  ...["height", "width", "channels"],
  ...["rowFirst", "rowCount", "rowStride", "rowTaps", "rowDilation"],
  ...["columnFirst", "columnCount", "columnStride", "columnTaps", "columnDilation"],
] as const;

export type SlidingSizes = Record<(typeof slidingSizes)[number], Expr>;

export function slidingOf(node: PrimitiveNode, options: WindowOptions) {
  const [batch, height, width, channels] = node.operands[0].view.shape;
  return { ...options, batch, height, width, channels };
}

type Sliding = ReturnType<typeof slidingOf>;

export const patchCursors = ["item", "firstRow", "firstColumn"] as const;

type PatchCursor = (typeof patchCursors)[number];

export function patchGrid(
  { batch, rowCount, columnCount }: Sliding,
  tileRows: number,
): GridAxis<string>[] {
  return [
    tiled({ extent: columnCount, size: patch.columns, strides: { firstColumn: 1 } }),
    tiled({ extent: rowCount, size: tileRows, strides: { firstRow: 1 } }),
    tiled({ extent: batch, strides: { item: 1 } }),
  ];
}

/** For a kernel that computes each position on its own. */
export function tileRowsFor(sliding: Sliding, threads: number): number {
  const { batch, rowCount, columnCount, rowTaps, columnTaps, channels, outputs } = sliding;
  const terms =
    rowCount * Math.min(columnCount, patch.columns) * rowTaps * columnTaps * channels * outputs;
  const parts = Math.max(
    rowCount / patch.rows,
    (tilesPerThread * threads) / batch,
    terms / mostTermsInTile,
  );
  return Math.ceil(rowCount / Math.ceil(parts));
}

/** Some positions of one row, from left to right. */
export interface Positions {
  readonly item: Expr;
  readonly row: Expr;
  readonly columns: readonly Expr[];
}

/** Is given each position's cell as an offset into the image, or null if it is padding. */
type Visit = (position: number, cell: Expr | null) => void;

const isBelow = (index: Expr, size: Expr): Expr => index.to("uint64").lt(size.to("uint64"));

export class Windows {
  constructor(
    private readonly code: LoopBuilder,
    private readonly args: SlidingSizes,
  ) {}

  /** How many positions of the batch come before this one. */
  numberOf(item: Expr, row: Expr, column: Expr): Expr {
    return item.mul(this.args.rowCount).add(row).mul(this.args.columnCount).add(column);
  }

  /** Goes through a tile, `atOnce` positions at a time. Those past the end repeat the last one. */
  forEachPositions(
    tile: Record<PatchCursor, Expr>,
    rows: Expr,
    atOnce: number,
    body: (positions: Positions) => void,
  ): void {
    const { code, args } = this;
    const { item, firstRow, firstColumn } = tile;
    const end = firstColumn.add(patch.columns).min(args.columnCount);
    code.for(firstRow, firstRow.add(rows).min(args.rowCount), 1, (row) =>
      code.for(firstColumn, end, atOnce, (left) =>
        body({ item, row, columns: allAxes(atOnce).map((at) => left.add(at).min(end.sub(1))) }),
      ),
    );
  }

  /** Fetches the cells that the positions one row down will be the first to reach. */
  fetchBelow(image: Pointer, { item, row, columns }: Positions): void {
    const { code, args } = this;
    const span = args.rowTaps.sub(1).mul(args.rowDilation).add(1);
    const end = item
      .mul(args.height)
      .add(row.add(1).mul(args.rowStride))
      .add(args.rowFirst)
      .add(span);
    const length = args.columnStride.min(args.columnTaps).mul(args.channels).mul(columns.length);
    code.for(end.sub(args.rowStride.min(span)), end, 1, (y) => {
      const cell = y.mul(args.width).add(columns[0].mul(args.columnStride));
      this.fetch(image.plus(cell.mul(args.channels)), length);
    });
  }

  fetch(start: Pointer, length: Expr): void {
    this.code.for(0, length, cacheLine / bytesOf(start.dtype), (at) => start.prefetch(at));
  }

  /** In order. `body` is given the tap's number, and a way to visit its cell for any columns. */
  forEachTap(
    item: Expr,
    row: Expr,
    body: (tap: Expr, reach: (columns: readonly Expr[], visit: Visit) => void) => void,
  ): void {
    const { code, args } = this;
    code.for(0, args.rowTaps, 1, (rowTap) => {
      const y = row.mul(args.rowStride).add(args.rowFirst).add(rowTap.mul(args.rowDilation));
      const width = isBelow(y, args.height).select(args.width, 0);
      const line = item.mul(args.height).add(y).mul(args.width);
      code.for(0, args.columnTaps, 1, (columnTap) => {
        const shift = columnTap.mul(args.columnDilation).add(args.columnFirst);
        const start = line.add(shift).mul(args.channels);
        body(rowTap.mul(args.columnTaps).add(columnTap), (columns, visit) => {
          const lefts = columns.map((column) => column.mul(args.columnStride));
          const isInside = (at: number) => isBelow(lefts[at].add(shift), width);
          const inside = (at: number) => visit(at, start.add(lefts[at].mul(args.channels)));
          const oneByOne = () => {
            for (const at of lefts.keys())
              code.if(
                isInside(at),
                () => inside(at),
                () => visit(at, null),
              );
          };
          if (columns.length === 1) return oneByOne();
          const areInside = isInside(0).and(isInside(columns.length - 1));
          code.if(areInside, () => code.interleaved(columns.length, inside), oneByOne);
        });
      });
    });
  }
}
