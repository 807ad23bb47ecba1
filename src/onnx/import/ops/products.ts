/** Matrix products and determinants. */

import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import { det } from "../../../ops/table/linalg/solving.ts";
import { type Importers, op, text } from "../record.ts";

export const transposedIf = (flag: number, x: Tensor): Tensor =>
  flag ? ops.matrixTranspose(x) : x;

export const scaled = (x: Tensor, factor: number): Tensor =>
  factor === 1 ? x : ops.multiply(x, factor);

export const biased = (x: Tensor, bias: Tensor | undefined): Tensor =>
  bias ? ops.add(x, bias) : x;

export const products: Importers = {
  MatMul: op(2, {}, ([a, b]) => ops.matmul(a, b)),
  Gemm: op(
    2,
    { alpha: 1, beta: 1, transA: 0, transB: 0 },
    ([a, b, c], { alpha, beta, transA, transB }) => {
      const product = scaled(ops.matmul(transposedIf(transA, a), transposedIf(transB, b)), alpha);
      return ops.castTo(biased(product, c && beta !== 0 ? scaled(c, beta) : undefined), a.dtype);
    },
  ),
  GroupedMatMul: op(3, { transB: 0 }, ([rows, weights, groups, bias], { transB }) => {
    const chosen = ops.take(transposedIf(transB, weights), groups, { axis: 0 });
    const product = ops.squeeze(ops.matmul(ops.expandDims(rows, { axis: [1, 2] }), chosen), {
      axis: [2],
    });
    return biased(product, bias && ops.take(bias, groups, { axis: 0 }));
  }),
  Einsum: op(1, { equation: text }, (inputs, { equation }) =>
    ops.castTo(ops.einsum(inputs, { equation }), inputs[0].dtype),
  ),
  Det: op(1, {}, ([x]) => det(x)),
};
