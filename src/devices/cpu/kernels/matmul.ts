/**
 * Matrix products of any size and strides. A tile packs a block of B into panels that stay in the
 * L2 cache, then runs a few rows of A at a time against each panel with the sums in registers.
 * Each element is summed in order within a block of depth, and blocks are added in order, so the
 * result does not depend on tiles, threads or vector width.
 */

import { type Expr, LoopBuilder, type Pointer } from "../../../compiler/loop/builder.ts";
import { bytesOf, type DType } from "../../../core/dtype.ts";
import { allAxes, elementCount } from "../../../core/shape.ts";
import type { PrimitiveNode } from "../../../ir/primitives.ts";
import { denseView } from "../../../ir/view.ts";
import type { KernelSource } from "../kernel-library.ts";
import type { CpuTarget } from "../toolchain.ts";
import { lanesFor } from "./fused.ts";
import { Layout, type Step, type StepContext, tiled } from "./step.ts";

const registerRows = 6;
const deepestBlock = Number(process.env.KC ?? 256);
/** About half of a small L2 cache. */
const packedBytes = Number(process.env.PB ?? 256) << 10;
const tallestTile = Number(process.env.MC ?? 1026);
/** Rows of a transposed A that are packed together, so that whole cache lines are used. */
const stripRows = 8 * registerRows;
const cacheLine = 64;

/** The cursors are the tile's first row and column, then its offsets into A, B and C. */
const layout = new Layout(
  ["m", "n", "k", "tileRows", "tileColumns", "blockDepth", "aRow", "aColumn", "bRow", "bColumn"],
  3,
  5,
);

interface Shape {
  readonly dtype: DType;
  readonly lanes: number;
  /** The width of a panel, in vectors. */
  readonly vectors: number;
}

/** A block of A, B or C: its first element, and the strides between rows and between columns. */
interface Matrix {
  readonly start: Pointer;
  readonly row: Expr;
  readonly column: Expr;
}

class MatmulCode {
  private readonly width: number;
  private readonly panels: Pointer;
  private readonly strip: Pointer;
  private readonly spill: Pointer;

  constructor(
    private readonly code: LoopBuilder,
    private readonly shape: Shape,
  ) {
    this.width = shape.lanes * shape.vectors;
    this.spill = code.scratch(0, shape.dtype);
    this.strip = code.scratch(4096, shape.dtype);
    this.panels = code.scratch(4096 + 2 * stripRows * deepestBlock * 8, shape.dtype);
  }

  write(): void {
    const { code, shape } = this;
    const { m, n, k, tileRows, tileColumns, blockDepth, aRow, aColumn, bRow, bColumn } =
      layout.values(code);
    const [a, b, c] = layout.pointers(code, [shape.dtype, shape.dtype, shape.dtype]);
    layout.forEachTile(code, ([firstRow, firstColumn, aOffset, bOffset, cOffset]) => {
      const rows = m.sub(firstRow).min(tileRows);
      const columns = n.sub(firstColumn).min(tileColumns);
      code.for(0, k, blockDepth, (level) => {
        const depth = k.sub(level).min(blockDepth);
        this.packPanels(
          { start: b.plus(bOffset.add(level.mul(bRow))), row: bRow, column: bColumn },
          depth,
          columns,
        );
        code.for(0, rows, stripRows, (top) => {
          const start = a.plus(aOffset.add(top.mul(aRow)).add(level.mul(aColumn)));
          const target = c.plus(cOffset.add(top.mul(n)));
          const height = rows.sub(top).min(stripRows);
          this.multiplyStrip(
            { start, row: aRow, column: aColumn },
            target,
            n,
            { height, depth, columns },
            level.gt(0),
          );
        });
      });
    });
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
        for (let line = 0; line < width; line += cacheLine / bytesOf(this.shape.dtype)) {
          b.start.prefetch(level.add(4).mul(b.row).add(left).add(line));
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
  private packStrip(a: Matrix, height: Expr, depth: Expr): void {
    const { code } = this;
    code.for(0, depth, 1, (level) => {
      const column = a.start.plus(level.mul(a.column));
      code.for(0, height, registerRows, (top) => {
        column.prefetch(top.add(stripRows).mul(a.row));
        const value = column.load(top.mul(a.row), 8, { stride: a.row, count: height.sub(top) });
        this.strip.store(top.mul(depth.add(1)).add(level.mul(registerRows)), value);
      });
    });
  }

  private multiplyStrip(
    a: Matrix,
    c: Pointer,
    cRow: Expr,
    { height, depth, columns }: Record<"height" | "depth" | "columns", Expr>,
    accumulate: Expr,
  ): void {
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
          for (const row of allAxes(registerRows)) target.prefetch(cRow.mul(row).add(width - 1));
          ahead?.(top, left);
          const sums = this.multiplyPanel(sources, step, this.panels.plus(left.mul(depth)), depth);
          this.writeBack(sums, target, cRow, rows, columns.sub(left), accumulate);
        });
      });
    // Rows past the end repeat the last one, and their sums are dropped.
    const inPlace = (top: Expr, rows: Expr) =>
      allAxes(registerRows).map((row) => a.start.plus(top.add(rows.sub(1).min(row)).mul(a.row)));
    const prefetchNextRows = (top: Expr, left: Expr) => {
      for (const row of allAxes(registerRows))
        a.start.prefetch(
          top
            .add(registerRows + row)
            .mul(a.row)
            .add(left),
        );
    };
    const packed = (top: Expr) =>
      allAxes(registerRows).map((row) => this.strip.plus(top.mul(depth.add(1)).add(row)));
    code.if(
      a.column.eq(1),
      () => sweep(inPlace, 1, prefetchNextRows),
      () => {
        this.packStrip(a, height, depth);
        sweep(packed, registerRows);
      },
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
    code.for(0, depth, 1, multiplyLevel, Number(process.env.UN ?? 4));
    return sums;
  }

  private writeBack(
    sums: Expr[][],
    c: Pointer,
    cRow: Expr,
    rows: Expr,
    columns: Expr,
    accumulate: Expr,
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
    const writeEdge = () => {
      storeAll(spill, code.index(width), false);
      code.for(0, rows, 1, (row) => {
        code.for(0, columns.min(width), lanes, (left) => {
          const [at, which] = [row.mul(cRow).add(left), { count: columns.sub(left) }];
          const sum = code.mutable(spill.load(row.mul(width).add(left), lanes));
          code.if(accumulate, () => sum.set(c.load(at, lanes, which).add(sum)));
          c.store(at, sum, which);
        });
      });
    };
    const writeWhole = () =>
      code.if(
        accumulate,
        () => storeAll(c, cRow, true),
        () => storeAll(c, cRow, false),
      );
    code.if(rows.eq(registerRows).and(columns.ge(width)), writeWhole, writeEdge);
  }
}

