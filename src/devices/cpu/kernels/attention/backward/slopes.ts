/** What one panel of queries adds to the gradients. `tiles.ts` has the formulas. */

import type { Expr, Pointer } from "../../../../../compiler/loop/builder.ts";
import { normalExp } from "../../../../../compiler/maths/exponential.ts";
import { allAxes } from "../../../../../core/shape.ts";
import { drawDropout } from "../dropout.ts";
import { type Meeting, panelVectors } from "../panels.ts";
import { stagedRow, stagedStride } from "../scratch.ts";
import { type Corner, zerosOf } from "../shape.ts";
import { shiftFor } from "../softmax.ts";

import type { Gradient, Work } from "./work.ts";

/** The rows of the panel whose first query is `top`. */
const rowsAt = (rows: Pointer, top: Expr): Pointer => rows.plus(top.mul(stagedRow));

/** `means` is summed as `values @ upstream` is, so a query with all its weight on one key gets slopes of 0. */
export function prepare(work: Work, { query, number }: Corner, rows: Expr, top: Expr): void {
  const { code, panels, scratch, starts } = work;
  const { lanes } = work.shape;
  const { depth, valueDepth } = work.args;
  const dense = (start: Pointer) => ({
    start: start.plus(number.mul(valueDepth)),
    row: valueDepth,
    column: code.index(1),
  });
  const upstreams = panels.at(scratch.upstreams, top);
  panels.pack(query, rows, depth, rowsAt(scratch.queryRows, top), panels.at(scratch.queries, top));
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
  for (const [vector, mean] of means.entries()) scratch.means.store(top.add(vector * lanes), mean);
}

export function meet(work: Work, meeting: Meeting, top: Expr): void {
  const { code, args, panels, scratch, shape } = work;
  const { weights, slopes } = scratch;
  const { keys, values, count } = meeting;
  panels.dot(keys, count, args.depth, panels.at(scratch.queries, top), weights);
  panels.dot(values, count, args.valueDepth, panels.at(scratch.upstreams, top), slopes);
  if (shape.drops)
    drawDropout(code, shape.lanes, args, meeting, (at, factor) =>
      scratch.factors.store(at, factor),
    );
  weigh(work, meeting, top);
  work.ifWanted("ofQuery", (depth) =>
    panels.mix(keys, count, depth, slopes, panels.at(scratch.ofQuery, top), (held, sum) =>
      held.add(sum),
    ),
  );
  gather(work, "ofKey", meeting, slopes, rowsAt(scratch.queryRows, top));
  gather(work, "ofValue", meeting, weights, rowsAt(scratch.upstreamRows, top));
}

/** Turns the two products into the weights that were used, and the slopes of the products. */
function weigh(work: Work, meeting: Meeting, top: Expr): void {
  const { code, panels, starts } = work;
  const { lanes, drops } = work.shape;
  const { weights, slopes, factors, means } = work.scratch;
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
      const weight = normalExp(finish(weights.load(at, lanes), key, vector).sub(shift)).mul(share);
      slopes.store(at, weight.mul(dropped(slopes.load(at, lanes)).sub(mean)).mul(scale));
      weights.store(at, dropped(weight));
    }),
  );
}

/** `gradient[key][:] += sum(scores[key][query] * source[query][:])` */
function gather(
  work: Work,
  name: Gradient,
  { rows, count }: Meeting,
  scores: Pointer,
  source: Pointer,
): void {
  const { code, panels } = work;
  const { lanes } = work.shape;
  const left = { start: scores, row: code.index(panels.width), column: code.index(1) };
  work.ifWanted(name, (columns) => {
    const row = stagedStride(columns);
    code.for(0, columns, panels.width, (column) => {
      const sums = work.scratch[name].plus(column);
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
