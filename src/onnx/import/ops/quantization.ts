/** Both styles of quantisation: pairs of QuantizeLinear and DequantizeLinear, and ops on integers. */

import { type DType, integerRange, isInteger, widened } from "../../../core/dtype.ts";
import { allAxes, elementCount } from "../../../core/shape.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import { type Importers, ignored, maybeDType, op, type Parsed, unsupported } from "../record.ts";
import {
  along,
  axisOf,
  filled,
  knownSize,
  padded,
  rankOf,
  reshaped,
  scalarOf,
  sizeOf,
  sliced,
} from "../sizes.ts";
import { Small } from "../small.ts";
import { convAttrs, convolved, kernelOf, tapsFirst } from "./convolution.ts";
import { biased } from "./products.ts";
import { aroundImage, channelsFirst, channelsLast, windowsOver } from "./windows.ts";

const isSingle = (x: Tensor): boolean => allAxes(rankOf(x)).every((axis) => x.shape?.[axis] === 1);

const isZero = (x: Tensor | undefined): boolean =>
  !x || (x instanceof Small && x.elements.every((each) => each === 0));

const int32 = (x: Tensor): Tensor => ops.castTo(x, "int32");

/** A scale or a zero point, for all of `x`, for each index of an axis, or for each block along it. */
export function spreadOver(values: Tensor, x: Tensor, axis: number, block = 0): Tensor {
  if (isSingle(values)) return reshaped(values, []);
  if (!block) return along(values, axisOf(x, axis), rankOf(x));
  return sliced(ops.repeatEach(values, { repeats: block, axis }), axis, 0, sizeOf(x, axis));
}

function quantized(ratios: Tensor, zero: Tensor | undefined, dtype: DType): Tensor {
  if (!isInteger(dtype)) throw unsupported(`quantising to ${dtype}`);
  const [low, high] = integerRange(dtype).map(Number);
  const rounded = ops.round(ops.castTo(ratios, widened(ratios.dtype)));
  return ops.castTo(
    ops.clip(biased(rounded, zero && ops.castTo(zero, rounded.dtype)), low, high),
    dtype,
  );
}

export function dequantized(
  codes: Tensor,
  scale: Tensor,
  zero: Tensor | undefined,
  dtype = scale.dtype,
): Tensor {
  const wide = (x: Tensor) => ops.castTo(x, widened(dtype));
  return ops.castTo(
    ops.multiply(
      zero && !isZero(zero) ? ops.subtract(wide(codes), wide(zero)) : wide(codes),
      wide(scale),
    ),
    dtype,
  );
}

/** The codes, the scale and the zero point that cover the range of `x`, and 0. */
export function quantizedToFit(x: Tensor): Tensor[] {
  const [low, high] = [ops.minimum(ops.min(x), 0), ops.maximum(ops.max(x), 0)];
  const scale = ops.where(ops.equal(low, high), 1, ops.divide(ops.subtract(high, low), 255));
  const zero = quantized(ops.divide(ops.negative(low), scale), undefined, "uint8");
  return [quantized(ops.divide(x, scale), zero, "uint8"), scale, zero];
}

/** For each row of a left operand. */
const byRow = (x: Tensor): Tensor =>
  isSingle(x) ? reshaped(x, []) : rankOf(x) === 1 ? along(x, 0, 2) : x;

/** `(a - aZero) @ (b - bZero)`. The bytes are multiplied as they are, and the zero points taken off afterwards. */
export function integerProduct(a: Tensor, b: Tensor, aZero?: Tensor, bZero?: Tensor): Tensor {
  const [left, right] = [
    aZero && !isZero(aZero) && int32(byRow(aZero)),
    bZero && !isZero(bZero) && int32(bZero),
  ];
  const shifted = (x: Tensor, zero: Tensor | false | undefined) =>
    zero ? ops.subtract(int32(x), zero) : int32(x);
  if (rankOf(a) < 2 || rankOf(b) < 2) return ops.matmul(shifted(a, left), shifted(b, right));
  const total = (x: Tensor, axis: number) =>
    ops.sum(x, { axis: [axis], keepdims: true, dtype: "int32" });
  const product = ops.matmul(a, b, { dtype: "int32" });
  const partly = left ? ops.subtract(product, ops.multiply(left, total(b, -2))) : product;
  if (!right) return partly;
  const rows = left
    ? ops.subtract(total(a, -1), ops.multiply(left, int32(scalarOf(sizeOf(a, -1)))))
    : total(a, -1);
  return ops.subtract(partly, ops.multiply(rows, right));
}

