/**
 * Rules for gathers and scatters. If the indices differ between examples, the batch is merged with
 * the axis that they index, so that one op still does all the work.
 */

import { normalizeAxis } from "../../../core/shape.ts";
import type { Tensor } from "../../../ops/context.ts";
import {
  expandDims,
  greaterEqual,
  mergeAxes,
  ravelIndex,
  reshapeLike,
  shapeOnly,
  zeros,
} from "../../../ops/index.ts";
import { refuseUnless } from "../../../ops/table/guards.ts";
import { knownRank } from "../../transform.ts";
import {
  aligned,
  type Batch,
  type Call,
  greatestRank,
  isBatched,
  moved,
  type Rule,
  shifted,
} from "../batch.ts";

const axisOf = ({ attrs }: Call, x: Tensor): number =>
  normalizeAxis((attrs.axis as number | null) ?? 0, knownRank(x));

/** `table` with the batch merged into `axis`, the indices into that, and a way back. */
function merged(batch: Batch, table: Tensor, indices: Tensor, axis: number) {
  const apart = moved(batch.whole(table), 0, axis);
  const pairs = [batch.numbers(knownRank(indices)), batch.whole(indices)];
  return {
    rows: mergeAxes(apart, { axis, count: 2 }),
    flat: ravelIndex(shapeOnly(apart), pairs, { axis }),
    unmerged: ([rows]: Tensor[]) => moved(reshapeLike(rows, apart), axis, 0),
  };
}

export const indexingRules: Record<string, Rule> = {
  take(call) {
    const {
      inputs: [x, indices],
      batch,
      again,
    } = call;
    const axis = axisOf(call, x);
    if (!isBatched(indices)) return again([batch.whole(x), indices], { axis: axis + 1 });
    const { rows, flat } = isBatched(x)
      ? merged(batch, x, indices, axis)
      : { rows: x, flat: indices.whole };
    return moved(again([rows, flat], { axis })[0], axis, 0);
  },

  untake(call) {
    const {
      inputs: [x, indices, like],
      batch,
      again,
    } = call;
    const axis = axisOf(call, like);
    if (!isBatched(indices))
      return again([batch.whole(x), indices, batch.whole(like)], { axis: axis + 1 });
    const { rows, flat, unmerged } = merged(batch, like, indices, axis);
    return unmerged(again([moved(batch.whole(x), 0, axis), flat, rows], { axis }));
  },

  scatter(call) {
    const {
      inputs: [x, indices, updates],
      batch,
      again,
    } = call;
    const [axis, rank] = [axisOf(call, x), knownRank(x) - 1 + knownRank(indices)];
    if (!isBatched(indices))
      return again([batch.whole(x), indices, aligned(updates, rank)], { axis: axis + 1 });
    const { rows, flat, unmerged } = merged(batch, x, indices, axis);
    return unmerged(again([rows, flat, moved(batch.whole(updates, rank), 0, axis)], { axis }));
  },

  segment_sum({ inputs: [x, ids], outputs: [output], attrs, batch, again }) {
    if (!isBatched(ids)) return moved(again([moved(batch.whole(x), 0, -1), ids])[0], -1, 0);
    const shape = [batch.count, attrs.num_segments as number];
    const message = "a segment's id must not be negative";
    const checked = refuseUnless(ids.whole, greaterEqual(ids.whole, 0n), { message });
    const flat = ravelIndex(zeros({ shape }), [batch.numbers(knownRank(ids)), checked], {
      axis: 0,
    });
    return batch.reshaped(
      again([batch.whole(x), flat], { num_segments: shape[0] * shape[1] })[0],
      output,
    );
  },

  ravel_index: ({ inputs: [like, ...indices], again }) =>
    again([like, ...indices.map((x) => aligned(x, greatestRank(indices)))]),

  take_along_axis: ({ inputs, attrs, again }) =>
    again(
      inputs.map((x) => (isBatched(x) ? x.whole : expandDims(x))),
      { axis: shifted(attrs.axis as number) },
    ),

  /** A mask that all examples share picks as much from each. As the last axis, the batch disturbs no other. */
  index({ inputs: [x, ...indices], attrs, batch, again }) {
    if (
      attrs.size !== null ||
      indices.some(isBatched) ||
      !indices.some(({ dtype }) => dtype === "bool")
    )
      return null;
    const [picked] = again([moved(batch.whole(x), 0, -1), ...indices], { key: `${attrs.key}, :` });
    return moved(picked, -1, 0);
  },

  searchsorted: ({ inputs: [sorted, x], batch, again }) =>
    isBatched(sorted) ? null : again([sorted, batch.whole(x)]),

  isin: ({ inputs: [x, members], batch, again }) =>
    isBatched(members) ? null : again([batch.whole(x), members]),
};
