/**
 * Matrix products of any size and strides. A tile packs a block of B into panels that stay in the
 * L2 cache, then runs a few rows of A at a time against each panel with the sums in registers.
 * Each element is summed in order within a block of depth, and blocks are added in order, so the
 * result does not depend on tiles, threads or vector width.
 */

import { type Expr, LoopBuilder, type Pointer } from "../../../compiler/loop/builder.ts";
import { bytesOf, type DType } from "../../../core/dtype.ts";
import { allAxes } from "../../../core/shape.ts";
import type { KernelSource } from "../kernel-library.ts";
import { Epilogue, type EpilogueTemplate } from "./matmul-epilogue.ts";
import { Layout } from "./step.ts";

export const registerRows = 6;
export const deepestBlock = 256;
/** Rows of a transposed A that are packed together, so that whole cache lines are used. */
export const stripRows = 8 * registerRows;
const cacheLine = 64;
/** More would stall the micro-kernel behind them. */
const mostPrefetchesAtOnce = 24;

const sizeNames = [
  "m",
  "n",
  "k",
  "tileRows",
  "tileColumns",
  "blockDepth",
  "aRow",
  "aColumn",
  "bRow",
  "bColumn",
];

/** The cursors are the tile's first row and column, then its offsets into A, B, C and each extra. */
export function matmulLayout(extras: number): Layout<string> {
  return new Layout(
    [...sizeNames, ...allAxes(extras).map((at) => `extraRow${at}`)],
    3 + extras,
    5 + extras,
  );
}

export interface Shape {
  readonly dtype: DType;
  readonly lanes: number;
  /** The width of a panel, in vectors. */
  readonly vectors: number;
  readonly epilogue?: EpilogueTemplate;
}

/** A block of A, B or C: its first element, and the strides between rows and between columns. */
interface Matrix {
  readonly start: Pointer;
  readonly row: Expr;
  readonly column: Expr;
}

/** Some rows of a tile, at one block of depth. */
interface Strip {
  readonly height: Expr;
  /** The rows of A from the strip's first on, all of which may be read. */
  readonly remaining: Expr;
  readonly depth: Expr;
  readonly columns: Expr;
  /** Whether C already holds the sums of earlier blocks. */
  readonly accumulate: Expr;
  /** Placed at the strip's corner. It runs only if this block is the last. */
  readonly epilogue: Epilogue | undefined;
  readonly isLast: Expr;
  meanwhile(row: Expr, left: Expr): void;
}

class MatmulCode {
  private readonly width: number;
  private readonly lineElements: number;
  private readonly panels: Pointer;
  private readonly strip: Pointer;
  private readonly spill: Pointer;

  constructor(
    private readonly code: LoopBuilder,
    private readonly shape: Shape,
  ) {
    this.width = shape.lanes * shape.vectors;
    this.lineElements = cacheLine / bytesOf(shape.dtype);
    this.spill = code.scratch(0, shape.dtype);
    this.strip = code.scratch(4096, shape.dtype);
    this.panels = code.scratch(4096 + 2 * stripRows * deepestBlock * 8, shape.dtype);
  }

  write(): void {
    const { code, shape } = this;
    const extraDTypes = shape.epilogue?.accesses.map(({ dtype }) => dtype) ?? [];
    const layout = matmulLayout(extraDTypes.length);
    const values = layout.values(code);
    const { m, n, k, tileRows, tileColumns, blockDepth, aRow, aColumn, bRow, bColumn } = values;
    const [a, b, c, ...extras] = layout.pointers(code, [
      shape.dtype,
      shape.dtype,
      shape.dtype,
      ...extraDTypes,
    ]);
    layout.forEachTile(code, ([firstRow, firstColumn, aOffset, bOffset, cOffset, ...offsets]) => {
      const corners = extras.map((extra, at) => extra.plus(offsets[at]));
      const rowStrides = extras.map((_, at) => values[`extraRow${at}`]);
      const epilogue = shape.epilogue && new Epilogue(shape.epilogue, corners, rowStrides);
      const rows = m.sub(firstRow).min(tileRows);
      const columns = n.sub(firstColumn).min(tileColumns);
      code.for(0, k, blockDepth, (level) => {
        const depth = k.sub(level).min(blockDepth);
        const block = { start: b.plus(bOffset.add(level.mul(bRow))), row: bRow, column: bColumn };
        this.packPanels(block, depth, columns);
        // After the last block comes, most likely, the tile to the right.
        const ahead = level
          .add(depth)
          .lt(k)
          .select(depth.mul(bRow), columns.mul(bColumn).sub(level.mul(bRow)));
        const fetchNextBlock = this.prefetcher(
          { ...block, start: block.start.plus(ahead) },
          depth,
          rows,
        );
        code.for(0, rows, stripRows, (top) => {
          const start = a.plus(aOffset.add(top.mul(aRow)).add(level.mul(aColumn)));
          const target = { start: c.plus(cOffset.add(top.mul(n))), row: n, column: code.index(1) };
          const height = rows.sub(top).min(stripRows);
          this.multiplyStrip({ start, row: aRow, column: aColumn }, target, {
            height,
            remaining: m.sub(firstRow).sub(top),
            depth,
            columns,
            accumulate: level.gt(0),
            epilogue: epilogue?.movedBy(top, 0),
            isLast: level.add(depth).ge(k),
            meanwhile: (row, left) => fetchNextBlock(top.add(row), left),
          });
        });
      });
    });
  }