/** As many vectors as leave registers for B and A, or fewer if they would only hold padding. */
function shapeFor(dtype: DType, columns: number, target: CpuTarget): Shape {
  const lanes = lanesFor([dtype], target);
  let vectors = target.vectorRegisters / 8;
  while (vectors > 1 && columns <= (lanes * vectors) / 2) vectors /= 2;
  return { dtype, lanes, vectors };
}

export function matmulSource(shape: Shape): KernelSource {
  return {
    key: `matmul ${JSON.stringify(shape)}`,
    build: () => LoopBuilder.build((code) => new MatmulCode(code, shape).write()),
  };
}

const roundUp = (value: number, multiple: number): number => Math.ceil(value / multiple) * multiple;

/** Cuts `extent` into equal parts of at most `most`, each a multiple of `unit`. */
const evenPart = (extent: number, parts: number, unit: number): number =>
  roundUp(extent / parts, unit);

export function matmulStep(node: PrimitiveNode, context: StepContext): Step {
  const [a, b] = node.operands;
  const batch = a.view.shape.slice(0, -2);
  const [m, k] = a.view.shape.slice(-2);
  const n = b.view.shape[batch.length + 1];
  const [aRow, aColumn] = a.view.strides.slice(-2);
  const [bRow, bColumn] = b.view.strides.slice(-2);
  const shape = shapeFor(node.dtype, n, context.target);
  const width = shape.lanes * shape.vectors;

  const blockDepth = evenPart(k, Math.ceil(k / deepestBlock), 1);
  const widest = Math.max(width, packedBytes / bytesOf(node.dtype) / Math.max(blockDepth, 64));
  let [rowParts, columnParts] = [Math.ceil(m / tallestTile), Math.ceil(n / widest)];
  // Splitting rows packs B again, and splitting columns reads A again: split the longer side.
  const tiles = () => elementCount(batch) * rowParts * columnParts;
  const unevenlyShared = () => tiles() < 8 * context.threads && tiles() % context.threads !== 0;
  while (unevenlyShared() && m / rowParts + n / columnParts > stripRows) {
    if (m / rowParts > 2 * (n / columnParts) || n / columnParts <= width) rowParts++;
    else columnParts++;
  }
  const [tileRows, tileColumns] = [
    evenPart(m, rowParts, registerRows),
    evenPart(n, columnParts, width),
  ];

  const cStrides = denseView([...batch, m, n]).strides;
  const grid = [
    tiled(n, tileColumns, [0, 1, 0, bColumn, 1]),
    tiled(m, tileRows, [1, 0, aRow, 0, n]),
    ...batch
      .map((size, axis) =>
        tiled(size, 1, [0, 0, a.view.strides[axis], b.view.strides[axis], cStrides[axis]]),
      )
      .reverse(),
  ];
  const values = { m, n, k, tileRows, tileColumns, blockDepth, aRow, aColumn, bRow, bColumn };
  const places = [
    context.place(a.node, a.view.offset),
    context.place(b.node, b.view.offset),
    context.place(node),
  ];
  const vectorSteps =
    (elementCount(batch) * roundUp(m, registerRows) * roundUp(n, width) * k) / shape.lanes;
  return {
    ...layout.write(values, places, grid),
    source: matmulSource(shape),
    nanoseconds: vectorSteps / 4 + 50,
  };
}
