/**
 * Attention for a few queries, as in decoding, which is bound by reading the keys and values. Lanes
 * lie along the depth. A tile has one part of the keys, so that even one head keeps all threads
 * busy, and `merge.ts` joins the parts. The queries that share keys read them together.
 *
 *     for (a few of the tile's heads and queries at once) {
 *       for (key) scores[key] = dot(query, keys[key]);
 *       weigh(scores);
 *       mean[:] = sum(scores[key] * values[key][:]);
 *     }
 */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../core/shape.ts";
import type { KernelSource } from "../../kernel-library.ts";
import { swappedBlocks } from "../matmul/panels.ts";
import type { Matrix } from "../matmul/shape.ts";
import { forEachVector, Layout, routine } from "../step.ts";
import { entryAt } from "./merge.ts";
import { type Rows, scratchArrays, staged, stagedRow, widened } from "./scratch.ts";
import {
  Corner,
  type Shape,
  sharedBuffers,
  sharedCursors,
  sharedDTypes,
  sharedSizes,
  zerosOf,
} from "./shape.ts";
import { masked, OnlineSoftmax } from "./softmax.ts";

/** It decides the order of each sum. */
export const partKeys = 128;

/** Of keys, and of vectors of values: enough sums for each query that none waits for itself. */
export const sumsAtOnce = 4;

const sizes = [...sharedSizes, "tileHeads", "parts"] as const;

export const thinLayout = new Layout({
  sizes,
  buffers: [...sharedBuffers, "entries"],
  cursors: [...sharedCursors, "part"],
});

export interface ThinShape extends Shape {
  /** Whether keys and values have unit stride along their depth, or must be copied. */
  readonly dense: boolean;
  readonly queriesAtOnce: number;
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

interface Part {
  readonly firstKey: Expr;
  readonly count: Expr;
  readonly keys: Rows;
  readonly values: Rows;
}

type Scratch = "partials" | "scores" | "peaks" | "totals" | "queries" | "keys" | "values";

class ThinCode {
  private readonly args: Record<(typeof sizes)[number], Expr>;
  /** Scores lie as `[vector of keys][query][lane]`. */
  private readonly scratch: Record<Scratch, Pointer>;
  private readonly softmax: OnlineSoftmax;

  constructor(
    private readonly code: LoopBuilder,
    private readonly shape: ThinShape,
  ) {
    const { lanes, queriesAtOnce } = shape;
    this.args = thinLayout.sizes(code);
    this.scratch = scratchArrays(code, {
      scores: queriesAtOnce * partKeys,
      partials: queriesAtOnce * lanes * lanes,
      peaks: queriesAtOnce * lanes,
      totals: queriesAtOnce * lanes,
      queries: queriesAtOnce * stagedRow,
      keys: partKeys * stagedRow,
      values: partKeys * stagedRow,
    });
    this.softmax = new OnlineSoftmax(code, lanes, this.scratch.peaks, this.scratch.totals);
  }

  write(): void {
    const { code, args, scratch } = this;
    const { lanes, queriesAtOnce } = this.shape;
    const starts = thinLayout.pointers(code, { ...sharedDTypes(this.shape), entries: "float32" });
    thinLayout.forEachTile(code, (at) => {
      const cornerAt = (row: Expr) =>
        new Corner(args, starts, at, row.div(args.queries), row.rem(args.queries));
      const part = this.partAt(cornerAt(code.index(0)), at.part.mul(partKeys));
      const rows = args.heads.sub(at.firstHead).min(args.tileHeads).mul(args.queries);
      code.for(0, rows, queriesAtOnce, (top) => {
        // Queries past the end repeat the last one.
        const corners = allAxes(queriesAtOnce).map((row) =>
          cornerAt(top.add(row).min(rows.sub(1))),
        );
        const entries = corners.map(({ number }) => entryAt(starts.entries, args, number, at.part));
        this.score(corners, part);
        this.weigh(corners, part);
        this.mix(
          entries.map(({ mean }) => mean),
          part,
        );
        for (const [row, { peak, total }] of entries.entries()) {
          peak.store(0, scratch.peaks.load(row * lanes));
          total.store(0, scratch.totals.load(row * lanes));
        }
      });
    });
  }

  private partAt(corner: Corner, firstKey: Expr): Part {
    const { code, args, scratch } = this;
    const { lanes, dense, half } = this.shape;
    const count = args.keys.sub(firstKey).min(partKeys);
    const inRows = (matrix: Matrix, columns: Expr, spare: Pointer): Rows =>
      dense ? matrix : staged(code, matrix, spare, { rows: count, columns, lanes, half });
    return {
      firstKey,
      count,
      keys: inRows(corner.keysFrom(firstKey), args.depth, scratch.keys),
      values: inRows(corner.valuesFrom(firstKey), args.valueDepth, scratch.values),
    };
  }

  /** A vector of a key or a value. */
  private read(row: Pointer, at: Expr, count?: Expr): Expr {
    const { lanes, dense, half } = this.shape;
    return widened(row.load(at, lanes, { count }), dense ? half : undefined);
  }

  private sums(count: number) {
    const { code, shape } = this;
    return allAxes(shape.queriesAtOnce).map(() =>
      allAxes(count).map(() => code.mutable(zerosOf(code, shape.lanes))),
    );
  }

