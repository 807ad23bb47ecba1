/**
 * Attention's gradient, which works the weights out again a block at a time.
 *
 *     for (each head that shares the keys, and each strip of its queries) {
 *       means[:] = sum(upstream[j][:] * output[j][:]);
 *       for (each block of keys, and each panel that may see some of them) {
 *         weights = exp(scores - peak) * share;
 *         slopes = weights * (values @ upstream - means) * scale;
 *         ofQuery += keys.T @ slopes;  ofKey += slopes @ query;  ofValue += weights @ upstream;
 *       }
 *     }
 *
 * Queries and keys are both cut into `parts`, and a tile is one part of each. In wave `w`, part `i`
 * of the queries meets part `i - w` of the keys. So no two tiles of a wave add to the same place,
 * and each sum has one order on any number of threads.
 */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { normalExp } from "../../../../compiler/maths/exponential.ts";
import { allAxes } from "../../../../core/shape.ts";
import type { KernelSource } from "../../kernel-library.ts";
import { forEachVector, Layout, routine } from "../step.ts";
import { drawDropout } from "./dropout.ts";
import {
  deepestPanel,
  keyBlock,
  type Meeting,
  type PanelShape,
  Panels,
  panelVectors,
} from "./panels.ts";
import { type Rows, scratchArrays, stagedRow, stagedStride } from "./scratch.ts";
import {
  Corner,
  mostTileRows,
  sharedBuffers,
  sharedCursors,
  sharedDTypes,
  sharedSizes,
  zerosOf,
} from "./shape.ts";
import { shiftFor } from "./softmax.ts";

const gradientNames = ["ofQuery", "ofKey", "ofValue"] as const;
const ownBuffers = ["output", "peak", "share", "upstream", ...gradientNames] as const;

/** The size that is named as a gradient is 1 if that is wanted. */
const sizes = [
  ...sharedSizes,
  "tileHeads",
  "partRows",
  "partKeys",
  "parts",
  "wave",
  ...gradientNames,
] as const;

/** `keyNumber` counts the keys of the batch that come before the tile's head. */
export const backwardLayout = new Layout({
  sizes,
  buffers: [...sharedBuffers, ...ownBuffers],
  cursors: [...sharedCursors, "part", "keyNumber"],
});

type Gradient = (typeof gradientNames)[number];

/** Some queries of one head, and the keys that their tile has. */
interface Strip {
  readonly rows: Expr;
  readonly firstKey: Expr;
  readonly endKey: Expr;
  readonly keyNumber: Expr;
  cornerAt(top: Expr): Corner;
}

type Scratch =
  | Gradient
  | "means"
  | "weights"
  | "slopes"
  | "factors"
  | "keys"
  | "values"
  | "spare"
  | "outputs"
  | "queries"
  | "queryRows"
  | "upstreams"
  | "upstreamRows";

class BackwardCode {
  private readonly args: Record<(typeof sizes)[number], Expr>;
  private readonly starts: Record<(typeof sharedBuffers | typeof ownBuffers)[number], Pointer>;
  private readonly panels: Panels;
  private readonly scratch: Record<Scratch, Pointer>;

  constructor(
    private readonly code: LoopBuilder,
    private readonly shape: PanelShape,
  ) {
    const real = "float32";
    this.args = backwardLayout.sizes(code);
    this.starts = backwardLayout.pointers(code, {
      ...sharedDTypes(shape),
      ...{ output: real, peak: real, share: real, upstream: real },
      ...{ ofQuery: real, ofKey: real, ofValue: real },
    });
    this.panels = new Panels(code, shape, this.args);
    const { width } = this.panels;
    const [scores, block] = [keyBlock * width, keyBlock * stagedRow];
    const [panel, strip] = [deepestPanel * width, deepestPanel * mostTileRows];
    this.scratch = scratchArrays(code, {
      ...{
        means: mostTileRows,
        weights: scores,
        slopes: scores,
        factors: scores,
        spare: panel,
        outputs: panel,
      },
      ...{ keys: block, values: block, ofKey: block, ofValue: block, ofQuery: strip },
      ...{ queries: strip, queryRows: strip, upstreams: strip, upstreamRows: strip },
    });
  }

