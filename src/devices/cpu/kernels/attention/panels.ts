/**
 * What attention for many queries shares with its gradient. A panel is a few vectors of queries,
 * transposed, as `[depth][width]`. Lanes are queries, so softmax never looks across a vector.
 */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../core/shape.ts";
import type { Matrix } from "../matmul/shape.ts";
import { forEachVector } from "../step.ts";
import { type Rows, staged, stagedStride, transpose } from "./scratch.ts";
import { type Corner, deepestHead, type Shape, type Sizes, zerosOf } from "./shape.ts";
import { masked } from "./softmax.ts";

/** It decides the order of each sum. */
export const keyBlock = 96;

/** The width of a panel, in vectors. */
export const panelVectors = 2;

/** The rows of a panel at most, with room for the squares and the register rows that overhang. */
export const deepestPanel = deepestHead + 32;

export interface PanelShape extends Shape {
  /** Rows of sums that the micro-kernel holds. It divides `keyBlock`. */
  readonly registerRows: number;
  readonly drops: boolean;
}

/** Some keys and their values, in scratch. */
export interface Block {
  readonly firstKey: Expr;
  readonly keys: Rows;
  readonly values: Rows;
}

/** A panel's queries, and the first `count` keys of a block. Its scores lie as `[count][width]`. */
export interface Meeting extends Block {
  readonly corner: Corner;
  readonly rows: Expr;
  readonly count: Expr;
}

/** Is given a vector of a product, with its row, and its place in that row. */
type Keep = (sum: Expr, row: Expr, vector: number) => void;

export class Panels {
  readonly width: number;
  private readonly depth: Expr;

  constructor(
    private readonly code: LoopBuilder,
    private readonly shape: PanelShape,
    private readonly args: Sizes,
  ) {
    const { lanes } = shape;
    this.width = lanes * panelVectors;
    this.depth = args.depth
      .max(args.valueDepth)
      .add(Math.max(16, 2 * lanes))
      .and(-lanes);
  }

  /** The panel whose first query is `top`. */
  at(panels: Pointer, top: Expr): Pointer {
    return panels.plus(top.mul(this.depth));
  }

  /** Where a vector lies in a panel, or among a meeting's scores. */
  place(row: Expr, vector: number): Expr {
    return row.mul(this.width).add(vector * this.shape.lanes);
  }

  /** How many keys the last query of a panel may see. */
  keysSeen({ lastKey }: Corner): Expr {
    return lastKey.add(this.width).min(this.args.keys).max(0);
  }

  clear(start: Pointer, length: Expr): void {
    const { code, shape } = this;
    code.for(0, length, shape.lanes, (at) => start.store(at, zerosOf(code, shape.lanes)));
  }

  /** Those of the first `rows` queries. */
  clearPanels(panels: Pointer, rows: Expr): void {
    this.clear(
      panels,
      rows
        .add(this.width - 1)
        .and(-this.width)
        .mul(this.depth),
    );
  }

  /** Leaves the rows in `spare` too. Queries past the end are zeros. */
  pack(from: Matrix, rows: Expr, columns: Expr, spare: Pointer, panel: Pointer): void {
    const { code, width } = this;
    const { lanes } = this.shape;
    this.clear(spare, stagedStride(columns).mul(width));
    const copy = staged(code, from, spare, { rows, columns, lanes });
    const row = code.index(width);
    transpose(code, copy, { start: panel, row }, { rows: row, columns, lanes });
  }

  /** The panel's queries as rows, in `spare`. */
  unpack(panel: Pointer, columns: Expr, spare: Pointer): Rows {
    const [width, to] = [this.code.index(this.width), { start: spare, row: this.depth }];
    const extent = { rows: columns, columns: width, lanes: this.shape.lanes };
    transpose(this.code, { start: panel, row: width }, to, extent);
    return to;
  }

  /** `to[row][:] = from[row][:] + other(row)[:]`, where the rows of `to` are end to end. */
  write(from: Rows, to: Pointer, rows: Expr, columns: Expr, other: (row: Expr) => Pointer): void {
    const { code } = this;
    const { lanes } = this.shape;
    code.for(0, rows, 1, (row) => {
      const [source, addend, target] = [
        from.start.plus(row.mul(from.row)),
        other(row),
        to.plus(row.mul(columns)),
      ];
      forEachVector(code, columns, lanes, (at, count) =>
        target.store(at, source.load(at, lanes).add(addend.load(at, lanes, { count })), { count }),
      );
    });
  }