  /** Keys past the end repeat the last one. Meanwhile it fetches their values. */
  private score(corners: readonly Corner[], { keys, values, count: height }: Part): void {
    const { code, args, scratch } = this;
    const { lanes, queriesAtOnce } = this.shape;
    const queries = corners.map(({ query: { start, column: stride } }, row) => {
      const copy = scratch.queries.plus(row * stagedRow);
      code.for(0, args.depth, lanes, (at) =>
        copy.store(at, start.load(at.mul(stride), lanes, { stride, count: args.depth.sub(at) })),
      );
      return copy;
    });
    const partialAt = (row: number, key: Expr) => key.add(row * lanes).mul(lanes);
    code.for(0, height, lanes, (first) => {
      code.for(0, lanes, sumsAtOnce, (top) => {
        const numbers = allAxes(sumsAtOnce).map((at) => first.add(top).add(at).min(height.sub(1)));
        const rows = numbers.map((key) => keys.start.plus(key.mul(keys.row)));
        const later = numbers.map((key) => values.start.plus(key.mul(values.row)));
        const sums = this.sums(sumsAtOnce);
        forEachVector(code, args.depth, lanes, (at, count) => {
          const parts = queries.map((query) => query.load(at, lanes));
          for (const [index, from] of rows.entries()) {
            const key = this.read(from, at, count);
            later[index].prefetch(at);
            for (const [row, own] of sums.entries())
              own[index].set(key.mulAdd(parts[row], own[index]));
          }
        });
        for (const [row, own] of sums.entries()) {
          for (const [index, sum] of own.entries())
            scratch.partials.store(partialAt(row, top.add(index)), sum);
        }
      });
      code.for(0, queriesAtOnce, 1, (row) => {
        const partials = allAxes(lanes).map((key) =>
          scratch.partials.load(row.mul(lanes).add(key).mul(lanes), lanes),
        );
        scratch.scores.store(first.mul(queriesAtOnce).add(row.mul(lanes)), laneSums(partials));
      });
    });
  }

  private weigh(corners: readonly Corner[], { firstKey, count: keys }: Part): void {
    const { code, softmax } = this;
    const { lanes, queriesAtOnce } = this.shape;
    const stride = this.args.maskColumn;
    const scale = corners[0].starts.scale.load(0);
    const seen = corners.map(({ lastKey }) =>
      lastKey.add(1).sub(firstKey).min(keys).max(0).to("int32"),
    );
    const finish = (raw: Expr, group: Expr, row: number) => {
      const [key, { mask }, score] = [group.mul(lanes), corners[row], code.mutable(raw.mul(scale))];
      const eachOwn = () =>
        mask.load(firstKey.add(key).mul(stride), lanes, { stride, count: keys.sub(key) });
      code.if(
        stride.eq(0),
        () => score.set(masked(score, mask.load(0).widen(lanes))),
        () => score.set(masked(score, eachOwn())),
      );
      const position = code.laneIndex({ dtype: "int32", lanes }).add(key.to("int32"));
      return position.lt(seen[row]).select(score, -Infinity);
    };
    const count = keys.add(lanes - 1).div(lanes);
    softmax.reset(code.index(queriesAtOnce * lanes));
    softmax.weigh(
      { start: this.scratch.scores, count, vectors: queriesAtOnce, finish, across: acrossLanes },
      code.index(0),
    );
  }

  /** Sums the weighted values. Meanwhile it fetches the keys of the next part. */
  private mix(means: readonly Pointer[], { keys, values, count: height }: Part): void {
    const { code } = this;
    const { lanes, queriesAtOnce } = this.shape;
    const { valueDepth } = this.args;
    const mixColumns = (left: Expr, vectors: number, count?: Expr) => {
      const sums = this.sums(vectors);
      const columns = allAxes(vectors).map((vector) => left.add(vector * lanes));
      code.for(0, height, 1, (key) => {
        const from = values.start.plus(key.mul(values.row));
        const later = keys.start.plus(key.add(partKeys).mul(keys.row));
        const scores = this.scratch.scores.plus(
          key
            .and(-lanes)
            .mul(queriesAtOnce - 1)
            .add(key),
        );
        const weights = means.map((_, row) => scores.load(row * lanes).widen(lanes));
        for (const [vector, column] of columns.entries()) {
          const value = this.read(from, column, count);
          later.prefetch(column);
          for (const [row, own] of sums.entries())
            own[vector].set(value.mulAdd(weights[row], own[vector]));
        }
      });
      for (const [row, own] of sums.entries()) {
        for (const [vector, sum] of own.entries())
          means[row].store(columns[vector], sum, { count });
      }
    };
    const whole = valueDepth.and(-sumsAtOnce * lanes);
    code.for(0, whole, sumsAtOnce * lanes, (left) => mixColumns(left, sumsAtOnce));
    code.for(whole, valueDepth, lanes, (left) => mixColumns(left, 1, valueDepth.sub(left)));
  }
}

export const thinSource = (shape: ThinShape): KernelSource =>
  routine(`thin attention ${JSON.stringify(shape)}`, (code) => new ThinCode(code, shape).write());
