/**
 * Products of a few rows with a large matrix, which are bound by reading it. So B is read once,
 * where it lies. The sums are in the order of the general kernel, to the bit.
 *
 *     for (each strip: the whole tile, or one vector of dense columns)
 *       for (level = 0; level < k; level += blockDepth) {
 *         sums = 0;
 *         for (l in the block, j in the strip, i < m) sums[i][j] += a[i][l] * b[l][j];
 *         c[i][j] = level > 0 ? c[i][j] + sums[i][j] : sums[i][j];
 *       }
 */

import { type Expr, LoopBuilder, type Pointer } from "../../../../compiler/loop/builder.ts";
import { bytesOf } from "../../../../core/dtype.ts";
import { allAxes } from "../../../../core/shape.ts";
import type { KernelSource } from "../../kernel-library.ts";
import { cacheLine, Layout } from "../step.ts";
import { transposed } from "./panels.ts";
import { type Elements, storedDType, widened } from "./right.ts";
import { deepestBlock } from "./shape.ts";

/** Of one row of a tile's sums, so that they stay in the L1 cache. */
export const widestTileBytes = 4096;

/** Dense rows of B that are read side by side, while as many more are fetched. */
const rowsAtOnce = 8;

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
  // Items of the batch that follow each other down B's columns, and that one tile goes through.
  "parts",
  "aPart",
  "cPart",
] as const;

export const thinLayout = new Layout({
  sizes: names,
  buffers: ["a", "b", "c"],
  cursors: ["firstColumn", "aOffset", "bOffset", "cOffset"],
});

export interface ThinShape extends Elements {
  readonly lanes: number;
  /** Rows past the end repeat the last one, and are dropped. */
  readonly rows: number;
  /** Whether B lies in dense columns. */
  readonly transposed: boolean;
}

/** One block of depth, in one strip. */
interface Block {
  readonly b: Pointer;
  /** Its first level, counted over all the parts. */
  readonly position: Expr;
  readonly depth: Expr;
  readonly columns: Expr;
}

/** Adds the products with a vector of B that lies at `level + step`. */
type Add = (vector: Expr, level: Expr, step?: number) => void;

class ThinCode {
  private readonly args: Record<(typeof names)[number], Expr>;
  private readonly left: Pointer;
  private readonly sums: Pointer;
  private readonly sumsRow: number;
  private readonly spare: Pointer;
  private readonly lineElements: number;
  /** How many levels one vector of a dense column holds. */
  private readonly squareDepth: number;

  constructor(
    private readonly code: LoopBuilder,
    private readonly shape: ThinShape,
  ) {
    this.args = thinLayout.sizes(code);
    // The rows are set apart, so that they fall into different sets of the cache.
    this.sumsRow = (widestTileBytes + 5 * cacheLine) / bytesOf(shape.dtype);
    this.left = code.scratch(0, shape.dtype);
    this.sums = this.left.plus(shape.rows * deepestBlock);
    this.spare = this.sums.plus(shape.rows * this.sumsRow);
    this.lineElements = cacheLine / bytesOf(storedDType(shape));
    this.squareDepth = shape.half ? 2 * shape.lanes : shape.lanes;
  }

  write(): void {
    const { code, shape } = this;
    const { lanes, dtype } = shape;
    const { n, k, tileColumns, blockDepth, aColumn, bRow, bColumn } = this.args;
    const { parts, aPart, cPart } = this.args;
    const { a, b, c } = thinLayout.pointers(code, { a: dtype, b: storedDType(shape), c: dtype });
    const strip = shape.transposed ? code.index(lanes) : tileColumns;
    thinLayout.forEachTile(code, ({ firstColumn, aOffset, bOffset, cOffset }) => {
      const width = n.sub(firstColumn).min(tileColumns);
      code.for(0, width, strip, (left) => {
        const columns = width.sub(left).min(strip);
        code.for(0, parts, 1, (part) =>
          code.for(0, k, blockDepth, (level) => {
            const position = part.mul(k).add(level);
            const block = {
              b: b.plus(bOffset.add(position.mul(bRow)).add(left.mul(bColumn))),
              position,
              depth: k.sub(level).min(blockDepth),
              columns,
            };
            this.begin(block, a.plus(aOffset.add(part.mul(aPart)).add(level.mul(aColumn))));
            if (shape.transposed) this.alongColumns(block);
            else this.alongRows(block);
            this.writeBack(c.plus(cOffset.add(part.mul(cPart)).add(left)), columns, level.gt(0));
          }),
        );
      });
    });
  }

  /** Copies the block of A, so that its elements lie at fixed offsets, and clears the sums. */
  private begin({ depth, columns }: Block, a: Pointer): void {
    const { code, shape } = this;
    const { lanes } = shape;
    const { m, aRow, aColumn } = this.args;
    code.for(0, shape.rows, 1, (row) => {
      const from = a.plus(m.sub(1).min(row).mul(aRow));
      code.for(0, depth, lanes, (at) => {
        const part = from.load(at.mul(aColumn), lanes, { stride: aColumn, count: depth.sub(at) });
        this.left.store(row.mul(deepestBlock).add(at), part);
      });
      code.for(0, columns, lanes, (at) =>
        this.sums.store(row.mul(this.sumsRow).add(at), code.literal(0, shape)),
      );
    });
  }

