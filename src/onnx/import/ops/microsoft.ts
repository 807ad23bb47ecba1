/** The ops of the domain com.microsoft that ONNX Runtime's optimiser writes for transformers. */

import { allAxes } from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import { refuseUnless } from "../../../ops/table/guards.ts";
import {
  type Importers,
  ignored,
  maybe,
  number,
  numbers,
  only,
  op,
  type Parsed,
  unsupported,
} from "../record.ts";
import {
  along,
  knownSize,
  minus,
  over,
  plus,
  range,
  rankOf,
  reshaped,
  scalarOf,
  sizeOf,
  split,
  times,
} from "../sizes.ts";
import { appended, attend, byHead, distances, joinHeads, rotated, within } from "./attention.ts";
import { microsoftQuantized } from "./microsoft-quantized.ts";
import { layerNorm } from "./normalization.ts";
import { biased, scaled, transposedIf } from "./products.ts";
import { dequantized, integerProduct, rescaled } from "./quantization.ts";

const headAttrs = { num_heads: number, scale: 0, unidirectional: 0, mask_filter_value: -10_000 };

/** `padding` is each item's length, or 1 where a query may look. */
function attendPadded(
  parts: readonly Tensor[],
  padding: Tensor | undefined,
  bias: Tensor | undefined,
  attrs: Parsed<typeof headAttrs>,
): Tensor {
  const [query, key, value] = parts;
  if (padding && rankOf(padding) > 3) throw unsupported("a mask of four axes");
  const visibleIn = (mask: Tensor): Tensor =>
    rankOf(mask) === 1
      ? within(key, reshaped(mask, [sizeOf(query, 0)]))
      : ops.expandDims(ops.greater(mask, 0n), { axis: rankOf(mask) === 2 ? [1, 2] : [1] });
  const masks = [padding && ops.where(visibleIn(padding), 0, attrs.mask_filter_value), bias];
  return joinHeads(
    attend(query, key, value, {
      masks,
      scale: attrs.scale || null,
      causal: !!attrs.unidirectional,
    }),
  );
}

const packedAttrs = {
  ...headAttrs,
  qkv_hidden_sizes: maybe(numbers),
  do_rotary: only(0),
  rotary_embedding_dim: ignored,
  past_present_share_buffer: only(0),
};

/** From the queries, keys and values side by side. Keys and values of the past are stacked. */
function attendPacked(
  packed: Tensor,
  padding: Tensor | undefined,
  past: Tensor | undefined,
  bias: Tensor | undefined,
  attrs: Parsed<typeof packedAttrs>,
): Tensor[] {
  const widths = attrs.qkv_hidden_sizes ?? allAxes(3).map(() => over(sizeOf(packed, 2), 3));
  if (widths.length !== 3) throw invalid("qkv_hidden_sizes must be three numbers");
  const [query, ...news] = split(packed, 2, widths).map((x) => byHead(x, attrs.num_heads));
  const [key, value] = news.map((x, at) =>
    appended(past && ops.take(past, BigInt(at), { axis: 0 }), x),
  );
  const y = attendPadded([query, key, value], padding, bias, attrs);
  return widths[1] === widths[2] ? [y, ops.stack([key, value])] : [y];
}

const anglesAt = (tables: readonly Tensor[], positions: Tensor): Tensor[] =>
  tables.map((table) => ops.take(table, positions, { axis: 0 }));

const groupQueryAttention = op(
  1,
  {
    ...{ num_heads: number, kv_num_heads: number, scale: 0, softcap: 0, local_window_size: -1 },
    ...{ do_rotary: 0, rotary_interleaved: 0, causal: only(1), qk_output: only(0) },
    smooth_softmax: -1,
  },
  ([q, k, v, pastKey, pastValue, lastPlaces, , cos, sin, given, bias, ...others], attrs) => {
    if (attrs.smooth_softmax > 0 || others.some(Boolean))
      throw unsupported("a sink, a norm or a quantised cache");
    if (!lastPlaces || !k !== !v || (attrs.do_rotary && !(cos && sin)))
      throw invalid("lacks an input");
    const heads = [attrs.num_heads, attrs.kv_num_heads, attrs.kv_num_heads];
    const parts = k
      ? [q, k, v].map((x, at) => byHead(x, heads[at]))
      : split(byHead(q, heads[0] + 2 * heads[1]), 1, heads);
    const [count, before] = [sizeOf(q, 1), pastKey ? sizeOf(pastKey, 2) : 0];
    const positions = given ?? along(range(before, plus(before, count)), 1, 2);
    const [query, turned] = parts
      .slice(0, 2)
      .map((x) =>
        attrs.do_rotary
          ? rotated(
              x,
              anglesAt([cos, sin], positions),
              times(sizeOf(cos, 1), 2),
              !!attrs.rotary_interleaved,
            )
          : x,
      );
    const [key, value] = [appended(pastKey, turned), appended(pastValue, parts[2])];
    const lengths = ops.add(reshaped(lastPlaces, [-1]), 1n);
    const isFull = ops.logicalOr(
      ops.equal(scalarOf(before), 0n),
      ops.equal(lengths, scalarOf(sizeOf(key, 2))),
    );
    const message =
      "GroupQueryAttention: every item must fill its cache, with no padding and no spare room";
    const masks = [
      within(key, refuseUnless(lengths, isFull, { message })),
      attrs.local_window_size >= 0 &&
        ops.less(distances(query, key, scalarOf(before)), scalarOf(attrs.local_window_size)),
      bias,
    ];
    return [
      joinHeads(
        attend(query, key, value, {
          masks,
          scale: attrs.scale || null,
          softcap: attrs.softcap,
          causal: true,
        }),
      ),
      key,
      value,
    ];
  },
  { fixed: [7, 8] },
);