  write(): void {
    const { code, args, starts } = this;
    const { queries, keys, partRows, partKeys, parts, wave } = args;
    backwardLayout.forEachTile(code, (at) => {
      const firstRow = at.part.mul(partRows).min(queries);
      const firstKey = at.part.add(parts).sub(wave).rem(parts).mul(partKeys).min(keys);
      const [endRow, endKey] = [
        firstRow.add(partRows).min(queries),
        firstKey.add(partKeys).min(keys),
      ];
      const { keyNumber } = at;
      for (const name of ["ofKey", "ofValue"] as const)
        this.begin(name, keyNumber.add(firstKey), endKey.sub(firstKey));
      code.for(0, args.tileHeads, 1, (head) => {
        this.begin("ofQuery", at.rowAt.add(head.mul(queries)).add(firstRow), endRow.sub(firstRow));
        code.for(firstRow, endRow, mostTileRows, (row) => {
          const cornerAt = (top: Expr) => new Corner(args, starts, at, head, row.add(top));
          this.differentiate({
            rows: endRow.sub(row).min(mostTileRows),
            firstKey,
            endKey,
            keyNumber,
            cornerAt,
          });
        });
      });
    });
  }

  private ifWanted(name: Gradient, body: (columns: Expr) => void): void {
    const { code, args } = this;
    code.if(args[name].ne(0), () => body(name === "ofValue" ? args.valueDepth : args.depth));
  }

  /** The first wave meets each row of each gradient once, and zeroes it. */
  private begin(name: Gradient, first: Expr, rows: Expr): void {
    const { code } = this;
    const { lanes } = this.shape;
    this.ifWanted(name, (columns) => {
      const start = this.starts[name].plus(first.mul(columns));
      const length = this.args.wave.eq(0).select(rows.mul(columns), 0);
      forEachVector(code, length, lanes, (at, count) =>
        start.store(at, zerosOf(code, lanes), { count }),
      );
    });
  }

  private addTo(name: Gradient, first: Expr, rows: Expr, from: (columns: Expr) => Rows): void {
    this.ifWanted(name, (columns) => {
      const to = this.starts[name].plus(first.mul(columns));
      this.panels.write(from(columns), to, rows, columns, (row) => to.plus(row.mul(columns)));
    });
  }

  private differentiate(strip: Strip): void {
    const { code, panels, scratch } = this;
    const { width } = panels;
    const { rows, cornerAt } = strip;
    const eachPanel = (body: (corner: Corner, rows: Expr, top: Expr) => void) =>
      code.for(0, rows, width, (top) => body(cornerAt(top), rows.sub(top).min(width), top));
    const last = cornerAt(rows.sub(1).and(-width));
    const end = panels.keysSeen(last).min(strip.endKey);
    code.if(strip.firstKey.lt(end), () => {
      eachPanel((corner, height, top) => this.prepare(corner, height, top));
      panels.clearPanels(scratch.ofQuery, rows);
      code.for(strip.firstKey, end, keyBlock, (firstKey) => {
        const keys = end.sub(firstKey).min(keyBlock);
        const block = panels.stage(last, firstKey, keys, scratch);
        for (const name of ["ofKey", "ofValue"] as const)
          this.ifWanted(name, (columns) =>
            panels.clear(scratch[name], stagedStride(columns).mul(keys)),
          );
        eachPanel((corner, height, top) => {
          const count = panels.keysSeen(corner).sub(firstKey).min(keys);
          code.if(count.gt(0), () => this.meet({ ...block, corner, rows: height, count }, top));
        });
        for (const name of ["ofKey", "ofValue"] as const) {
          const sums = (columns: Expr) => ({ start: scratch[name], row: stagedStride(columns) });
          this.addTo(name, strip.keyNumber.add(firstKey), keys, sums);
        }
      });
      eachPanel(({ number }, height, top) =>
        this.addTo("ofQuery", number, height, (columns) =>
          panels.unpack(panels.at(scratch.ofQuery, top), columns, scratch.spare),
        ),
      );
    });
  }

