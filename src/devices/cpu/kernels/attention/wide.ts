/**
 * Attention for many queries. Lanes are queries, so softmax never looks across a vector.
 *
 *     panels = the tile's queries, transposed;  means = 0;
 *     for (each block of keys and values, copied to scratch)
 *       for (each panel that may see some of them) {
 *         for (key, l < depth) scores[key][:] += keys[key][l] * panel[l][:];
 *         kept = weigh(scores);
 *         for (j < valueDepth) means[j][:] = kept * means[j][:] + sum(values[key][j] * scores[key][:]);
 *       }
 *     result = means, transposed;
 */

import { type Expr, LoopBuilder, type Pointer } from "../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../core/shape.ts";
import type { KernelSource } from "../../kernel-library.ts";
import { type Rows, scratchArrays, staged, stagedRow, transpose } from "./scratch.ts";
import {
  attentionLayout,
  deepestHead,
  forEachTile,
  matricesFrom,
  mostTileRows,
  type Shape,
  type Sizes,
  type Tile,
} from "./shape.ts";
import { masked, OnlineSoftmax } from "./softmax.ts";

/** It decides the order of each sum. */
const keyBlock = 96;

/** The width of a panel, in vectors. */
export const panelVectors = 2;

export interface WideShape extends Shape {
  /** Rows of sums that the micro-kernel holds. It divides `keyBlock`. */
  readonly registerRows: number;
}

/** Some of the tile's queries, and the keys of one block that they may see. */
interface Meeting {
  readonly top: Expr;
  readonly firstKey: Expr;
  readonly count: Expr;
  readonly keys: Rows;
  readonly values: Rows;
}

/** Element `[i, l]` lies at `start[i * row + l * level]`. */
interface Left {
  readonly start: Pointer;
  readonly rows: Expr;
  readonly row: Expr;
  readonly depth: Expr;
  readonly level: Expr;
}

type Scratch =
  "panels" | "means" | "scores" | "keys" | "values" | "spare" | "taint" | "peaks" | "totals";

class WideCode {
  private readonly args: Sizes;
  private readonly width: number;
  private readonly scratch: Record<Scratch, Pointer>;
  private readonly softmax: OnlineSoftmax;
  /** Rows of a panel, with room for the squares and the register rows that overhang. */
  private readonly panelDepth: Expr;

  constructor(
    private readonly code: LoopBuilder,
    private readonly shape: WideShape,
  ) {
    const { lanes } = shape;
    this.args = attentionLayout.sizes(code);
    this.width = lanes * panelVectors;
    this.panelDepth = this.args.depth
      .max(this.args.valueDepth)
      .add(2 * lanes)
      .and(-lanes);
    const deepestPanel = deepestHead + 2 * lanes;
    this.scratch = scratchArrays(code, {
      peaks: mostTileRows,
      totals: mostTileRows,
      scores: keyBlock * this.width,
      taint: deepestHead,
      keys: keyBlock * stagedRow,
      values: keyBlock * stagedRow,
      spare: deepestPanel * this.width,
      panels: deepestPanel * mostTileRows,
      means: deepestPanel * mostTileRows,
    });
    this.softmax = new OnlineSoftmax(code, lanes, this.scratch.peaks, this.scratch.totals);
  }

  write(): void {
    const { code, args, width, scratch } = this;
    const { lanes } = this.shape;
    forEachTile(code, this.shape, args, (tile) => {
      const panelRows = tile.rows.add(width - 1).and(-width);
      code.for(0, panelRows, width, (top) => this.begin(tile, top));
      this.softmax.reset(panelRows);
      const seen = this.keysSeen(tile, panelRows.sub(width));
      code.for(0, seen, keyBlock, (firstKey) => {
        const rows = seen.sub(firstKey).min(keyBlock);
        const block = matricesFrom(tile, args, firstKey);
        const keys = staged(code, block.keys, scratch.keys, { rows, columns: args.depth, lanes });
        const values = staged(code, block.values, scratch.values, {
          rows,
          columns: args.valueDepth,
          lanes,
        });
        code.for(0, panelRows, width, (top) => {
          const count = this.keysSeen(tile, top).sub(firstKey).min(keyBlock);
          code.if(count.gt(0), () => this.attend(tile, { top, firstKey, count, keys, values }));
        });
      });
      this.finish(tile, panelRows);
    });
  }

  private keysSeen({ lastKey }: Tile, top: Expr): Expr {
    return lastKey.add(top).add(this.width).min(this.args.keys).max(0);
  }

  private panelAt(panels: Pointer, top: Expr): Pointer {
    return panels.plus(top.mul(this.panelDepth));
  }

  /** Queries past the end are zeros, and are dropped. */
  private begin(tile: Tile, top: Expr): void {
    const { code, args, width, panelDepth } = this;
    const { lanes } = this.shape;
    const { spare, panels, means } = this.scratch;
    const { queryRow: row, queryColumn: column, depth: columns } = args;
    const rows = tile.rows.sub(top).min(width);
    const from = { start: tile.query.plus(top.mul(row)), row, column };
    const queries = staged(code, from, spare, { rows, columns, lanes });
    this.clear(spare.plus(rows.mul(queries.row)), queries.row.mul(rows.neg().add(width)));
    const panel = { start: this.panelAt(panels, top), row: code.index(width) };
    transpose(code, queries, panel, { rows: panel.row, columns, lanes });
    this.clear(this.panelAt(means, top), panelDepth.mul(width));
  }