  stage(
    corner: Corner,
    firstKey: Expr,
    rows: Expr,
    spare: Record<"keys" | "values", Pointer>,
  ): Block {
    const { code, args } = this;
    const extent = (columns: Expr) => ({ ...this.shape, rows, columns });
    return {
      firstKey,
      keys: staged(code, corner.keysFrom(firstKey), spare.keys, extent(args.depth)),
      values: staged(code, corner.valuesFrom(firstKey), spare.values, extent(args.valueDepth)),
    };
  }

  /** `scores[key][:] = sum(rows[key][l] * panel[l][:])` */
  dot(rows: Rows, count: Expr, depth: Expr, panel: Pointer, scores: Pointer): void {
    const { code, width } = this;
    const [left, right] = [
      { ...rows, column: code.index(1) },
      { start: panel, row: code.index(width) },
    ];
    this.multiply(left, count, depth, right, (sum, key, vector) =>
      scores.store(this.place(key, vector), sum),
    );
  }

  /** `panel[l][:] = join(panel[l][:], sum(rows[key][l] * scores[key][:]))` */
  mix(
    rows: Rows,
    count: Expr,
    depth: Expr,
    scores: Pointer,
    panel: Pointer,
    join: (held: Expr, sum: Expr, vector: number) => Expr,
  ): void {
    const { code, width } = this;
    const left = { start: rows.start, row: code.index(1), column: rows.row };
    this.multiply(
      left,
      depth,
      count,
      { start: scores, row: code.index(width) },
      (sum, row, vector) => {
        const at = this.place(row, vector);
        panel.store(at, join(panel.load(at, this.shape.lanes), sum, vector));
      },
    );
  }

  /** The micro-kernel. Rows past the end repeat the last one, and `keep` must have room for them. */
  multiply(left: Matrix, rows: Expr, depth: Expr, right: Rows, keep: Keep): void {
    const { code } = this;
    const { lanes, registerRows } = this.shape;
    code.for(0, rows, registerRows, (top) => {
      const starts = allAxes(registerRows).map((at) =>
        left.start.plus(top.add(at).min(rows.sub(1)).mul(left.row), { pinned: true }),
      );
      const sums = starts.map(() =>
        allAxes(panelVectors).map(() => code.mutable(zerosOf(code, lanes))),
      );
      const multiplyLevel = (level: Expr) => {
        const offset = level.mul(left.column);
        const rights = allAxes(panelVectors).map((vector) =>
          right.start.load(level.mul(right.row).add(vector * lanes), lanes),
        );
        for (const [index, from] of starts.entries()) {
          const element = from.load(offset).widen(lanes);
          for (const [vector, sum] of sums[index].entries())
            sum.set(element.mulAdd(rights[vector], sum));
        }
      };
      code.for(0, depth, 1, multiplyLevel, 4);
      for (const [index, line] of sums.entries()) {
        for (const [vector, sum] of line.entries()) keep(sum, top.add(index), vector);
      }
    });
  }

  /** Scales and masks a vector of the meeting's products. */
  finisher({ corner, rows, firstKey }: Meeting): (raw: Expr, key: Expr, vector: number) => Expr {
    const { code, args, width } = this;
    const { lanes } = this.shape;
    const scale = corner.starts.scale.load(0);
    const mask = corner.mask.plus(firstKey.mul(args.maskColumn));
    // Key `l` of the block is hidden from the panel's queries before `l + late`.
    const late = firstKey.sub(corner.lastKey).max(-keyBlock).min(width).to("int32");
    const lane = code.laneIndex({ dtype: "int32", lanes });
    const lastSeen = allAxes(panelVectors).map((vector) => lane.add(vector * lanes).sub(late));
    return (raw, key, vector) => {
      const score = code.mutable(raw.mul(scale));
      const at = key.mul(args.maskColumn);
      const which = { stride: args.maskRow, count: rows.sub(vector * lanes) };
      const eachOwn = () => mask.load(at.add(args.maskRow.mul(vector * lanes)), lanes, which);
      code.if(
        args.maskRow.eq(0),
        () => score.set(masked(score, mask.load(at).widen(lanes))),
        () => score.set(masked(score, eachOwn())),
      );
      return lastSeen[vector].lt(key.to("int32")).select(-Infinity, score);
    };
  }
}
