/** Attention and rotary positions. */

import { widened } from "../../../core/dtype.ts";
import { invalid } from "../../../core/status.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import type { GraphProto } from "../../messages.ts";
import {
  asTensor,
  graph,
  type Importers,
  ignored,
  maybe,
  maybeDType,
  number,
  op,
} from "../record.ts";
import {
  along,
  broadcast,
  dimsOf,
  greatest,
  isSame,
  knownSize,
  minus,
  over,
  padded,
  range,
  rankOf,
  reshaped,
  scalarOf,
  sizeOf,
  sliced,
} from "../sizes.ts";
import { type Size, Small } from "../small.ts";
import { biased } from "./products.ts";

const swapped = (x: Tensor): Tensor => ops.permuteDims(x, { axes: [0, 2, 1, 3] });

/** As `[batch, heads, length, depth]`, from that or from `[batch, length, heads * depth]`. */
export function byHead(x: Tensor, heads: number | null): Tensor {
  if (rankOf(x) === 4) return x;
  if (!heads) throw invalid("an input of three axes needs the number of heads");
  return swapped(reshaped(x, [sizeOf(x, 0), sizeOf(x, 1), heads, over(sizeOf(x, 2), heads)]));
}

export const joinHeads = (x: Tensor): Tensor => ops.mergeAxes(swapped(x), { axis: 2, count: 2 });

export const appended = (past: Tensor | undefined, x: Tensor): Tensor =>
  past ? ops.concat([past, x], { axis: 2 }) : x;

/** Gives each of `heads` the head of `x` that it shares. */
export function repeatedHeads(x: Tensor, heads: Size): Tensor {
  const [batch, own, ...rest] = dimsOf(x);
  if (isSame(own, heads)) return x;
  return reshaped(
    broadcast(ops.expandDims(x, { axis: [2] }), [batch, own, over(heads, own), ...rest]),
    [batch, heads, ...rest],
  );
}

/** How far each key lies before each query, as `[batch or 1, 1, queries, keys]`. The first query is at `offset`. */
export const distances = (query: Tensor, key: Tensor, offset: Tensor): Tensor =>
  ops.subtract(
    ops.add(along(range(0, sizeOf(query, 2)), 2, 4), offset),
    along(range(0, sizeOf(key, 2)), 3, 4),
  );

/** For each item of a batch, whether each key is among its first `lengths`. */
export const within = (key: Tensor, lengths: Tensor): Tensor =>
  ops.less(along(range(0, sizeOf(key, 2)), 3, 4), along(ops.castTo(lengths, "int64"), 0, 4));

export interface Attending {
  /** A bool one says where a query may look, and any other is added to the scores. */
  readonly masks: readonly (Tensor | undefined | false)[];
  readonly scale: number | null;
  /** The last query is aligned with the last key. */
  readonly causal?: boolean;
  readonly softcap?: number;
}

function maskOf({ masks }: Attending, { dtype }: Tensor): Tensor | undefined {
  const given = masks.filter((mask) => !!mask);
  const [visible, added] = [
    given.filter((x) => x.dtype === "bool"),
    given.filter((x) => x.dtype !== "bool"),
  ];
  const bias =
    added.length > 0
      ? ops.castTo(
          added.reduce((a, b) => ops.add(a, b)),
          dtype,
        )
      : undefined;
  if (visible.length === 0) return bias;
  const all = visible.reduce((a, b) => ops.logicalAnd(a, b));
  return bias ? ops.where(all, bias, -Infinity) : all;
}

function scoresOf(query: Tensor, key: Tensor, scale: number | null): Tensor {
  const keys = ops.matrixTranspose(repeatedHeads(key, sizeOf(query, 1)));
  return ops.multiply(
    ops.matmul(query, keys, { dtype: widened(query.dtype) }),
    scale ?? knownSize(query, 3) ** -0.5,
  );
}

const mixed = (weights: Tensor, value: Tensor): Tensor =>
  ops.castTo(ops.matmul(weights, repeatedHeads(value, sizeOf(weights, 1))), value.dtype);

/** The scores as they are after each step: scaling, capping, masking and softmax. */
function stagesOf(query: Tensor, key: Tensor, how: Attending): Tensor[] {
  const scores = scoresOf(query, key, how.scale);
  const capped = how.softcap
    ? ops.multiply(ops.tanh(ops.divide(scores, how.softcap)), how.softcap)
    : scores;
  const causal =
    how.causal &&
    ops.greaterEqual(distances(query, key, scalarOf(minus(sizeOf(key, 2), sizeOf(query, 2)))), 0n);
  const mask = maskOf({ ...how, masks: [...how.masks, causal] }, scores);
  const masked = mask?.dtype === "bool" ? ops.where(mask, capped, -Infinity) : biased(capped, mask);
  const isBlind = ops.all(ops.equal(masked, -Infinity), { axis: [-1], keepdims: true });
  return [
    scores,
    capped,
    masked,
    ops.where(isBlind, 0, ops.softmax(ops.where(isBlind, 0, masked))),
  ];
}

