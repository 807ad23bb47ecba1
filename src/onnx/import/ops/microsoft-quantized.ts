/** The ops of the domain com.microsoft on quantised tensors. */

import { allAxes } from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import {
  asTensor,
  type Importers,
  ignored,
  number,
  only,
  op,
  type Parsed,
  type Schema,
  unsupported,
} from "../record.ts";
import { rankOf, reshaped, sliced } from "../sizes.ts";
import { Small } from "../small.ts";
import { biased, scaled, transposedIf } from "./products.ts";
import {
  dequantized,
  dequantizeLinear,
  integerProduct,
  quantizedToFit,
  quantizeLinear,
  requantized,
  rescaled,
} from "./quantization.ts";
import { spatialAxes } from "./reductions.ts";

/** Bytes along the last axis, each cut into codes of `bits`, the lowest first. */
function unpacked(bytes: Tensor, bits: number): Tensor {
  if (![2, 4, 8].includes(bits)) throw unsupported(`a code of ${bits} bits`);
  const shifts = new Small(
    "uint8",
    [8 / bits],
    allAxes(8 / bits).map((at) => at * bits),
  );
  const codes = ops.bitwiseAnd(
    ops.bitwiseRightShift(ops.expandDims(bytes, { axis: [-1] }), shifts),
    BigInt(2 ** bits - 1),
  );
  return ops.mergeAxes(codes, { axis: rankOf(bytes) - 1, count: 2 });
}

const middleOf = (bits: number): Tensor => new Small("uint8", [], [2 ** (bits - 1)]);

const matMulNBits = op(
  3,
  {
    K: number,
    N: number,
    bits: 4,
    block_size: number,
    accuracy_level: ignored,
    weight_prepacked: only(0),
  },
  ([x, bytes, scales, zeros, order, bias], { K, N, bits, block_size }) => {
    if (order) throw unsupported("g_idx");
    const blocks = Math.ceil(K / block_size);
    const byBlock = (y: Tensor) => reshaped(y, [N, blocks, -1]);
    const points =
      zeros?.dtype === "uint8"
        ? sliced(unpacked(reshaped(zeros, [N, -1]), bits), 1, 0, blocks)
        : zeros;
    const weights = dequantized(
      unpacked(byBlock(bytes), bits),
      byBlock(scales),
      points ? byBlock(points) : middleOf(bits),
    );
    return biased(
      ops.matmul(x, ops.matrixTranspose(sliced(reshaped(weights, [N, -1]), 1, 0, K))),
      bias,
    );
  },
  { fixed: [2, 3] },
);

const onCodes = (formula: (a: Tensor, b: Tensor) => Tensor) =>
  op(
    2,
    {},
    ([a, aScale, aZero, b, bScale, bZero, scale, zero]) => {
      if (!b || !bScale || !scale) throw invalid("lacks an input");
      return requantized(
        formula(dequantized(a, aScale, aZero), dequantized(b, bScale, bZero)),
        scale,
        zero,
        a.dtype,
      );
    },
    { fixed: [1, 4, 6] },
  );

/** For an op whose inputs are codes, their scale and zero point, and those of the result. */
const onCode = <S extends Schema>(schema: S, formula: (x: Tensor, attrs: Parsed<S>) => Tensor) =>
  op(
    2,
    schema,
    ([x, xScale, xZero, scale, zero], attrs) => {
      if (!scale) throw invalid("lacks an input");
      return requantized(formula(dequantized(x, xScale, xZero), attrs), scale, zero, x.dtype);
    },
    { fixed: [1, 3] },
  );

export const microsoftQuantized: Importers = {
  QuantizeLinear: quantizeLinear,
  DequantizeLinear: dequantizeLinear,
  DynamicQuantizeMatMul: op(
    3,
    {},
    ([x, b, bScale, bZero, bias]) => {
      const [a, aScale, aZero] = quantizedToFit(x);
      return biased(rescaled(integerProduct(a, b, aZero, bZero), aScale, bScale), bias);
    },
    { fixed: [2] },
  ),
  MatMulIntegerToFloat: op(
    4,
    {},
    ([a, b, aScale, bScale, aZero, bZero, bias]) =>
      biased(
        ops.castTo(rescaled(integerProduct(a, b, aZero, bZero), aScale, bScale), aScale.dtype),
        bias,
      ),
    { fixed: [2, 3] },
  ),
  MatMulNBits: matMulNBits,
  QLinearAdd: onCodes(ops.add),
  QLinearMul: onCodes(ops.multiply),
  QLinearSigmoid: onCode({}, (x) => ops.sigmoid(x)),
  QLinearLeakyRelu: onCode({ alpha: 0.01 }, (x, { alpha }) => ops.leakyRelu(x, { alpha })),
  QLinearGlobalAveragePool: onCode({ channels_last: only(0) }, (x) =>
    ops.mean(x, { axis: spatialAxes(x), keepdims: true }),
  ),
  QLinearConcat: op(5, { axis: number }, ([scale, zero, ...triples], { axis }) => {
    const parts = allAxes(Math.floor(triples.length / 3)).map((at) =>
      triples.slice(3 * at, 3 * at + 3).map(asTensor),
    );
    return ops.concat(
      parts.map(([x, own, point]) => requantized(dequantized(x, own, point), scale, zero, x.dtype)),
      { axis },
    );
  }),
  QGemm: op(
    6,
    { alpha: 1, transA: 0, transB: 0 },
    ([a, aScale, aZero, b, bScale, bZero, bias, scale, zero], { alpha, transA, transB }) => {
      const sums = biased(
        integerProduct(transposedIf(transA, a), transposedIf(transB, b), aZero, bZero),
        bias,
      );
      const y = scaled(rescaled(sums, aScale, bScale), alpha);
      return scale ? requantized(y, scale, zero, zero?.dtype ?? a.dtype) : y;
    },
    { fixed: [1, 4, 7] },
  ),
};
