/** The composed ops that the CPU has kernels for. `kernels/steps.ts` runs their routines. */

import type { Claim, Claims } from "../../compiler/claims.ts";
import { isFloat } from "../../core/dtype.ts";
import { normalizeAxis } from "../../core/shape.ts";
import { distinct } from "../../ir/distinct.ts";
import { sorted } from "../../ir/ordering.ts";
import { product } from "../../ir/sizes/arithmetic.ts";
import type { Dim } from "../../ir/sizes/expression.ts";
import { broadcastDims, isAtMost, numberOf, tie } from "../../ir/sizes/guards.ts";
import { deepestHead } from "./kernels/attention/shape.ts";

/** So few queries of one head keep one thread busy, while the composition shares out the keys. */
const [fewQueries, manyKeys] = [32, 1024];

const attention: Claim = (p, inputs, { causal, scale }) => {
  const [query, key, value, mask] = inputs;
  const matrices = [query, key, value];
  if (matrices.some(({ dtype, rank }) => dtype !== "float32" || rank < 2)) return null;
  if (inputs.some(({ size }) => size === 0)) return null;
  if (mask.dtype !== "bool" && !isFloat(mask.dtype)) return null;
  const [queries, depth] = query.dims.slice(-2);
  const [keys, keyDepth] = key.dims.slice(-2);
  const [valueRows, valueDepth] = value.dims.slice(-2);
  // A mask may have more rows or columns than the scores, which then repeat.
  const square = broadcastDims([queries, keys], mask.dims.slice(-2));
  if (square[0] !== queries || square[1] !== keys) return null;
  tie(depth, keyDepth);
  tie(keys, valueRows);
  if (!isAtMost(depth, deepestHead) || !isAtMost(valueDepth, deepestHead)) return null;
  const batch = inputs
    .map(({ dims }) => dims.slice(0, -2))
    .reduce<readonly Dim[]>((a, b) => broadcastDims(a, b), []);
  if (product(batch) === 1 && !isAtMost(keys, manyKeys) && isAtMost(queries, fewQueries))
    return null;

  const operands = [
    ...matrices.map((x) => x.broadcastTo([...batch, ...x.dims.slice(-2)])),
    (mask.dtype === "bool" ? mask : mask.cast("float32")).broadcastTo([...batch, queries, keys]),
    p.full([], (scale as number | null) ?? numberOf(depth) ** -0.5, "float32"),
  ];
  const options = { causal: causal as boolean };
  const result = { dtype: "float32", shape: [...batch, queries, valueDepth] } as const;
  return [p.routine({ kind: "claimed", routine: "attention", options }, operands, result)];
};

export const cpuClaims: Claims = {
  ops: {
    scaled_dot_product_attention: attention,
    sort: (p, [x], { axis, descending }) => [
      sorted(p, x, normalizeAxis(axis as number, x.rank), descending as boolean),
    ],
    unique_values: (p, [x], { size }) => [distinct(p, x, size as number).values],
    unique_counts(p, [x], { size }) {
      const { values, counts } = distinct(p, x, size as number);
      return [values, counts];
    },
  },
  halfMatmul: true,
  depthwise: true,
  sorting: true,
  fourier: true,
};
