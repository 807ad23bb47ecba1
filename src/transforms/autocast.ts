/** Which dtype an op's operands take under autocast. The casts are ops, so gradients undo them. */

import { type DType, type HalfDType, isHalf } from "../core/dtype.ts";
import { inputAt, type OpRecord } from "../ops/registry.ts";
import type { OperandSpec } from "../ops/signature.ts";

const names = (text: string): ReadonlySet<string> => new Set(text.trim().split(/\s+/));

/** They sum their products in float32, so they lose only the rounding of their operands. */
const narrowed = names(`
  matmul linear tensordot vecdot einsum conv1d conv2d conv3d
  conv1d_transpose conv2d_transpose conv3d_transpose scaled_dot_product_attention random_attention
`);

/** A half float is too coarse for their results. So it is for all of `linalg` and `fft`. */
const widened = names(`
  sum mean prod var std moments cumulative_sum cumulative_prod segment_sum
  softmax log_softmax logsumexp layer_norm rms_norm batch_norm batch_norm_training group_norm grid_sample
  cross_entropy softmax_cross_entropy sparse_softmax_cross_entropy sigmoid_cross_entropy
  squared_error huber_loss
`);

function dtypeFor({ name, namespace }: OpRecord, half: HalfDType): DType | undefined {
  if (narrowed.has(name)) return half;
  return widened.has(name) || namespace === "linalg" || namespace === "fft" ? "float32" : undefined;
}

/** An op with a float64 or complex operand is left alone, and so are masks and indices. */
export function autocast(op: OpRecord, operands: OperandSpec[], half: HalfDType): OperandSpec[] {
  const dtype = dtypeFor(op, half);
  const dtypes = operands.map((x, at) =>
    typeof x === "string" || inputAt(op, at).standalone ? null : x.dtype,
  );
  if (!dtype || dtypes.some((each) => each === "float64" || each?.startsWith("complex")))
    return operands;
  return operands.map((x, at) => {
    const own = dtypes[at];
    const isCast = own !== null && (own === "float32" || isHalf(own));
    return isCast && typeof x !== "string" ? { dtype, shape: x.shape } : x;
  });
}
