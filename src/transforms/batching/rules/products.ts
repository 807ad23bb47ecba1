/** Rules for products, solves and attention, whose leading axes broadcast. */

import type { Tensor } from "../../../ops/context.ts";
import { expandDims, labelAxes, matrixTranspose, squeeze, sum } from "../../../ops/index.ts";
import { knownRank } from "../../transform.ts";
import {
  aligned,
  type Batch,
  Batched,
  type Call,
  forAll,
  greatestRank,
  isBatched,
  type Rule,
  unwrapped,
  withRank,
} from "../batch.ts";

/** A vector becomes a matrix by an axis at `axis`, which counts from the end. */
function asMatrix(x: Tensor, axis: number): Tensor {
  if (knownRank(x) > 1) return x;
  const matrix = expandDims(unwrapped(x), { axis: [axis] });
  return isBatched(x) ? new Batched(matrix) : matrix;
}

function onMatrices({ inputs: [x1, x2], again }: Call): Tensor {
  const matrices = [asMatrix(x1, -2), asMatrix(x2, -1)];
  const [result] = again(matrices.map((x) => aligned(x, greatestRank(matrices))));
  const axis = [x1, x2].flatMap((x, at) => (knownRank(x) === 1 ? [at - 2] : []));
  return axis.length > 0 ? squeeze(result, { axis }) : result;
}

const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/** With a label for the examples, on the result and on each operand that is batched. */
function batchedEquation(equation: unknown, operands: readonly Tensor[]): string | null {
  const { inputs, output } = labelAxes(equation as string, operands);
  const labels = ["examples", ...new Set(inputs.flat())];
  if (!output || labels.length > letters.length) return null;
  const term = (own: readonly string[], hasBatch: boolean) =>
    [...(hasBatch ? ["examples"] : []), ...own].map((x) => letters[labels.indexOf(x)]).join("");
  return `${inputs.map((own, at) => term(own, isBatched(operands[at])))}->${term(output, true)}`;
}

/** Dropout follows from a seed and each weight's position, so one seed serves all the examples. */
const oneSeed = (seed: Tensor): Tensor => (isBatched(seed) ? sum(seed.whole) : seed);

const dropsAlike = ({ inputs, attrs }: Call): boolean =>
  attrs.dropout !== 0 && !isBatched(inputs[4]);

const each = (batch: Batch, xs: readonly Tensor[], rank: number) =>
  xs.map((x) => batch.whole(x, rank));

export const productRules: Record<string, Rule> = {
  matmul(call) {
    const {
      inputs: [x1, x2],
      again,
    } = call;
    // With shared weights, the examples become the rows of one product.
    if (!isBatched(x2) && knownRank(x2) <= 2) return again([unwrapped(x1), x2]);
    if (!isBatched(x1) && knownRank(x1) <= 2 && knownRank(x2) === 1)
      return again([unwrapped(x2), knownRank(x1) === 2 ? matrixTranspose(x1) : x1]);
    return onMatrices(call);
  },

  linear: ({ inputs: [x, ...weights], again }) =>
    weights.some(isBatched) || weights.slice(1).some((bias) => knownRank(bias) > knownRank(x))
      ? null
      : again([unwrapped(x), ...weights]),

  solve: onMatrices,

  ...forAll<Rule>("pinv matrix_rank", ({ inputs: [x, ...rtol], again }) => {
    const rank = Math.max(knownRank(x) - 2, greatestRank(rtol));
    return again([aligned(x, rank + 2), ...rtol.map((tolerance) => aligned(tolerance, rank))]);
  }),

  einsum({ inputs, attrs, again }) {
    const equation = batchedEquation(attrs.equation, inputs);
    return equation === null ? null : again(inputs.map(unwrapped), { equation });
  },

  einsum_partial({ inputs: [weights, ...given], attrs, batch, again }) {
    const operands = given.map((x, at) => (at === attrs.index ? new Batched(batch.whole(x)) : x));
    const equation = batchedEquation(attrs.equation, operands);
    return equation === null
      ? null
      : again([batch.whole(weights), ...operands.map(unwrapped)], { equation });
  },

  attention(call) {
    const {
      inputs: [query, key, value, mask, seed],
      batch,
      again,
    } = call;
    if (dropsAlike(call)) return null;
    const rank = greatestRank([query, key, value, mask]);
    return again([...each(batch, [query, key, value], rank), aligned(mask, rank), oneSeed(seed)]);
  },

  attention_gradients(call) {
    const {
      inputs: [query, key, value, mask, seed, ...rest],
      outputs,
      attrs,
      batch,
      again,
    } = call;
    if (dropsAlike(call)) return null;
    const rank = greatestRank([query, key, value, mask]);
    const gradients = again([
      ...each(batch, [query, key, value], rank),
      (attrs.of as string[]).includes("mask") ? batch.whole(mask, rank) : aligned(mask, rank),
      oneSeed(seed),
      ...each(batch, rest, rank),
    ]);
    return gradients.map((gradient, at) => withRank(gradient, knownRank(outputs[at])));
  },

  attention_dropout: ({ inputs: [weights, seed], batch, again }) =>
    again([batch.whole(weights), oneSeed(seed)]),
};
