/**
 * The frame of a product whose operands are 32-bit words of several narrow numbers: A in rows, and
 * B in panels. A block of sums stays in registers for the whole depth, so a tile's B should fit L2.
 *
 *     for (each strip of columns in the tile)
 *       for (each few rows) c[rows][strip] = epilogue(sums(a[rows], b[strip]));
 */

import type { FusedKernel } from "../../../../compiler/kernel.ts";
import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { allAxes, elementCount, type Shape } from "../../../../core/shape.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { denseView } from "../../../../ir/view.ts";
import {
  accessesOf,
  Epilogue,
  type EpilogueTemplate,
  epilogueTemplate,
} from "../matmul/epilogue.ts";
import { vectorStarts } from "../matmul/packed.ts";
import { type BufferRef, Layout, routine, type Step, type StepContext, tiled } from "../step.ts";

/** The block of sums that is held in registers. */
export interface Block {
  readonly dtype: "float32" | "int32";
  readonly lanes: number;
  readonly vectors: number;
  readonly rows: number;
}

/** Rows past the end repeat the last one, and so do vectors. */
export interface Operands {
  readonly rows: readonly Pointer[];
  readonly vectors: readonly Pointer[];
}

/** What differs between kinds of product. */
export interface Summation {
  /** How many rows `prepare` takes at once: a multiple of the block's. */
  readonly groupRows?: number;
  prepare?(firstRow: Pointer, vectors: readonly Pointer[]): void;
  /** `top` counts from the group's first row. */
  sums(operands: Operands, top: Expr): Expr[][];
  end?(): void;
}

export interface Kind<Size extends string> {
  /** Equal for equal code. */
  readonly key: string;
  readonly block: Block;
  /** The arguments that only this kind takes. */
  readonly sizes: Record<Size, number>;
  begin(code: LoopBuilder, sizes: Record<Size | "rowWords" | "columnWords", Expr>): Summation;
}

/** Strides are in words. */
export interface Product {
  readonly batch: Shape;
  readonly m: number;
  readonly n: number;
  readonly rowWords: number;
  readonly columnWords: number;
  readonly a: { readonly place: BufferRef; readonly strides: Shape };
  readonly b: { readonly place: BufferRef; readonly strides: Shape };
  /** For one row and one column, on one core. */
  readonly nanoseconds: number;
  readonly groupRows?: number;
}

/** A kind's own scratch begins here. */
export const spillBytes = 4096;

/** Of a tile's A, which is read again for each strip. */
const mostTileBytes = 256 << 10;
const longestTileNs = 10e6;
const tilesPerThread = 4;

const common = ["m", "n", "rowWords", "columnWords", "tileRows", "tileColumns"] as const;

const layoutOf = (own: readonly string[], extras: number) =>
  new Layout({
    sizes: [...common, ...own, ...allAxes(extras).map((at) => `extraRow${at}`)],
    buffers: ["a", "b", "c"],
    cursors: ["firstRow", "firstColumn", "aOffset", "bOffset", "cOffset"],
    extras,
  });