  private attend(tile: Tile, meeting: Meeting): void {
    const { code, args, scratch } = this;
    const { lanes } = this.shape;
    const { top, count, keys, values } = meeting;
    const unit = code.index(1);
    const left = { ...keys, rows: count, depth: args.depth, level: unit };
    this.multiply(left, this.panelAt(scratch.panels, top), (at, sum) =>
      scratch.scores.store(at, sum),
    );
    const kept = this.softmax.weigh(
      {
        start: scratch.scores,
        count,
        vectors: panelVectors,
        finish: this.finisher(tile, meeting),
        across: (partial) => partial,
      },
      top,
    );
    const columns = {
      start: values.start,
      rows: args.valueDepth,
      row: unit,
      depth: count,
      level: values.row,
    };
    const means = this.panelAt(scratch.means, top);
    this.multiply(columns, scratch.scores, (at, sum, vector) =>
      means.store(at, means.load(at, lanes).mulAdd(kept[vector], sum)),
    );
  }

  private finisher({ mask, rows, lastKey, scale }: Tile, { top, firstKey }: Meeting) {
    const { code, args, width } = this;
    const { lanes } = this.shape;
    const corner = mask.plus(top.mul(args.maskRow).add(firstKey.mul(args.maskColumn)));
    // Key `l` of the block is hidden from the panel's queries before `l + late`.
    const late = firstKey.sub(lastKey).sub(top).max(-keyBlock).min(width).to("int32");
    const lane = code.laneIndex({ dtype: "int32", lanes });
    const lastSeen = allAxes(panelVectors).map((vector) => lane.add(vector * lanes).sub(late));
    return (raw: Expr, key: Expr, vector: number): Expr => {
      const score = code.mutable(raw.mul(scale));
      const at = key.mul(args.maskColumn);
      const which = { stride: args.maskRow, count: rows.sub(top).sub(vector * lanes) };
      const eachOwn = () => corner.load(at.add(args.maskRow.mul(vector * lanes)), lanes, which);
      code.if(
        args.maskRow.eq(0),
        () => score.set(masked(score, corner.load(at).widen(lanes))),
        () => score.set(masked(score, eachOwn())),
      );
      return lastSeen[vector].lt(key.to("int32")).select(-Infinity, score);
    };
  }

  /** The micro-kernel. Rows past the end repeat the last one, and `keep` must have room for them. */
  private multiply(
    { start, rows, row, depth, level }: Left,
    panel: Pointer,
    keep: (at: Expr, sum: Expr, vector: number) => void,
  ): void {
    const { code, width } = this;
    const { lanes, registerRows } = this.shape;
    const zero = code.literal(0, { dtype: "float32", lanes });
    code.for(0, rows, registerRows, (top) => {
      const starts = allAxes(registerRows).map((at) =>
        start.plus(top.add(at).min(rows.sub(1)).mul(row), { pinned: true }),
      );
      const sums = starts.map(() => allAxes(panelVectors).map(() => code.mutable(zero)));
      const multiplyLevel = (at: Expr) => {
        const offset = at.mul(level);
        const rights = allAxes(panelVectors).map((vector) =>
          panel.load(at.mul(width).add(vector * lanes), lanes),
        );
        for (const [index, from] of starts.entries()) {
          const element = from.load(offset).widen(lanes);
          for (const [vector, sum] of sums[index].entries())
            sum.set(element.mulAdd(rights[vector], sum));
        }
      };
      code.for(0, depth, 1, multiplyLevel, 4);
      for (const [index, line] of sums.entries()) {
        for (const [vector, sum] of line.entries())
          keep(top.mul(width).add(index * width + vector * lanes), sum, vector);
      }
    });
  }

  /**
   * The composition multiplies a hidden value by 0, which is NaN unless the value is finite. So the
   * keys that a panel skipped leave that `taint` too. Later panels skip fewer, and go first.
   */
  private finish(tile: Tile, panelRows: Expr): void {
    const { code, args, width, panelDepth } = this;
    const { lanes } = this.shape;
    const { valueDepth, valueRow, valueColumn } = args;
    const { spare, means, taint } = this.scratch;
    const untainted = code.mutable(args.keys);
    this.clear(taint, valueDepth);
    code.for(0, panelRows, width, (done) => {
      const top = panelRows.sub(width).sub(done);
      const seen = this.keysSeen(tile, top);
      code.for(seen, untainted, 1, (key) =>
        code.for(0, valueDepth, lanes, (at) => {
          const which = { stride: valueColumn, count: valueDepth.sub(at) };
          const value = tile.value.load(key.mul(valueRow).add(at.mul(valueColumn)), lanes, which);
          taint.store(at, value.mulAdd(0, taint.load(at, lanes)));
        }),
      );
      untainted.set(seen);
      const panel = { start: this.panelAt(means, top), row: code.index(width) };
      const extent = { rows: valueDepth, columns: panel.row, lanes };
      transpose(code, panel, { start: spare, row: panelDepth }, extent);
      code.for(0, tile.rows.sub(top).min(width), 1, (row) =>
        code.for(0, valueDepth, lanes, (at) => {
          const mean = spare.load(row.mul(panelDepth).add(at), lanes).add(taint.load(at, lanes));
          tile.result.store(top.add(row).mul(valueDepth).add(at), mean, {
            count: valueDepth.sub(at),
          });
        }),
      );
    });
  }

  private clear(start: Pointer, length: Expr): void {
    const { lanes } = this.shape;
    const zero = this.code.literal(0, { dtype: "float32", lanes });
    this.code.for(0, length, lanes, (at) => start.store(at, zero));
  }
}

export function wideSource(shape: WideShape): KernelSource {
  return {
    key: `wide attention ${JSON.stringify(shape)}`,
    build: () => LoopBuilder.build((code) => new WideCode(code, shape).write()),
  };
}