  /** Spreads the fetching of a block of B over the micro-kernel calls that come before its turn. */
  private prefetcher(b: Matrix, depth: Expr, rows: Expr): (row: Expr, left: Expr) => void {
    const { code, width, lineElements } = this;
    const linesAcross = Math.ceil(width / lineElements);
    const lines = depth.mul(linesAcross);
    const share = lines
      .div(rows.add(registerRows - 1).div(registerRows))
      .add(1)
      .min(mostPrefetchesAtOnce);
    return (row, left) => {
      const first = row.div(registerRows).mul(share);
      const panel = b.start.plus(left.mul(b.column));
      code.for(first, first.add(share).min(lines), 1, (line) => {
        const byRows = line
          .div(linesAcross)
          .mul(b.row)
          .add(line.rem(linesAcross).mul(lineElements));
        const byColumns = line.rem(width).mul(b.column).add(line.div(width).mul(lineElements));
        panel.prefetch(b.column.eq(1).select(byRows, byColumns));
      });
    };
  }

  /** Lays B out as `[panel][depth][width]`, with zeros past its last column. */
  private packPanels(b: Matrix, depth: Expr, columns: Expr): void {
    const { code, width, panels } = this;
    const { lanes, vectors } = this.shape;
    const copy = (
      level: Expr,
      left: Expr,
      vector: number,
      which: { stride?: Expr; count?: Expr },
    ) => {
      const from = left.add(vector * lanes);
      const count = which.count?.sub(from);
      const value = b.start.load(level.mul(b.row).add(which.stride?.mul(from) ?? from), lanes, {
        ...which,
        count,
      });
      panels.store(
        left
          .mul(depth)
          .add(level.mul(width))
          .add(vector * lanes),
        value,
      );
    };
    const whole = b.column.eq(1).select(columns.sub(columns.rem(width)), 0);
    code.for(0, depth, 1, (level) => {
      code.for(0, whole, width, (left) => {
        for (let line = 0; line < width; line += this.lineElements) {
          b.start.prefetch(level.add(8).mul(b.row).add(left).add(line));
        }
        for (const vector of allAxes(vectors)) copy(level, left, vector, {});
      });
    });
    code.for(whole, columns, width, (left) => {
      for (const vector of allAxes(vectors)) {
        code.for(0, depth, 1, (level) =>
          copy(level, left, vector, { stride: b.column, count: columns }),
        );
      }
    });
  }

  /** Lays rows of A out as `[group][depth][registerRows]`. Each store's spare lanes are overwritten. */
  private packStrip(a: Matrix, height: Expr, remaining: Expr, depth: Expr): void {
    const { code } = this;
    code.for(0, depth, 1, (level) => {
      const column = a.start.plus(level.mul(a.column));
      code.for(0, height, registerRows, (top) => {
        column.prefetch(top.add(stripRows).mul(a.row));
        const value = column.load(top.mul(a.row), 8, { stride: a.row, count: remaining.sub(top) });
        this.strip.store(top.mul(depth.add(1)).add(level.mul(registerRows)), value);
      });
    });
  }

