/**
 * Products of a few rows with a large matrix, which are bound by reading it. So B is read once,
 * where it lies. The sums are in the order of the general kernel, to the bit.
 *
 *     for (level = 0; level < k; level += blockDepth) {
 *       sums = 0;
 *       for (l in the block, j in the tile's columns, i < m) sums[i][j] += a[i][l] * b[l][j];
 *       c[i][j] = level > 0 ? c[i][j] + sums[i][j] : sums[i][j];
 *     }
 */

import { type Expr, LoopBuilder, type Pointer } from "../../../../compiler/loop/builder.ts";
import { bytesOf, type DType } from "../../../../core/dtype.ts";
import { allAxes, elementCount } from "../../../../core/shape.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { productOf, thinRows } from "../../../../ir/product.ts";
import { lanesFor } from "../fused.ts";
import { Layout, placesOf, type Step, type StepContext, tiled } from "../step.ts";
import { transposed } from "./panels.ts";
import { blockDepthOf } from "./shape.ts";

/** The sums of a tile stay in the L1 cache. */
const widestTileBytes = 4096;

const names = [
  "m",
  "n",
  "k",
  "tileColumns",
  "blockDepth",
  "aRow",
  "aColumn",
  "bRow",
  "bColumn",
] as const;

const layout = new Layout({
  sizes: names,
  buffers: ["a", "b", "c"],
  cursors: ["firstColumn", "aOffset", "bOffset", "cOffset"],
});

interface Shape {
  readonly dtype: DType;
  readonly lanes: number;
  /** Rows past the end repeat the last one, and are dropped. */
  readonly rows: number;
}

interface Block {
  readonly rows: readonly Pointer[];
  readonly b: Pointer;
  readonly depth: Expr;
  readonly columns: Expr;
}

class ThinCode {
  private readonly args: Record<(typeof names)[number], Expr>;
  private readonly sums: Pointer[];

  constructor(
    private readonly code: LoopBuilder,
    private readonly shape: Shape,
  ) {
    this.args = layout.sizes(code);
    this.sums = allAxes(shape.rows).map((row) =>
      code.scratch(row * (widestTileBytes + 320), shape.dtype),
    );
  }

  write(): void {
    const { code, shape, sums } = this;
    const { lanes, dtype } = shape;
    const { m, n, k, tileColumns, blockDepth, aRow, aColumn, bRow } = this.args;
    const { a, b, c } = layout.pointers(code, { a: dtype, b: dtype, c: dtype });
    layout.forEachTile(code, ({ firstColumn, aOffset, bOffset, cOffset }) => {
      const columns = n.sub(firstColumn).min(tileColumns);
      code.for(0, k, blockDepth, (level) => {
        code.for(0, columns, lanes, (at) => {
          for (const row of sums) row.store(at, code.literal(0, shape));
        });
        const start = a.plus(aOffset.add(level.mul(aColumn)));
        this.multiply({
          rows: sums.map((_, row) => start.plus(m.sub(1).min(row).mul(aRow))),
          b: b.plus(bOffset.add(level.mul(bRow))),
          depth: k.sub(level).min(blockDepth),
          columns,
        });
        for (const [row, from] of sums.entries()) {
          const to = c.plus(cOffset.add(n.mul(row)));
          code.for(0, m.gt(row).select(columns, 0), lanes, (at) => {
            const [sum, which] = [code.mutable(from.load(at, lanes)), { count: columns.sub(at) }];
            code.if(level.gt(0), () => sum.set(to.load(at, lanes, which).add(sum)));
            to.store(at, sum, which);
          });
        }
      });
    });
  }

  /** Whole squares of B go by its layout, and its edges a vector at a time. */
  private multiply(block: Block): void {
    const { code } = this;
    const { lanes } = this.shape;
    const { bRow, bColumn } = this.args;
    const { b, depth, columns } = block;
    const deep = bColumn.eq(1).or(bRow.eq(1)).select(depth.and(-lanes), 0);
    const wide = columns.and(-lanes);
    const square = (level: Expr, at: Expr, stride: Expr) => {
      const corner = b.plus(level.mul(bRow).add(at.mul(bColumn)));
      return allAxes(lanes).map((line) => corner.load(stride.mul(line), lanes));
    };
    const alongRows = () =>
      code.for(0, deep, lanes, (level) =>
        code.for(0, wide, lanes, (at) => this.add(block, level, at, square(level, at, bRow))),
      );
    const alongColumns = () =>
      code.for(0, wide, lanes, (at) =>
        code.for(0, deep, lanes, (level) => {
          // The next columns are too far away for the hardware to foresee.
          const next = b.plus(at.add(lanes).mul(bColumn).add(level));
          for (const line of allAxes(lanes)) next.prefetch(bColumn.mul(line));
          this.add(block, level, at, transposed(square(level, at, bColumn)));
        }),
      );
    code.if(bColumn.eq(1), alongRows, alongColumns);
    code.for(0, columns, lanes, (at) => {
      const which = { stride: bColumn, count: columns.sub(at) };
      code.for(at.lt(wide).select(deep, 0), depth, 1, (level) => {
        const vector = b.load(level.mul(bRow).add(at.mul(bColumn)), lanes, which);
        this.add(block, level, at, [vector]);
      });
    });
  }

  /** `vectors` are consecutive levels of B. */
  private add({ rows }: Block, level: Expr, at: Expr, vectors: readonly Expr[]): void {
    const { lanes } = this.shape;
    this.code.interleaved(rows.length, (row) => {
      const sum = vectors.reduce(
        (total, vector, step) =>
          rows[row].load(level.add(step).mul(this.args.aColumn)).widen(lanes).mulAdd(vector, total),
        this.sums[row].load(at, lanes),
      );
      this.sums[row].store(at, sum);
    });
  }
}

export function thinStep(node: PrimitiveNode, context: StepContext): Step {
  const {
    dtype,
    operands: [a, b],
  } = node;
  const { batch, m, n, k, rows, depth } = productOf(node);
  const [bRow, bColumn] = b.view.strides.slice(-2);
  const shape = { dtype, lanes: lanesFor([dtype], context.target), rows: m === 1 ? 1 : thinRows };
  const parts = Math.max(
    Math.ceil((n * bytesOf(dtype)) / widestTileBytes),
    Math.ceil((2 * context.threads) / elementCount(batch)),
  );
  const tileColumns = Math.ceil(n / parts / 16) * 16;
  const [aRow, aColumn] = [rows.strides[0], depth.strides[0]];
  const [left, right, result] = placesOf(node, context);
  const blockDepth = blockDepthOf(k);
  const alongBatch = (extent: number, axis: number) => ({
    extent,
    strides: {
      aOffset: a.view.strides[axis],
      bOffset: b.view.strides[axis],
      cOffset: elementCount(batch.slice(axis + 1)) * m * n,
    },
  });
  return {
    ...layout.write({
      sizes: { m, n, k, tileColumns, blockDepth, aRow, aColumn, bRow, bColumn },
      places: { a: left, b: right, c: result },
      grid: [
        tiled({
          extent: n,
          size: tileColumns,
          strides: { firstColumn: 1, bOffset: bColumn, cOffset: 1 },
        }),
        ...batch.map(alongBatch).reverse().map(tiled),
      ],
    }),
    source: {
      key: `thin matmul ${JSON.stringify(shape)}`,
      build: () => LoopBuilder.build((code) => new ThinCode(code, shape).write()),
    },
    nanoseconds: elementCount(batch) * (n * k * 0.2 + 30),
  };
}