function write<Size extends string>(
  code: LoopBuilder,
  kind: Kind<Size>,
  template?: EpilogueTemplate,
) {
  const { block } = kind;
  const [{ dtype, lanes }, width] = [block, block.lanes * block.vectors];
  const extraDTypes = template?.accesses.map((access) => access.dtype) ?? [];
  const layout = layoutOf(Object.keys(kind.sizes), extraDTypes.length);
  const sizes = layout.sizes(code);
  const { m, n, rowWords, columnWords, tileRows, tileColumns } = sizes;
  const { a, b, c } = layout.pointers(code, { a: "int32", b: "int32", c: dtype });
  const extras = layout.extraPointers(code, extraDTypes);
  const [summation, spill] = [kind.begin(code, sizes), code.scratch(0, dtype)];
  const { groupRows = block.rows } = summation;

  layout.forEachTile(code, ({ firstRow, firstColumn, aOffset, bOffset, cOffset }, offsets) => {
    const corners = extras.map((extra, at) => extra.plus(offsets[at]));
    const rowStrides = extras.map((_, at) => sizes[`extraRow${at}`]);
    const epilogue = template && new Epilogue(template, corners, rowStrides);
    const [endRow, endColumn] = [
      firstRow.add(tileRows).min(m),
      firstColumn.add(tileColumns).min(n),
    ];
    const rowAt = (row: Expr) => a.plus(aOffset.add(row.mul(rowWords)), { pinned: true });
    const writeVectors = (top: Expr, left: Expr) =>
      code.for(top, top.add(block.rows).min(m), 1, (row) =>
        code.for(left, left.add(width).min(n), lanes, (column) => {
          const sums = spill.load(row.sub(top).mul(width).add(column.sub(left)), lanes);
          const count = n.sub(column);
          if (epilogue) epilogue.movedBy(row, column).apply(sums, count);
          else c.store(cOffset.add(row.mul(n)).add(column), sums, { count });
        }),
      );
    const writeOut = (top: Expr, left: Expr) => {
      if (!epilogue) return writeVectors(top, left);
      code.if(
        top.add(block.rows).le(m).and(left.add(width).le(n)),
        () => epilogue.movedBy(top, left).applyToRows(code, spill, block),
        () => writeVectors(top, left),
      );
    };
    const matrix = { start: b.plus(bOffset), columns: n, columnLength: columnWords };
    code.for(firstColumn, endColumn, width, (left) => {
      const vectors = vectorStarts(matrix, left, block);
      code.for(firstRow, endRow, groupRows, (group) => {
        summation.prepare?.(rowAt(group), vectors);
        code.for(group, group.add(groupRows).min(m), block.rows, (top) => {
          const rows = allAxes(block.rows).map((row) => rowAt(top.add(row).min(m.sub(1))));
          const sums = summation.sums({ rows, vectors }, top.sub(group));
          for (const [at, sum] of sums.flat().entries()) spill.store(at * lanes, sum);
          writeOut(top, left);
        });
      });
    });
  });
  summation.end?.();
}

/** Equal parts of at most `most`, as multiples of `unit`. */
function partOf(extent: number, most: number, unit: number): number {
  const units = Math.ceil(extent / unit);
  return unit * Math.ceil(units / Math.ceil(units / Math.max(1, Math.floor(most / unit))));
}

export function dotStep<Size extends string>(
  node: PrimitiveNode,
  epilogue: FusedKernel | undefined,
  product: Product,
  kind: Kind<Size>,
  context: StepContext,
): Step {
  const { batch, m, n, rowWords, columnWords, a, b, groupRows = kind.block.rows } = product;
  const width = kind.block.lanes * kind.block.vectors;
  const nanoseconds = elementCount(batch) * m * n * product.nanoseconds + 50;
  const longest = Math.min(longestTileNs, nanoseconds / context.threads / tilesPerThread);
  const mostRows = Math.min(mostTileBytes / 4 / rowWords, longest / width / product.nanoseconds);
  const tileRows = partOf(m, mostRows, groupRows);
  // Single strips share out best, and a ticket takes several if they are short.
  const tileColumns = Math.max(width, 16);

  const extras = accessesOf(epilogue);
  const cStrides = denseView([...batch, m, n]).strides;
  const alongBatch = (extent: number, axis: number) => ({
    extent,
    strides: { aOffset: a.strides[axis], bOffset: b.strides[axis], cOffset: cStrides[axis] },
    extraStrides: extras.map(({ view }) => view.strides[axis]),
  });
  const still = extras.map(() => 0);
  const extraRows = extras.map(({ view }, at) => [`extraRow${at}`, view.strides.at(-2)]);
  const template = epilogue && epilogueTemplate(epilogue, node);
  const own = { m, n, rowWords, columnWords, tileRows, tileColumns, ...kind.sizes };
  return {
    ...layoutOf(Object.keys(kind.sizes), extras.length).write({
      sizes: { ...own, ...Object.fromEntries(extraRows) },
      places: { a: a.place, b: b.place, c: context.place(node) },
      extraPlaces: extras.map((extra) => context.place(extra.node, extra.view.offset)),
      grid: [
        tiled({ extent: n, size: tileColumns, strides: { firstColumn: 1 }, extraStrides: still }),
        tiled({ extent: m, size: tileRows, strides: { firstRow: 1 }, extraStrides: still }),
        ...batch.map(alongBatch).reverse().map(tiled),
      ],
    }),
    source: routine(`${kind.key} ${JSON.stringify([kind.block, template])}`, (code) =>
      write(code, kind, template),
    ),
    nanoseconds,
  };
}
