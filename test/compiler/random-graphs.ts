import { allAxes } from "../../src/core/shape.ts";
import * as ops from "../../src/ops/index.ts";

const unaries = ["negative", "abs", "exp", "log", "tanh", "sqrt", "relu", "expm1", "log1p", "sin"];
const binaries = ["add", "subtract", "multiply", "divide", "maximum", "minimum", "less", "equal"];
const reductions = ["sum", "mean", "max", "min", "prod", "any", "logsumexp"];

export function randomOp({ pick, below, uniform }, x, y) {
  const axes = allAxes(x.shape.length);
  const axis = pick(axes) ?? 0;
  const keepdims = uniform() < 0.7;
  return pick([
    () => ops[pick(unaries)](x),
    () => ops[pick(unaries)](x),
    () => ops[pick(binaries)](x, y),
    () => ops[pick(binaries)](y, x),
    () => ops[pick(binaries)](x, uniform()),
    () => ops[pick(reductions)](x, { axis: [axis], keepdims }),
    () => ops.subtract(x, ops[pick(reductions)](x, { axis: [-1], keepdims: true })),
    () => ops[pick(reductions)](x, { axis: axes.filter(() => uniform() < 0.6), keepdims }),
    () => ops.where(ops.greater(x, y), x, y),
    () =>
      ops.astype(x, {
        dtype: pick(["float16", "float32", "float64", "complex64", "int32", "int64", "bool"]),
      }),
    () => ops.softmax(x, { axis: [axis] }),
    () => ops.argmax(x, { axis, keepdims }),
    () => ops.permuteDims(x, { axes: [...axes.slice(axis), ...axes.slice(0, axis)] }),
    () => ops.reshape(x, { shape: pick([[-1], [-1, x.shape[axis] ?? 1], x.shape.toReversed()]) }),
    () =>
      ops.slice(x, {
        axes: [axis],
        starts: [below(2) || null],
        stops: [null],
        steps: [pick([1, 2, -1])],
      }),
    () => ops.concat([x, y], { axis }),
    () => ops.matmul(x, ops.matrixTranspose(y)),
  ])();
}
