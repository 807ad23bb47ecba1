/**
 * Attention for many queries.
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

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import type { KernelSource } from "../../kernel-library.ts";
import { Layout, routine } from "../step.ts";
import { drawDropout } from "./dropout.ts";
import {
  deepestPanel,
  keyBlock,
  type Meeting,
  type PanelShape,
  Panels,
  panelVectors,
} from "./panels.ts";
import { scratchArrays, stagedRow, widened } from "./scratch.ts";
import {
  Corner,
  deepestHead,
  mostTileRows,
  type Sizes,
  sharedBuffers,
  sharedCursors,
  sharedDTypes,
  sharedSizes,
} from "./shape.ts";
import { OnlineSoftmax, shareOf } from "./softmax.ts";

export const wideLayout = new Layout({
  sizes: [...sharedSizes, "tileRows"],
  buffers: [...sharedBuffers, "result"],
  cursors: [...sharedCursors, "firstRow"],
});

/** Some queries of one head. */
interface Tile {
  readonly rows: Expr;
  /** Where its last panel starts. */
  readonly lastTop: Expr;
  readonly result: Pointer;
  cornerAt(top: Expr): Corner;
}

type Scratch =
  "queries" | "means" | "scores" | "keys" | "values" | "spare" | "taint" | "peaks" | "totals";

class WideCode {
  private readonly args: Sizes & { tileRows: Expr };
  private readonly panels: Panels;
  private readonly scratch: Record<Scratch, Pointer>;
  private readonly softmax: OnlineSoftmax;

  constructor(
    private readonly code: LoopBuilder,
    private readonly shape: PanelShape,
  ) {
    this.args = wideLayout.sizes(code);
    this.panels = new Panels(code, shape, this.args);
    this.scratch = scratchArrays(code, {
      peaks: mostTileRows,
      totals: mostTileRows,
      scores: keyBlock * this.panels.width,
      taint: deepestHead,
      keys: keyBlock * stagedRow,
      values: keyBlock * stagedRow,
      spare: deepestPanel * this.panels.width,
      queries: deepestPanel * mostTileRows,
      means: deepestPanel * mostTileRows,
    });
    this.softmax = new OnlineSoftmax(code, shape.lanes, this.scratch.peaks, this.scratch.totals);
  }

  write(): void {
    const { code, args } = this;
    const starts = wideLayout.pointers(code, { ...sharedDTypes(this.shape), result: "float32" });
    wideLayout.forEachTile(code, (at) => {
      const rows = args.queries.sub(at.firstRow).min(args.tileRows);
      const tile: Tile = {
        rows,
        lastTop: rows.sub(1).and(-this.panels.width),
        result: starts.result,
        cornerAt: (top) => new Corner(args, starts, at, code.index(0), at.firstRow.add(top)),
      };
      this.attend(tile);
      this.writeOutput(tile);
      this.writeStatistics(tile);
    });
  }

  private attend({ rows, lastTop, cornerAt }: Tile): void {
    const { code, args, panels, scratch } = this;
    const { width } = panels;
    const rowsAt = (top: Expr) => rows.sub(top).min(width);
    code.for(0, rows, width, (top) =>
      panels.pack(
        cornerAt(top).query,
        rowsAt(top),
        args.depth,
        scratch.spare,
        panels.at(scratch.queries, top),
      ),
    );
    panels.clearPanels(scratch.means, rows);
    this.softmax.reset(lastTop.add(width));
    const last = cornerAt(lastTop);
    const seen = panels.keysSeen(last);
    code.for(0, seen, keyBlock, (firstKey) => {
      const block = panels.stage(last, firstKey, seen.sub(firstKey).min(keyBlock), scratch);
      code.for(0, rows, width, (top) => {
        const corner = cornerAt(top);
        const count = panels.keysSeen(corner).sub(firstKey).min(keyBlock);
        code.if(count.gt(0), () => this.meet({ ...block, corner, rows: rowsAt(top), count }, top));
      });
    });
  }

  private meet(meeting: Meeting, top: Expr): void {
    const { code, args, panels, shape } = this;
    const { scores, queries, means } = this.scratch;
    const { count, keys, values } = meeting;
    panels.dot(keys, count, args.depth, panels.at(queries, top), scores);
    const finish = panels.finisher(meeting);
    const kept = this.softmax.weigh(
      { start: scores, count, vectors: panelVectors, finish, across: (partial) => partial },
      top,
    );
    if (shape.drops)
      drawDropout(code, shape.lanes, args, meeting, (at, factor) =>
        scores.store(at, scores.load(at, shape.lanes).mul(factor)),
      );
    panels.mix(values, count, args.valueDepth, scores, panels.at(means, top), (held, sum, vector) =>
      held.mulAdd(kept[vector], sum),
    );
  }

  /**
   * The composition multiplies a hidden value by 0, which is NaN unless the value is finite. So the
   * keys that a panel skipped leave that `taint` too. Later panels skip fewer, and go first.
   */
  private writeOutput({ rows, lastTop, result, cornerAt }: Tile): void {
    const { code, panels } = this;
    const { lanes, half } = this.shape;
    const { keys, valueDepth } = this.args;
    const { spare, means, taint } = this.scratch;
    const untainted = code.mutable(keys);
    panels.clear(taint, valueDepth);
    code.for(0, rows, panels.width, (done) => {
      const top = lastTop.sub(done);
      const corner = cornerAt(top);
      const seen = panels.keysSeen(corner);
      code.for(seen, untainted, 1, (key) => {
        const { start, column: stride } = corner.valuesFrom(key);
        code.for(0, valueDepth, lanes, (at) => {
          const value = start.load(at.mul(stride), lanes, { stride, count: valueDepth.sub(at) });
          taint.store(at, widened(value, half).mulAdd(0, taint.load(at, lanes)));
        });
      });
      untainted.set(seen);
      const from = panels.unpack(panels.at(means, top), valueDepth, spare);
      const to = result.plus(corner.number.mul(valueDepth));
      panels.write(from, to, rows.sub(top).min(panels.width), valueDepth, () => taint);
    });
  }

  private writeStatistics({ rows, result, cornerAt }: Tile): void {
    const { code, scratch } = this;
    const { lanes } = this.shape;
    const { allRows, valueDepth } = this.args;
    const peaks = result.plus(allRows.mul(valueDepth).add(cornerAt(code.index(0)).number));
    code.for(0, rows, lanes, (at) => {
      const [total, which] = [scratch.totals.load(at, lanes), { count: rows.sub(at) }];
      peaks.store(at, scratch.peaks.load(at, lanes), which);
      peaks.store(at.add(allRows), shareOf(total), which);
    });
  }
}

export const wideSource = (shape: PanelShape): KernelSource =>
  routine(`wide attention ${JSON.stringify(shape)}`, (code) => new WideCode(code, shape).write());