  private writeBack(c: Pointer, columns: Expr, accumulate: Expr): void {
    const { code, args } = this;
    const { lanes } = this.shape;
    code.for(0, args.m, 1, (row) => {
      const [from, to] = [this.sums.plus(row.mul(this.sumsRow)), c.plus(row.mul(args.n))];
      code.for(0, columns, lanes, (at) => {
        const [sum, which] = [code.mutable(from.load(at, lanes)), { count: columns.sub(at) }];
        code.if(accumulate, () => sum.set(to.load(at, lanes, which).add(sum)));
        to.store(at, sum, which);
      });
    });
  }

  /** What is left at the edges, and all of a B that is dense neither way, goes a vector at a time. */
  private alongRows(block: Block): void {
    const { code, shape } = this;
    const { lanes } = shape;
    const { bRow, bColumn } = this.args;
    const { b, depth, columns } = block;
    const deep = bColumn.eq(1).select(depth.and(-rowsAtOnce), 0);
    const wide = columns.and(-lanes);
    code.for(0, deep, rowsAtOnce, (level) =>
      code.for(0, wide, lanes, (at) =>
        this.withSums(at, (add) => {
          const corner = b.plus(level.mul(bRow).add(at), { pinned: true });
          const ahead = corner.plus(bRow.mul(rowsAtOnce), { pinned: true });
          for (const step of allAxes(rowsAtOnce)) {
            ahead.prefetch(bRow.mul(step));
            add(widened(corner.load(bRow.mul(step), lanes), shape), level, step);
          }
        }),
      ),
    );
    code.for(deep.lt(depth).select(0, wide), columns, lanes, (at) =>
      this.withSums(at, (add) => {
        const which = { stride: bColumn, count: columns.sub(at) };
        code.for(at.lt(wide).select(deep, 0), depth, 1, (level) => {
          const stored = b.load(level.mul(bRow).add(at.mul(bColumn)), lanes, which);
          add(widened(stored, shape), level);
        });
      }),
    );
  }

  /** Square by square. At the edges, a square overlaps the one before, and repeats the last column. */
  private alongColumns(block: Block): void {
    const { code, squareDepth, spare } = this;
    const { lanes } = this.shape;
    const { bColumn } = this.args;
    const { b, depth, columns } = block;
    const deep = columns.eq(lanes).select(depth.and(-squareDepth), 0);
    this.withSums(code.index(0), (add) => {
      code.for(0, deep, squareDepth, (level) => {
        const corner = b.plus(level, { pinned: true });
        const lines = allAxes(lanes).map((line) => corner.load(bColumn.mul(line), squareDepth));
        this.eachLevel(lines, this.ahead(block, level), (vector, step) => add(vector, level, step));
      });
      code.for(deep, depth, squareDepth, (next) => {
        const level = next.min(depth.sub(squareDepth)).max(0);
        const count = depth.sub(level).min(squareDepth);
        const lines = allAxes(lanes).map((line) =>
          b.load(columns.sub(1).min(line).mul(bColumn).add(level), squareDepth, { count }),
        );
        this.eachLevel(lines, this.ahead(block, next), (vector, step) =>
          spare.store(step * lanes, vector),
        );
        code.for(next.sub(level), count, 1, (step) =>
          add(spare.load(step.mul(lanes), lanes), level.add(step)),
        );
      });
    });
  }

  /** A square fetches its share of the next strip in the order of memory, which is twice as fast as its own. */
  private ahead({ b, position }: Block, level: Expr): Pointer {
    const { lanes } = this.shape;
    const { k, parts, bColumn } = this.args;
    const [done, run] = [position.add(level).mul(lanes), k.mul(parts)];
    return b.plus(done.div(run).add(lanes).mul(bColumn).add(done.rem(run)).sub(position));
  }

  /** Half floats are transposed in pairs, which halves the shuffles. */
  private eachLevel(
    lines: readonly Expr[],
    ahead: Pointer,
    visit: (vector: Expr, step: number) => void,
  ): void {
    const { shape } = this;
    const vectors = transposed(shape.half ? lines.map((line) => line.regrouped("uint32")) : lines);
    for (const step of allAxes(this.squareDepth)) {
      const vector = vectors[shape.half ? step >> 1 : step];
      if ((step * shape.lanes) % this.lineElements === 0) ahead.prefetch(step * shape.lanes);
      visit(widened(shape.half && step & 1 ? vector.shr(16) : vector, shape), step);
    }
  }

  /** Holds the sums of one vector of columns in registers while `body` adds to them. */
  private withSums(at: Expr, body: (add: Add) => void): void {
    const { lanes, rows } = this.shape;
    const own = this.sums.plus(at);
    const sums = allAxes(rows).map((row) => this.code.mutable(own.load(row * this.sumsRow, lanes)));
    body((vector, level, step = 0) => {
      const a = this.left.plus(level);
      for (const [row, sum] of sums.entries())
        sum.set(
          a
            .load(row * deepestBlock + step)
            .widen(lanes)
            .mulAdd(vector, sum),
        );
    });
    for (const [row, sum] of sums.entries()) own.store(row * this.sumsRow, sum);
  }
}

export function thinSource(shape: ThinShape): KernelSource {
  return {
    key: `thin matmul ${JSON.stringify(shape)}`,
    build: () => LoopBuilder.build((code) => new ThinCode(code, shape).write()),
  };
}
