/**
 * Attention for a few queries, as in decoding, which is bound by reading the keys and values. Lanes
 * lie along the depth, and the heads that share a block of keys use it while it is in the cache.
 *
 *     result = 0;
 *     for (each block of keys)
 *       for (each head and query of the tile) {
 *         for (key) scores[key] = dot(query, keys[key]);
 *         kept = weigh(scores);
 *         result[:] = kept * result[:] + sum(scores[key] * values[key][:]);
 *       }
 */

import {
  type Expr,
  type Lanes,
  LoopBuilder,
  type Pointer,
} from "../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../core/shape.ts";
import type { KernelSource } from "../../kernel-library.ts";
import { swappedBlocks } from "../matmul/panels.ts";
import type { Matrix } from "../matmul/shape.ts";
import { forEachVector } from "../step.ts";
import { type Rows, scratchArrays, staged, stagedRow } from "./scratch.ts";
import {
  attentionLayout,
  forEachTile,
  matricesFrom,
  mostTileRows,
  type Shape,
  type Sizes,
  type Tile,
} from "./shape.ts";
import { masked, OnlineSoftmax } from "./softmax.ts";

/** At a depth of 64, these keys and their values stay in the L1 cache. It decides the order of each sum. */
const keyBlock = 48;

/** Enough sums at once that none waits for itself. */
const keysAtOnce = 4;
const vectorsAtOnce = [8, 4, 2];

export interface ThinShape extends Shape {
  /** Whether queries, keys and values all have unit stride along their depth, or must be copied. */
  readonly dense: boolean;
}

/** Lane `i` of the result is the sum of the lanes of vector `i`. */
function laneSums(vectors: readonly Expr[]): Expr {
  if (vectors.length === 1) return vectors[0];
  const half = vectors.length / 2;
  const folded = allAxes(half).map((at) => {
    const [lower, upper] = swappedBlocks(vectors[at], vectors[at + half], half);
    return lower.add(upper);
  });
  return laneSums(folded);
}

/** Leaves the result in every lane. */
function acrossLanes(partial: Expr, join: (a: Expr, b: Expr) => Expr): Expr {
  let vector = partial;
  for (let half = vector.lanes / 2; half >= 1; half /= 2)
    vector = join(vector, vector.shuffle(allAxes(vector.lanes).map((lane) => lane ^ half)));
  return vector;
}

interface Block {
  readonly firstKey: Expr;
  readonly count: Expr;
  readonly keys: Rows;
  readonly values: Rows;
}

type Scratch = "partials" | "scores" | "peaks" | "totals" | "query" | "keys" | "values";

class ThinCode {
  private readonly args: Sizes;
  private readonly scratch: Record<Scratch, Pointer>;
  private readonly softmax: OnlineSoftmax;
  private readonly zero: Expr;

  constructor(
    private readonly code: LoopBuilder,
    private readonly shape: ThinShape,
  ) {
    const { lanes } = shape;
    this.args = attentionLayout.sizes(code);
    this.zero = code.literal(0, { dtype: "float32", lanes });
    this.scratch = scratchArrays(code, {
      scores: keyBlock,
      partials: keyBlock * lanes,
      peaks: mostTileRows * lanes,
      totals: mostTileRows * lanes,
      query: stagedRow,
      keys: keyBlock * stagedRow,
      values: keyBlock * stagedRow,
    });
    this.softmax = new OnlineSoftmax(code, lanes, this.scratch.peaks, this.scratch.totals);
  }

  write(): void {
    const { code, args } = this;
    const { lanes } = this.shape;
    forEachTile(code, this.shape, args, (tile) => {
      this.softmax.reset(tile.heads.mul(tile.rows).mul(lanes));
      code.for(0, args.keys, keyBlock, (firstKey) => {
        const block = this.blockAt(tile, firstKey);
        code.for(0, tile.heads, 1, (head) =>
          code.for(0, tile.rows, 1, (row) => this.attend(tile, head, row, block)),
        );
      });
    });
  }

  private blockAt(tile: Tile, firstKey: Expr): Block {
    const { args, scratch } = this;
    const count = args.keys.sub(firstKey).min(keyBlock);
    const { keys, values } = matricesFrom(tile, args, firstKey);
    return {
      firstKey,
      count,
      keys: this.inRows(keys, count, args.depth, scratch.keys),
      values: this.inRows(values, count, args.valueDepth, scratch.values),
    };
  }