/** Likewise, and with its channels last. */
function integerConv(
  x: Tensor,
  w: Tensor,
  xZero: Tensor | undefined,
  wZero: Tensor | undefined,
  attrs: Parsed<typeof convAttrs>,
): Tensor {
  const [windows, filters] = [windowsOver(x, kernelOf(w), attrs), tapsFirst(w)];
  const [left, right] = [
    xZero && !isZero(xZero) && reshaped(xZero, []),
    wZero && !isZero(wZero) && int32(wZero),
  ];
  if (attrs.group > 1) {
    // No group's sums pass what a float32 holds exactly, and floats have the faster kernels.
    const dtype = elementCount(windows.window) * knownSize(w, 1) <= 256 ? "float32" : "int32";
    const shifted = (y: Tensor, zero: Tensor | false | undefined) =>
      zero ? ops.subtract(ops.castTo(y, dtype), ops.castTo(zero, dtype)) : ops.castTo(y, dtype);
    return int32(
      convolved(shifted(channelsLast(x), left), shifted(filters, right), windows, attrs.group),
    );
  }
  const image = padded(channelsLast(x), aroundImage(windows.pads), left || undefined);
  const sums = (by: Tensor) => {
    const product = convolved(
      image,
      by,
      { ...windows, pads: windows.pads.map(() => [0, 0]) },
      1,
      "int32",
    );
    const total = ops.sum(by, { axis: allAxes(rankOf(by) - 1), dtype: "int32" });
    return left ? ops.subtract(product, ops.multiply(int32(left), total)) : product;
  };
  if (!right) return sums(filters);
  return ops.subtract(
    sums(filters),
    ops.multiply(sums(filled([...windows.window, sizeOf(w, 1), 1], 1, w)), right),
  );
}

/** Integer sums, as the floats that they stand for. */
export const rescaled = (sums: Tensor, aScale: Tensor, bScale: Tensor): Tensor =>
  ops.multiply(
    ops.castTo(sums, "float32"),
    ops.multiply(ops.castTo(byRow(aScale), "float32"), bScale),
  );

/** To the scale and the zero point of a result. */
export const requantized = (
  x: Tensor,
  scale: Tensor,
  zero: Tensor | undefined,
  dtype: DType,
): Tensor => quantized(ops.divide(x, byRow(scale)), zero && byRow(zero), dtype);

const pairAttrs = { axis: 1, block_size: 0, output_dtype: maybeDType };

export const quantizeLinear = op(
  2,
  { ...pairAttrs, precision: maybeDType, saturate: ignored },
  ([x, ...given], { axis, block_size, output_dtype, precision }) => {
    const [scale, zero] = given.map((each) => each && spreadOver(each, x, axis, block_size));
    const [dividend, divisor] = [x, scale].map((each) =>
      ops.castTo(each, precision ?? scale.dtype),
    );
    return quantized(ops.divide(dividend, divisor), zero, zero?.dtype ?? output_dtype ?? "uint8");
  },
  { fixed: [1] },
);

export const dequantizeLinear = op(
  2,
  pairAttrs,
  ([x, ...given], { axis, block_size, output_dtype }) => {
    const [scale, zero] = given.map((each) => each && spreadOver(each, x, axis, block_size));
    return dequantized(x, scale, zero, output_dtype ?? scale.dtype);
  },
  { fixed: [1] },
);

export const quantization: Importers = {
  QuantizeLinear: quantizeLinear,
  DequantizeLinear: dequantizeLinear,
  DynamicQuantizeLinear: op(1, {}, ([x]) => quantizedToFit(x)),
  MatMulInteger: op(2, {}, ([a, b, aZero, bZero]) => integerProduct(a, b, aZero, bZero)),
  ConvInteger: op(2, convAttrs, ([x, w, xZero, wZero], attrs) =>
    channelsFirst(integerConv(x, w, xZero, wZero, attrs)),
  ),
  QLinearMatMul: op(
    8,
    {},
    ([a, aScale, aZero, b, bScale, bZero, scale, zero]) =>
      requantized(
        rescaled(integerProduct(a, b, aZero, bZero), aScale, bScale),
        scale,
        zero,
        zero.dtype,
      ),
    { fixed: [1, 4, 6] },
  ),
  QLinearConv: op(
    8,
    convAttrs,
    ([x, xScale, xZero, w, wScale, wZero, scale, zero, bias], attrs) => {
      const sums = biased(integerConv(x, w, xZero, wZero, attrs), bias);
      return channelsFirst(requantized(rescaled(sums, xScale, wScale), scale, zero, zero.dtype));
    },
    { fixed: [1, 4, 6] },
  ),
};
