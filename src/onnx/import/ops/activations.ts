/** Activations. The standard's function bodies give those that are not here. */

import { widened } from "../../../core/dtype.ts";
import { allAxes } from "../../../core/shape.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import {
  type Importers,
  ignored,
  maybe,
  number,
  oneOf,
  op,
  type Site,
  unsupported,
} from "../record.ts";
import { axisOf, dimsOf, filled, onlyNumberIn, productOf, rankOf, reshaped } from "../sizes.ts";

/** Runs a formula on half floats in float32, so that it rounds once. */
export const inWider = (x: Tensor, formula: (wide: Tensor) => Tensor): Tensor =>
  ops.castTo(formula(ops.castTo(x, widened(x.dtype))), x.dtype);

export const hardSigmoid = (x: Tensor, alpha: number, beta: number): Tensor =>
  ops.clip(ops.add(ops.multiply(x, alpha), beta), 0, 1);

const classAxis = { axis: maybe(number) };

/** Before opset 13, all the axes from `axis` on counted as one. */
function classAxes(x: Tensor, { axis, opset }: Site & { axis: number | null }): number[] {
  return opset >= 13 ? [axisOf(x, axis ?? -1)] : allAxes(rankOf(x)).slice(axisOf(x, axis ?? 1));
}

const approximate = oneOf("none", "tanh");

export const activations: Importers = {
  Relu: op(1, {}, ([x]) => ops.relu(x)),
  Sigmoid: op(1, {}, ([x]) => ops.sigmoid(x)),
  Softplus: op(1, {}, ([x]) => ops.softplus(x)),
  LeakyRelu: op(1, { alpha: 0.01 }, ([x], { alpha }) => ops.leakyRelu(x, { alpha })),
  PRelu: op(2, {}, ([x, slope]) => ops.where(ops.less(x, 0n), ops.multiply(x, slope), x)),
  Elu: op(1, { alpha: 1 }, ([x], { alpha }) => ops.elu(x, { alpha })),
  Selu: op(1, { alpha: 1.6732631921768188, gamma: 1.0507010221481323 }, ([x], { alpha, gamma }) =>
    ops.multiply(ops.elu(x, { alpha }), gamma),
  ),
  Gelu: op(1, { approximate }, ([x], attrs) =>
    ops.gelu(x, { approximate: attrs.approximate === "tanh" }),
  ),
  GeGLU: op(2, { approximate }, ([gate, x], attrs) =>
    inWider(gate, (wide) =>
      ops.multiply(ops.gelu(wide, { approximate: attrs.approximate === "tanh" }), x),
    ),
  ),
  Softmax: op(1, classAxis, ([x], attrs) => ops.softmax(x, { axis: classAxes(x, attrs) })),
  LogSoftmax: op(1, classAxis, ([x], attrs) => ops.logSoftmax(x, { axis: classAxes(x, attrs) })),
  Hardmax: op(1, classAxis, ([x], attrs) => {
    const [axes, dims] = [classAxes(x, attrs), dimsOf(x)];
    const [axis] = axes;
    const rows = reshaped(
      x,
      dims.toSpliced(axis, axes.length, productOf(axes.map((at) => dims[at]))),
    );
    const places = ops.positions(rows);
    const best = ops.takeAlongAxis(places, ops.argmax(rows, { axis, keepdims: true }), { axis });
    return reshaped(ops.castTo(ops.equal(places, best), x.dtype), dims);
  }),
  Dropout: op(
    1,
    { ratio: ignored, seed: ignored },
    ([x, ratio, training], { opset }) => {
      if (training && onlyNumberIn(training) && (!ratio || onlyNumberIn(ratio) > 0))
        throw unsupported("dropout in training mode");
      return [x, filled(dimsOf(x), 1, opset < 10 ? x : { dtype: "bool" })];
    },
    { fixed: [1] },
  ),
};