  private inRows(matrix: Matrix, rows: Expr, columns: Expr, spare: Pointer): Rows {
    const { lanes, dense } = this.shape;
    return dense ? matrix : staged(this.code, matrix, spare, { rows, columns, lanes });
  }

  private attend(tile: Tile, head: Expr, row: Expr, block: Block): void {
    const { code, args } = this;
    const { lanes } = this.shape;
    const { firstKey, count: keys } = block;
    const start = tile.query.plus(head.mul(args.queryHead).add(row.mul(args.queryRow)));
    const query = { start, row: code.index(0), column: args.queryColumn };
    this.score(this.inRows(query, code.index(1), args.depth, this.scratch.query).start, block);

    const mask = tile.mask.plus(head.mul(args.maskHead).add(row.mul(args.maskRow)));
    const seen = tile.lastKey.add(row).add(1).sub(firstKey).min(keys).max(0).to("int32");
    const finish = (raw: Expr, group: Expr) => {
      const [key, stride] = [group.mul(lanes), args.maskColumn];
      const own = mask.load(firstKey.add(key).mul(stride), lanes, { stride, count: keys.sub(key) });
      const position = code.laneIndex({ dtype: "int32", lanes }).add(key.to("int32"));
      return position.lt(seen).select(masked(raw.mul(tile.scale), own), -Infinity);
    };
    const count = keys.add(lanes - 1).div(lanes);
    const [kept] = this.softmax.weigh(
      { start: this.scratch.scores, count, vectors: 1, finish, across: acrossLanes },
      head.mul(tile.rows).add(row).mul(lanes),
    );

    const result = tile.result.plus(head.mul(args.queries).add(row).mul(args.valueDepth));
    this.mix(block, (at, sum, which) => {
      const earlier = code.mutable(this.zero);
      code.if(firstKey.gt(0), () => earlier.set(result.load(at, lanes, which)));
      result.store(at, earlier.mulAdd(kept, sum), which);
    });
  }

  /** Keys past the end repeat the last one. */
  private score(query: Pointer, { keys, count: height }: Block): void {
    const { code, args } = this;
    const { lanes } = this.shape;
    const { partials, scores } = this.scratch;
    code.for(0, height.add(lanes - 1).and(-lanes), keysAtOnce, (top) => {
      const rows = allAxes(keysAtOnce).map((at) =>
        keys.start.plus(top.add(at).min(height.sub(1)).mul(keys.row)),
      );
      const sums = rows.map(() => code.mutable(this.zero));
      forEachVector(code, args.depth, lanes, (at, count) => {
        const part = query.load(at, lanes, { count });
        for (const [index, sum] of sums.entries())
          sum.set(rows[index].load(at, lanes, { count }).mulAdd(part, sum));
      });
      for (const [index, sum] of sums.entries()) partials.store(top.add(index).mul(lanes), sum);
    });
    code.for(0, height, lanes, (top) => {
      const vectors = allAxes(lanes).map((at) => partials.load(top.add(at).mul(lanes), lanes));
      scores.store(top, laneSums(vectors));
    });
  }

  /** Sums the weighted values, in as many columns at once as are left. */
  private mix(
    { values, count: keys }: Block,
    keep: (at: Expr, sum: Expr, which: Lanes) => void,
  ): void {
    const { code } = this;
    const { lanes } = this.shape;
    const { valueDepth } = this.args;
    const mixColumns = (left: Expr, vectors: number, count?: Expr) => {
      const sums = allAxes(vectors).map(() => code.mutable(this.zero));
      const columnOf = (vector: number) => left.add(vector * lanes);
      code.for(0, keys, 1, (key) => {
        const [weight, row] = [
          this.scratch.scores.load(key),
          values.start.plus(key.mul(values.row)),
        ];
        for (const [vector, sum] of sums.entries())
          sum.set(row.load(columnOf(vector), lanes, { count }).mulAdd(weight, sum));
      });
      for (const [vector, sum] of sums.entries()) keep(columnOf(vector), sum, { count });
    };
    let done = code.index(0);
    for (const vectors of vectorsAtOnce) {
      const whole = valueDepth.and(-vectors * lanes);
      code.for(done, whole, vectors * lanes, (left) => mixColumns(left, vectors));
      done = whole;
    }
    code.for(done, valueDepth, lanes, (left) => mixColumns(left, 1, valueDepth.sub(left)));
  }
}

export function thinSource(shape: ThinShape): KernelSource {
  return {
    key: `thin attention ${JSON.stringify(shape)}`,
    build: () => LoopBuilder.build((code) => new ThinCode(code, shape).write()),
  };
}
