/**
 * Matrix products of any size and strides. A tile packs a block of B into panels that stay in the
 * L2 cache, then runs a few rows of A at a time against each panel with the sums in registers.
 * Each element is summed in order within a block of depth, and blocks are added in order, so the
 * result does not depend on tiles, threads or vector width.
 *
 *     for (level = 0; level < k; level += blockDepth) {
 *       panels = pack(b[level ...][the tile's columns]);
 *       for (row = 0; row < tileRows; row += registerRows)
 *         for (each panel) {
 *           for (l in the block) sums[i][:] += a[row + i][l] * panel[l][:];
 *           c[row + i][:] += sums[i][:];  // After the last block, through the epilogue.
 *         }
 *     }
 */

import { type Expr, LoopBuilder, type Pointer } from "../../../../compiler/loop/builder.ts";
import { bytesOf } from "../../../../core/dtype.ts";
import { allAxes } from "../../../../core/shape.ts";
import type { KernelSource } from "../../kernel-library.ts";
import { cacheLine } from "../step.ts";
import { Epilogue } from "./epilogue.ts";
import { leftTiles, type Rows } from "./left.ts";
import { storedDType } from "./right.ts";
import { type Levels, type Right, rightOf } from "./right-blocks.ts";
import { leastSums, matmulLayout, type Shape, scratchAt, stripRows } from "./shape.ts";

/** Where one call of the micro-kernel puts its sums. */
interface Target {
  readonly c: Pointer;
  readonly stride: Expr;
  readonly rows: Expr;
  readonly columns: Expr;
  /** Whether C already holds the sums of earlier blocks. */
  readonly accumulate: Expr;
  /** It runs only if this block is the last. */
  readonly epilogue: Epilogue | undefined;
  readonly isLast: Expr;
}

class MatmulCode {
  private readonly width: number;
  private readonly spill: Pointer;

  constructor(
    private readonly code: LoopBuilder,
    private readonly shape: Shape,
  ) {
    this.width = shape.lanes * shape.vectors;
    this.spill = code.scratch(scratchAt.spill, shape.dtype);
  }

  write(): void {
    const { code, shape, width } = this;
    const { registerRows } = shape;
    const extraDTypes = shape.epilogue?.accesses.map(({ dtype }) => dtype) ?? [];
    const layout = matmulLayout(extraDTypes.length);
    const args = layout.sizes(code);
    const { m, n, k, tileRows, tileColumns, blockDepth, bRow, bColumn } = args;
    const { dtype } = shape;
    const { a, b, c } = layout.pointers(code, { a: dtype, b: storedDType(shape), c: dtype });
    const extras = layout.extraPointers(code, extraDTypes);
    layout.forEachTile(code, ({ firstRow, firstColumn, aOffset, bOffset, cOffset }, offsets) => {
      const corners = extras.map((extra, at) => extra.plus(offsets[at]));
      const rowStrides = extras.map((_, at) => args[`extraRow${at}`]);
      const epilogue = shape.epilogue && new Epilogue(shape.epilogue, corners, rowStrides);
      const rows = m.sub(firstRow).min(tileRows);
      const columns = n.sub(firstColumn).min(tileColumns);
      const panelCount = columns.add(width - 1).div(width);
      const tile = { code, args, a: a.plus(aOffset), firstRow, rows, registerRows };
      const blockAt = leftTiles[shape.left](tile);
      code.for(0, k, blockDepth, (level) => {
        const depth = k.sub(level).min(blockDepth);
        const isLast = level.add(depth).ge(k);
        const block = { start: b.plus(bOffset.add(level.mul(bRow))), row: bRow, column: bColumn };
        // After the last block comes, most likely, the tile to the right.
        const ahead = isLast.select(columns.mul(bColumn).sub(level.mul(bRow)), depth.mul(bRow));
        const right = rightOf(code, shape, { b: block, firstColumn, columns, depth, rows, ahead });
        const stripAt = blockAt(level, depth);
        code.for(0, rows, stripRows, (stripTop) => {
          const height = rows.sub(stripTop).min(stripRows);
          const rowsAt = stripAt(stripTop, height);
          code.for(0, height, registerRows, (top) => {
            const [row, count] = [stripTop.add(top), height.sub(top).min(registerRows)];
            const sources = rowsAt(top, count);
            code.for(0, columns, width, (left) => {
              const target = {
                c: c.plus(cOffset.add(row.mul(n)).add(left)),
                stride: n,
                rows: count,
                columns: columns.sub(left),
                accumulate: level.gt(0),
                epilogue: epilogue?.movedBy(row, left),
                isLast,
              };
              this.prefetchResults(target);
              sources.prefetch?.(left.div(width), panelCount);
              right.prefetch(row, left);
              this.multiplyPanel(sources, right, left, depth, target);
            });
          });
        });
      });
    });
  }