const embedAttrs = { epsilon: 1e-12, mask_index_type: ignored };

/** `decode` gives the floats of what was read from the input at `place`. */
function embed(
  inputs: readonly Tensor[],
  epsilon: number,
  decode: (x: Tensor, place: number) => Tensor,
): Tensor[] {
  const [ids, segments, words, places, kinds, scale, offset, mask, positions] = inputs;
  if (!words || !places || !scale || (segments && !kinds)) throw invalid("lacks an input");
  const rows = (place: number, indices: Tensor) =>
    decode(ops.embedding(inputs[place], indices), place);
  const placed = ops.add(rows(2, ids), rows(3, positions ?? range(0, sizeOf(ids, 1))));
  const sum = biased(placed, segments && rows(4, segments));
  const lengths = ops.sum(mask ?? ops.zerosLike(ids), { axis: [1], dtype: "int32" });
  return [
    layerNorm(sum, decode(scale, 5), offset && decode(offset, 6), -1, epsilon)[0],
    lengths,
    sum,
  ];
}

const skipNorm = (centre: boolean) =>
  op(3, { epsilon: 1e-12 }, ([x, skip, scale, ...rest], { epsilon }) => {
    const [offset, bias] = centre ? rest : [undefined, ...rest];
    const sum = biased(ops.add(x, skip), bias);
    return [...layerNorm(sum, scale, offset, -1, epsilon, centre), sum];
  });

const records: Importers = {
  Gelu: op(1, {}, ([x]) => ops.gelu(x)),
  BiasGelu: op(2, {}, ([x, bias]) => ops.gelu(ops.add(x, bias))),
  FastGelu: op(1, {}, ([x, bias]) => ops.gelu(biased(x, bias), { approximate: true })),
  QuickGelu: op(1, { alpha: 1.702 }, ([x], { alpha }) =>
    ops.multiply(x, ops.sigmoid(scaled(x, alpha))),
  ),
  FusedMatMul: op(
    2,
    { alpha: 1, transA: 0, transB: 0, transBatchA: only(0), transBatchB: only(0) },
    ([a, b], attrs) =>
      scaled(ops.matmul(transposedIf(attrs.transA, a), transposedIf(attrs.transB, b)), attrs.alpha),
  ),
  SkipLayerNormalization: skipNorm(true),
  SkipSimplifiedLayerNormalization: skipNorm(false),
  EmbedLayerNormalization: op(1, embedAttrs, (inputs, { epsilon }) =>
    embed(inputs, epsilon, (x) => x),
  ),
  QEmbedLayerNormalization: op(
    1,
    embedAttrs,
    (inputs, { epsilon }) => {
      if (inputs.slice(8, 18).filter(Boolean).length < 8) throw invalid("lacks an input");
      return embed(inputs.slice(0, 8), epsilon, (x, at) =>
        dequantized(x, inputs[at + 6], inputs[at + 11]),
      );
    },
    { fixed: [8, 9, 10, 11, 12] },
  ),
  Attention: op(2, packedAttrs, ([x, weights, offset, padding, past, bias], attrs) =>
    attendPacked(biased(ops.matmul(x, weights), offset), padding, past, bias, attrs),
  ),
  QAttention: op(
    5,
    packedAttrs,
    ([x, weights, offset, xScale, scale, padding, xZero, zero, past], attrs) =>
      attendPacked(
        ops.add(rescaled(integerProduct(x, weights, xZero, zero), xScale, scale), offset),
        padding,
        past,
        undefined,
        attrs,
      ),
    { fixed: [3, 4] },
  ),
  MultiHeadAttention: op(
    3,
    headAttrs,
    ([q, k, v, offsets, padding, bias, pastKey, pastValue, ...others], attrs) => {
      if (others.some(Boolean)) throw unsupported("a cache with spare room");
      const own =
        offsets &&
        split(offsets, 0, [
          sizeOf(q, 2),
          sizeOf(q, 2),
          minus(sizeOf(offsets, 0), times(sizeOf(q, 2), 2)),
        ]);
      // Keys and values that are split into heads have had their bias.
      const [query, key, value] = [q, k, v].map((x, at) =>
        byHead(rankOf(x) === 3 ? biased(x, own?.[at]) : x, attrs.num_heads),
      );
      const present = [appended(pastKey, key), appended(pastValue, value)];
      return [attendPadded([query, ...present], padding, bias, attrs), ...present];
    },
  ),
  GroupQueryAttention: groupQueryAttention,
  RotaryEmbedding: op(
    4,
    {
      interleaved: 0,
      num_heads: 0,
      rotary_embedding_dim: 0,
      scale: only(1),
      is_packed_batching: only(0),
    },
    ([x, given, cos, sin], attrs) => {
      const width = attrs.rotary_embedding_dim || 2 * knownSize(cos, 1);
      const heads = byHead(x, rankOf(x) === 3 ? attrs.num_heads || knownSize(x, 2) / width : null);
      const positions =
        rankOf(given) === 2 ? given : along(ops.add(range(0, sizeOf(heads, 2)), given), 1, 2);
      const y = rotated(heads, anglesAt([cos, sin], positions), width, !!attrs.interleaved);
      return rankOf(x) === 3 ? joinHeads(y) : y;
    },
    { fixed: [2, 3] },
  ),
  ...microsoftQuantized,
};

export const microsoft: Importers = Object.fromEntries(
  Object.entries(records).map(([name, record]) => [`com.microsoft.${name}`, record]),
);