  /** `means` is summed as `values @ upstream` is, so a query with all its weight on one key gets slopes of 0. */
  private prepare({ query, number }: Corner, rows: Expr, top: Expr): void {
    const { code, panels, scratch, starts } = this;
    const { lanes } = this.shape;
    const { depth, valueDepth } = this.args;
    const dense = (start: Pointer) => ({
      start: start.plus(number.mul(valueDepth)),
      row: valueDepth,
      column: code.index(1),
    });
    const upstreams = panels.at(scratch.upstreams, top);
    panels.pack(
      query,
      rows,
      depth,
      rowsAt(scratch.queryRows, top),
      panels.at(scratch.queries, top),
    );
    panels.pack(
      dense(starts.upstream),
      rows,
      valueDepth,
      rowsAt(scratch.upstreamRows, top),
      upstreams,
    );
    panels.pack(dense(starts.output), rows, valueDepth, scratch.spare, scratch.outputs);
    const means = allAxes(panelVectors).map(() => code.mutable(zerosOf(code, lanes)));
    code.for(0, valueDepth, 1, (level) => {
      for (const [vector, mean] of means.entries()) {
        const at = panels.place(level, vector);
        mean.set(scratch.outputs.load(at, lanes).mulAdd(upstreams.load(at, lanes), mean));
      }
    });
    for (const [vector, mean] of means.entries())
      scratch.means.store(top.add(vector * lanes), mean);
  }

  private meet(meeting: Meeting, top: Expr): void {
    const { code, args, panels, scratch, shape } = this;
    const { weights, slopes } = scratch;
    const { keys, values, count } = meeting;
    panels.dot(keys, count, args.depth, panels.at(scratch.queries, top), weights);
    panels.dot(values, count, args.valueDepth, panels.at(scratch.upstreams, top), slopes);
    if (shape.drops)
      drawDropout(code, shape.lanes, args, meeting, (at, factor) =>
        scratch.factors.store(at, factor),
      );
    this.weigh(meeting, top);
    this.ifWanted("ofQuery", (depth) =>
      panels.mix(keys, count, depth, slopes, panels.at(scratch.ofQuery, top), (held, sum) =>
        held.add(sum),
      ),
    );
    this.gather("ofKey", meeting, slopes, rowsAt(scratch.queryRows, top));
    this.gather("ofValue", meeting, weights, rowsAt(scratch.upstreamRows, top));
  }

  /** Turns the two products into the weights that were used, and the slopes of the products. */
  private weigh(meeting: Meeting, top: Expr): void {
    const { code, panels, starts } = this;
    const { lanes, drops } = this.shape;
    const { weights, slopes, factors, means } = this.scratch;
    const { corner, rows, count } = meeting;
    const [finish, scale] = [panels.finisher(meeting), starts.scale.load(0)];
    const statistics = allAxes(panelVectors).map((vector) => {
      const [at, which] = [corner.number.add(vector * lanes), { count: rows.sub(vector * lanes) }];
      return {
        shift: shiftFor(starts.peak.load(at, lanes, which)),
        share: starts.share.load(at, lanes, which),
        mean: means.load(top.add(vector * lanes), lanes),
      };
    });
    code.for(0, count, 1, (key) =>
      code.interleaved(panelVectors, (vector) => {
        const [at, { shift, share, mean }] = [panels.place(key, vector), statistics[vector]];
        const dropped = (x: Expr) => (drops ? x.mul(factors.load(at, lanes)) : x);
        const weight = normalExp(finish(weights.load(at, lanes), key, vector).sub(shift)).mul(
          share,
        );
        slopes.store(at, weight.mul(dropped(slopes.load(at, lanes)).sub(mean)).mul(scale));
        weights.store(at, dropped(weight));
      }),
    );
  }

  /** `gradient[key][:] += sum(scores[key][query] * source[query][:])` */
  private gather(name: Gradient, { rows, count }: Meeting, scores: Pointer, source: Pointer): void {
    const { code, panels } = this;
    const { lanes } = this.shape;
    const left = { start: scores, row: code.index(panels.width), column: code.index(1) };
    this.ifWanted(name, (columns) => {
      const row = stagedStride(columns);
      code.for(0, columns, panels.width, (column) => {
        const sums = this.scratch[name].plus(column);
        panels.multiply(
          left,
          count,
          rows,
          { start: source.plus(column), row },
          (sum, key, vector) => {
            const at = key.mul(row).add(vector * lanes);
            // Rows that overhang belong to keys that a later panel may see.
            code.if(key.lt(count), () => sums.store(at, sums.load(at, lanes).add(sum)));
          },
        );
      });
    });
  }
}

/** The rows of the panel whose first query is `top`. */
const rowsAt = (rows: Pointer, top: Expr): Pointer => rows.plus(top.mul(stagedRow));

export const backwardSource = (shape: PanelShape): KernelSource =>
  routine(`attention gradients ${JSON.stringify(shape)}`, (code) =>
    new BackwardCode(code, shape).write(),
  );