  private multiplyStrip(a: Matrix, { start: c, row: cRow }: Matrix, strip: Strip): void {
    const { height, remaining, depth, columns } = strip;
    const { code, width } = this;
    const sweep = (
      rowsAt: (top: Expr, rows: Expr) => Pointer[],
      step: number,
      ahead?: (top: Expr, left: Expr) => void,
    ) =>
      code.for(0, height, registerRows, (top) => {
        const rows = height.sub(top).min(registerRows);
        const sources = rowsAt(top, rows);
        code.for(0, columns, width, (left) => {
          const target = c.plus(top.mul(cRow).add(left));
          const epilogue = strip.epilogue?.movedBy(top, left);
          this.prefetchResults(
            { start: target, row: cRow, column: code.index(1) },
            { ...strip, epilogue },
          );
          ahead?.(top, left);
          strip.meanwhile(top, left);
          const sums = this.multiplyPanel(sources, step, this.panels.plus(left.mul(depth)), depth);
          this.writeBack(sums, target, cRow, rows, columns.sub(left), { ...strip, epilogue });
        });
      });
    // Rows past the end repeat the last one, and their sums are dropped.
    const inPlace = (top: Expr, rows: Expr) =>
      allAxes(registerRows).map((row) => a.start.plus(top.add(rows.sub(1).min(row)).mul(a.row)));
    const { lineElements } = this;
    // Each panel fetches its share of the next rows.
    const share = depth.div(columns.add(width - 1).div(width)).add(1);
    const prefetchNextRows = (top: Expr, left: Expr) => {
      const first = left.div(width).mul(share);
      code.for(first, first.add(share), lineElements, (level) => {
        for (const row of allAxes(registerRows))
          a.start.prefetch(
            top
              .add(registerRows + row)
              .mul(a.row)
              .add(level),
          );
      });
    };
    const packed = (top: Expr) =>
      allAxes(registerRows).map((row) => this.strip.plus(top.mul(depth.add(1)).add(row)));
    code.if(
      a.column.eq(1),
      () => sweep(inPlace, 1, prefetchNextRows),
      () => {
        this.packStrip(a, height, remaining, depth);
        sweep(packed, registerRows);
      },
    );
  }

  private prefetchResults(c: Matrix, { epilogue, isLast, accumulate }: Strip): void {
    const { code, width, lineElements } = this;
    const eachLine = (fetch: (row: number, column: number) => void) => () => {
      for (const row of allAxes(registerRows)) {
        for (let column = width - 1; column >= 0; column -= lineElements) fetch(row, column);
      }
    };
    const fetchSums = eachLine((row, column) => c.start.prefetch(c.row.mul(row).add(column)));
    code.if(epilogue ? accumulate.or(isLast.not()) : code.literal(true, isLast), fetchSums);
    if (epilogue)
      code.if(
        isLast,
        eachLine((row, column) => epilogue.prefetch(row, column)),
      );
  }

  /** The micro-kernel. */
  private multiplyPanel(
    rows: readonly Pointer[],
    step: number,
    panel: Pointer,
    depth: Expr,
  ): Expr[][] {
    const { code, shape, width } = this;
    const { lanes, vectors } = shape;
    const sums = rows.map(() => allAxes(vectors).map(() => code.mutable(code.literal(0, shape))));
    const multiplyLevel = (level: Expr) => {
      const bs = allAxes(vectors).map((vector) =>
        panel.load(level.mul(width).add(vector * lanes), lanes),
      );
      for (const [index, row] of rows.entries()) {
        const element = row.load(level.mul(step)).widen(lanes);
        for (const [vector, sum] of sums[index].entries()) sum.set(element.mulAdd(bs[vector], sum));
      }
    };
    code.for(0, depth, 1, multiplyLevel, 4);
    return sums;
  }

  private writeBack(
    sums: Expr[][],
    c: Pointer,
    cRow: Expr,
    rows: Expr,
    columns: Expr,
    { accumulate, epilogue, isLast }: Strip,
  ): void {
    const { code, width, spill } = this;
    const { lanes } = this.shape;
    const storeAll = (to: Pointer, stride: Expr, add: boolean) => {
      for (const [row, vectors] of sums.entries()) {
        for (const [vector, sum] of vectors.entries()) {
          const at = stride.mul(row).add(vector * lanes);
          to.store(at, add ? to.load(at, lanes).add(sum) : sum);
        }
      }
    };
    const writeByVector = () => {
      storeAll(spill, code.index(width), false);
      code.for(0, rows, 1, (row) => {
        code.for(0, columns.min(width), lanes, (left) => {
          const [at, which] = [row.mul(cRow).add(left), { count: columns.sub(left) }];
          const sum = code.mutable(spill.load(row.mul(width).add(left), lanes));
          code.if(accumulate, () => sum.set(c.load(at, lanes, which).add(sum)));
          const store = () => c.store(at, sum, which);
          if (epilogue)
            code.if(isLast, () => epilogue.movedBy(row, left).apply(sum, which.count), store);
          else store();
        });
      });
    };
    const writeWhole = () =>
      code.if(
        accumulate,
        () => storeAll(c, cRow, true),
        () => storeAll(c, cRow, false),
      );
    const whole = rows.eq(registerRows).and(columns.ge(width));
    code.if(epilogue ? whole.and(isLast.not()) : whole, writeWhole, writeByVector);
  }
}

export function matmulSource(shape: Shape): KernelSource {
  return {
    key: `matmul ${JSON.stringify(shape)}`,
    build: () => LoopBuilder.build((code) => new MatmulCode(code, shape).write()),
  };
}
