/** The norms. Half floats are normalised in float32 whatever `stash_type` says. */

import { widened } from "../../../core/dtype.ts";
import { allAxes } from "../../../core/shape.ts";
import { apply } from "../../../ops/apply.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import { findOp } from "../../../ops/registry.ts";
import { foldedIntoConvolution } from "../patterns.ts";
import { type Importers, ignored, maybe, number, numbers, only, op } from "../record.ts";
import { along, axisOf, dimsOf, knownSize, padded, rankOf, reshaped, sizeOf } from "../sizes.ts";
import { inWider } from "./activations.ts";
import { biased } from "./products.ts";
import { spatialAxes } from "./reductions.ts";
import { channelsFirst, channelsLast } from "./windows.ts";

const wide = (x: Tensor): Tensor => ops.castTo(x, widened(x.dtype));

/** The normalised values, and the factor that they were multiplied by. */
export const standardized = (
  x: Tensor,
  axis: readonly number[],
  epsilon: number,
  centre = true,
): Tensor[] => apply(findOp("standardize"), [wide(x)], { axis, epsilon, centre });

export const axesFrom = (x: Tensor, axis: number): number[] =>
  allAxes(rankOf(x)).slice(axisOf(x, axis));

const affine = (x: Tensor, scale: Tensor, offset?: Tensor): Tensor =>
  biased(ops.multiply(x, scale), offset);

/** With the mean and the inverse deviation. */
export function layerNorm(
  x: Tensor,
  scale: Tensor,
  offset: Tensor | undefined,
  axis: number,
  epsilon: number,
  centre = true,
): Tensor[] {
  const axes = axesFrom(x, axis);
  const [values, factor] = standardized(x, axes, epsilon, centre);
  return [
    ops.castTo(affine(values, scale, offset), scale.dtype),
    ops.mean(wide(x), { axis: axes, keepdims: true }),
    factor,
  ];
}

const layerAttrs = { axis: -1, epsilon: 1e-5, stash_type: ignored };

const rmsNorm = op(2, layerAttrs, ([x, scale], { axis, epsilon }) =>
  layerNorm(x, scale, undefined, axis, epsilon, false).toSpliced(1, 1),
);

const byChannel = (values: Tensor, x: Tensor): Tensor => along(values, 1, rankOf(x));

export const normalization: Importers = {
  LayerNormalization: op(2, layerAttrs, ([x, scale, offset], { axis, epsilon }) =>
    layerNorm(x, scale, offset, axis, epsilon),
  ),
  RMSNormalization: rmsNorm,
  // ONNX Runtime's optimiser writes this one with no domain.
  SimplifiedLayerNormalization: rmsNorm,
  BatchNormalization: op(
    5,
    { epsilon: 1e-5, momentum: 0.9, training_mode: 0, spatial: only(1) },
    ([x, scale, offset, ...running], { epsilon, momentum, training_mode }) => {
      const [mean, variance] = training_mode
        ? ops.moments(wide(x), { axis: [0, ...spatialAxes(x)] })
        : running;
      const factor = ops.divide(wide(scale), ops.sqrt(ops.add(wide(variance), epsilon)));
      const folded = training_mode
        ? undefined
        : foldedIntoConvolution(x, factor, ops.subtract(offset, ops.multiply(mean, factor)));
      const y =
        folded ??
        affine(
          ops.subtract(wide(x), byChannel(mean, x)),
          byChannel(factor, x),
          byChannel(offset, x),
        );
      if (!training_mode) return ops.castTo(y, x.dtype);
      const moved = [mean, variance].map((now, at) =>
        inWider(running[at], (old) =>
          ops.add(ops.multiply(old, momentum), ops.multiply(now, 1 - momentum)),
        ),
      );
      return [ops.castTo(y, x.dtype), ...moved];
    },
    { fixed: [3, 4] },
  ),
  InstanceNormalization: op(3, { epsilon: 1e-5 }, ([x, scale, offset], { epsilon }) => {
    const [values] = standardized(x, spatialAxes(x), epsilon);
    return ops.castTo(affine(values, byChannel(scale, x), byChannel(offset, x)), x.dtype);
  }),
  GroupNormalization: op(
    3,
    { num_groups: number, epsilon: 1e-5, stash_type: ignored },
    ([x, ...given], attrs) => {
      const [values] = standardized(
        reshaped(x, [sizeOf(x, 0), attrs.num_groups, -1]),
        [2],
        attrs.epsilon,
      );
      // Before opset 21 they were given for each group.
      const [scale, offset] = given.map((each) =>
        byChannel(
          attrs.opset < 21
            ? ops.repeatEach(each, { repeats: knownSize(x, 1) / attrs.num_groups })
            : each,
          x,
        ),
      );
      return ops.castTo(affine(reshaped(values, dimsOf(x)), scale, offset), x.dtype);
    },
  ),
  MeanVarianceNormalization: op(
    1,
    { axes: maybe(numbers), epsilon: 1e-9 },
    ([x], { axes, epsilon }) =>
      inWider(x, (values) => {
        const options = { axis: axes ?? [0, 2, 3], keepdims: true };
        return ops.divide(
          ops.subtract(values, ops.mean(values, options)),
          ops.add(ops.std(values, options), epsilon),
        );
      }),
  ),
  LpNormalization: op(1, { axis: -1, p: 2 }, ([x], { axis, p }) =>
    inWider(x, (values) =>
      ops.divNoNan(values, ops.vectorNorm(values, { axis: [axis], ord: p, keepdims: true })),
    ),
  ),
  LRN: op(
    1,
    { alpha: 1e-4, beta: 0.75, bias: 1, size: number },
    ([x], { alpha, beta, bias, size }) =>
      inWider(x, (values) => {
        const image = channelsLast(values);
        const rows = reshaped(ops.square(image), [-1, sizeOf(x, 1), 1]);
        const around = padded(rows, [
          [0, 0],
          [Math.floor((size - 1) / 2), Math.ceil((size - 1) / 2)],
          [0, 0],
        ]);
        const means = reshaped(
          ops.avgPool1d(around, { window: [size], strides: [1] }),
          dimsOf(image),
        );
        return channelsFirst(
          ops.divide(image, ops.pow(ops.add(ops.multiply(means, alpha), bias), beta)),
        );
      }),
  ),
};