  private prefetchResults({ c, stride, epilogue, isLast, accumulate }: Target): void {
    const { code, width, shape } = this;
    const eachLine = (fetch: (row: number, column: number) => void) => () => {
      for (const row of allAxes(shape.registerRows)) {
        for (let column = width - 1; column >= 0; column -= cacheLine / bytesOf(shape.dtype))
          fetch(row, column);
      }
    };
    const fetchSums = eachLine((row, column) => c.prefetch(stride.mul(row).add(column)));
    if (epilogue) code.if(accumulate.or(isLast.not()), fetchSums);
    else fetchSums();
    if (epilogue)
      code.if(
        isLast,
        eachLine((row, column) => epilogue.prefetch(row, column)),
      );
  }

  /** The micro-kernel. */
  private multiply(
    { starts, offsetOf }: Rows,
    levels: Levels,
    depth: Expr,
    vectors: number,
  ): Expr[][] {
    const { code, shape } = this;
    const { lanes } = shape;
    const sums = starts.map(() => allAxes(vectors).map(() => code.mutable(code.literal(0, shape))));
    const multiplyLevel = (level: Expr) => {
      const offset = offsetOf(level);
      const bs = levels(level);
      for (const [row, start] of starts.entries()) {
        const element = start.load(offset).widen(lanes);
        for (const [vector, sum] of sums[row].entries()) sum.set(element.mulAdd(bs[vector], sum));
      }
    };
    code.for(0, depth, 1, multiplyLevel, 4);
    return sums;
  }

  /** A narrow last panel is quicker a vector at a time. Sums at any edge go through `spill`. */
  private multiplyPanel(
    sources: Rows,
    right: Right,
    panel: Expr,
    depth: Expr,
    target: Target,
  ): void {
    const { code, width, spill } = this;
    const { lanes, vectors, registerRows } = this.shape;
    const isWhole = target.rows.eq(registerRows).and(target.columns.ge(width));
    const atOnce = () => {
      const sums = this.multiply(
        sources,
        right.vectorsAt(panel, code.index(0), vectors),
        depth,
        vectors,
      );
      code.if(
        isWhole,
        () => this.writeWhole(sums, target),
        () => this.store(sums, spill, code.index(width)),
      );
    };
    const byVectors = () =>
      code.for(0, target.columns, lanes, (left) => {
        const sums = this.multiply(sources, right.vectorsAt(panel, left, 1), depth, 1);
        this.store(sums, spill.plus(left), code.index(width));
      });
    const narrow = Math.ceil((vectors * registerRows) / leastSums) - 1;
    if (narrow > 0) code.if(target.columns.le(narrow * lanes), byVectors, atOnce);
    else atOnce();
    code.if(isWhole.not(), () => this.writeEdge(target));
  }

  /** With `earlier`, it adds what C holds. */
  private store(sums: Expr[][], to: Pointer, stride: Expr, earlier?: Target): void {
    const { lanes } = this.shape;
    for (const [row, vectors] of sums.entries()) {
      for (const [vector, sum] of vectors.entries()) {
        const held = earlier?.c.load(earlier.stride.mul(row).add(vector * lanes), lanes);
        to.store(stride.mul(row).add(vector * lanes), held ? held.add(sum) : sum);
      }
    }
  }

  private writeWhole(sums: Expr[][], target: Target): void {
    const { code, width, spill, shape } = this;
    const { c, stride, accumulate, epilogue, isLast } = target;
    const storeSums = (to: Pointer, toStride: Expr) =>
      code.if(
        accumulate,
        () => this.store(sums, to, toStride, target),
        () => this.store(sums, to, toStride),
      );
    const finish = () => {
      storeSums(spill, code.index(width));
      epilogue?.applyToRows(code, spill, { ...shape, rows: shape.registerRows });
    };
    if (epilogue) code.if(isLast, finish, () => storeSums(c, stride));
    else storeSums(c, stride);
  }

  private writeEdge({ c, stride, rows, columns, accumulate, epilogue, isLast }: Target): void {
    const { code, width, spill } = this;
    const { lanes } = this.shape;
    code.for(0, rows, 1, (row) => {
      code.for(0, columns.min(width), lanes, (left) => {
        const [at, which] = [row.mul(stride).add(left), { count: columns.sub(left) }];
        const sum = code.mutable(spill.load(row.mul(width).add(left), lanes));
        code.if(accumulate, () => sum.set(c.load(at, lanes, which).add(sum)));
        const store = () => c.store(at, sum, which);
        if (epilogue)
          code.if(isLast, () => epilogue.movedBy(row, left).apply(sum, which.count), store);
        else store();
      });
    });
  }
}

export function matmulSource(shape: Shape): KernelSource {
  return {
    key: `matmul ${JSON.stringify(shape)}`,
    build: () => LoopBuilder.build((code) => new MatmulCode(code, shape).write()),
  };
}