export function attend(query: Tensor, key: Tensor, value: Tensor, how: Attending): Tensor {
  if (how.softcap) return mixed(stagesOf(query, key, how)[3], value);
  return ops.scaledDotProductAttention(query, key, value, maskOf(how, query) ?? true, {
    scale: how.scale,
    causal: !!how.causal,
  });
}

/** Turns pairs of the first elements of each head. The angles are `[batch, length, pairs]`. */
export function rotated(
  x: Tensor,
  angles: readonly Tensor[],
  width: Size,
  isInterleaved: boolean,
): Tensor {
  const half = over(width, 2);
  const [cos, sin] = angles.map((each) => ops.expandDims(sliced(each, -1, 0, half), { axis: [1] }));
  const [a, b] = isInterleaved
    ? [sliced(x, 3, 0, width, 2), sliced(x, 3, 1, width, 2)]
    : [sliced(x, 3, 0, half), sliced(x, 3, half, width)];
  const turned = [
    ops.subtract(ops.multiply(a, cos), ops.multiply(b, sin)),
    ops.add(ops.multiply(a, sin), ops.multiply(b, cos)),
  ];
  const parts = isInterleaved
    ? [ops.mergeAxes(ops.stack(turned, { axis: 4 }), { axis: 3, count: 2 })]
    : turned;
  return ops.concat(isSame(width, sizeOf(x, 3)) ? parts : [...parts, sliced(x, 3, width, null)], {
    axis: 3,
  });
}

const standard = op(
  3,
  {
    ...{
      q_num_heads: maybe(number),
      kv_num_heads: maybe(number),
      scale: maybe(number),
      softcap: 0,
      is_causal: 0,
    },
    ...{
      left_window_size: -1,
      right_window_size: -1,
      qk_matmul_output_mode: 0,
      softmax_precision: ignored,
    },
  },
  ([q, k, v, given, pastKey, pastValue, lengths], attrs) => {
    const query = byHead(q, attrs.q_num_heads);
    const [key, value] = [
      appended(pastKey, byHead(k, attrs.kv_num_heads)),
      appended(pastValue, byHead(v, attrs.kv_num_heads)),
    ];
    const queries = sizeOf(query, 2);
    const offset = pastKey
      ? scalarOf(sizeOf(pastKey, 2))
      : lengths
        ? ops.subtract(along(lengths, 0, 4), scalarOf(queries))
        : scalarOf(0);
    const behind = distances(query, key, offset);
    // A mask may stop short of the last keys, which it then hides.
    const widths =
      given &&
      dimsOf(given).map((size, axis): [Size, Size] => [
        0,
        axis === rankOf(given) - 1 ? greatest(minus(sizeOf(key, 2), size), 0) : 0,
      ]);
    const masks = [
      given &&
        padded(given, widths, new Small(given.dtype, [], [given.dtype === "bool" ? 0 : -Infinity])),
      !!attrs.is_causal && ops.greaterEqual(behind, 0n),
      attrs.left_window_size >= 0 && ops.lessEqual(behind, scalarOf(attrs.left_window_size)),
      attrs.right_window_size >= 0 && ops.greaterEqual(behind, scalarOf(-attrs.right_window_size)),
      lengths && within(key, lengths),
    ];
    const how = { masks, scale: attrs.scale, softcap: attrs.softcap };
    const y = ops.castTo(attend(query, key, value, how), q.dtype);
    const stage = attrs.node.output[3]
      ? stagesOf(query, key, how)[attrs.qk_matmul_output_mode]
      : undefined;
    return [rankOf(q) === 3 ? joinHeads(y) : y, key, value, stage && ops.castTo(stage, q.dtype)];
  },
);

export const attention: Importers = {
  Attention: standard,
  "ai.onnx.preview.FlexAttention": op(
    3,
    {
      scale: maybe(number),
      softmax_precision: maybeDType,
      score_mod: maybe(graph),
      prob_mod: maybe(graph),
    },
    ([query, key, value], attrs) => {
      const modified = (x: Tensor, by: GraphProto | null) =>
        by ? asTensor(attrs.call(by, [x])[0]) : x;
      const scores = ops.castTo(
        scoresOf(query, key, attrs.scale),
        attrs.softmax_precision ?? widened(query.dtype),
      );
      return mixed(modified(ops.softmax(modified(scores, attrs.score_mod)), attrs.prob_mod), value);
    },
  ),
  RotaryEmbedding: op(
    3,
    { interleaved: 0, rotary_embedding_dim: 0, num_heads: 0 },
    ([x, cos, sin, positions], attrs) => {
      const heads = byHead(x, attrs.num_heads);
      const angles = [cos, sin].map((table) =>
        positions ? ops.take(table, positions, { axis: 0 }) : table,
      );
      const y = rotated(
        heads,
        angles,
        attrs.rotary_embedding_dim || sizeOf(heads, 3),
        !!attrs.interleaved,
      );
      return rankOf(x) === 3 ? joinHeads(y) : y;
    },
    { fixed: [1, 2] },
  ),
};
