/** Matrix products. */

import { type DType, numbers, promote, requireDType } from "../../../core/dtype.ts";
import {
  broadcastShapes,
  elementCount,
  formatShape,
  isKnown,
  maxRank,
  type PartialShape,
  requireRank,
  sizesAgree,
} from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { matrixTranspose } from "../arrays/manipulation.ts";
import { expandDims, reshape, squeeze } from "../arrays/structure.ts";
import { conjugate } from "../elementwise/complex.ts";

function productShape(a: PartialShape, b: PartialShape): PartialShape {
  requireRank("x1", a, 1, maxRank);
  requireRank("x2", b, 1, maxRank);
  if (a === null || b === null) return null;
  if (!sizesAgree(a[a.length - 1], b[Math.max(0, b.length - 2)])) {
    const got = `${formatShape(a)} and ${formatShape(b)}`;
    throw invalid(`x1 must have as many columns as x2 has rows, got shapes ${got}`);
  }
  const batch = broadcastShapes(a.slice(0, -2), b.slice(0, -2)) ?? [];
  return [...batch, ...a.slice(-2, -1), ...(b.length > 1 ? b.slice(-1) : [])];
}

export const sumsAttr = attr.optional(
  attr.dtype("The result's, if it is to be wider than the inputs', as int32 is for int8."),
);

export function sumsDType(subject: string, promoted: DType, wanted: DType | null): DType {
  requireDType(subject, promoted, numbers);
  if (wanted === null || promote(promoted, wanted) === wanted) return wanted ?? promoted;
  throw invalid(`dtype must hold ${promoted}, which ${subject} have, got ${wanted}`, "dtype");
}

export const matmul = defineOp({
  name: "matmul",
  doc: "The matrix product. Leading axes are a batch and broadcast; a vector is a row on the left and a column on the right.",
  inputs: ["x1", "x2"],
  attrs: { dtype: sumsAttr },
  infer: ({ x1, x2, dtype }) => ({
    dtype: sumsDType("x1 and x2", promote(x1.dtype, x2.dtype), dtype),
    shape: productShape(x1.shape, x2.shape),
  }),
  lower({ p, x1, x2, output: { dtype } }) {
    const a = x1.rank === 1 ? x1.reshape([1, x1.size]) : x1;
    const b = x2.rank === 1 ? x2.reshape([x2.size, 1]) : x2;
    const result = p.matmul(a, b, dtype);
    const [rows, columns] = result.dims.slice(-2);
    const kept = [...(a === x1 ? [rows] : []), ...(b === x2 ? [columns] : [])];
    return result.reshape([...result.dims.slice(0, -2), ...kept]);
  },
  gradient: {
    x1({ upstream, x1, x2 }): Tensor {
      return matmul(upstreamMatrix(upstream, x1, x2), matrixTranspose(asMatrix(conjugate(x2), -1)));
    },
    x2({ upstream, x1, x2 }): Tensor {
      // Weights shared by a batch get one long product, not a product per item and then a sum.
      const rows = rankOf(x2) <= 2 ? joinBatch : (x: Tensor) => x;
      const [left, right] = [asMatrix(conjugate(x1), 0), upstreamMatrix(upstream, x1, x2)];
      const known = isKnown(left.shape) && isKnown(right.shape);
      const gradient = known
        ? matmul(matrixTranspose(rows(left)), rows(right))
        : matmul(matrixTranspose(left), right);
      return rankOf(x2) === 1 ? squeeze(gradient, { axis: [-1] }) : gradient;
    },
  },
});

export function rankOf({ shape }: Tensor): number {
  if (shape === null) throw invalid("needs inputs of known rank; give one with ensure_shape");
  return shape.length;
}

export function asMatrix(x: Tensor, newAxis: number): Tensor {
  return rankOf(x) === 1 ? expandDims(x, { axis: [newAxis] }) : x;
}

/** Restores the axes that vector operands dropped from the product. */
function upstreamMatrix(upstream: Tensor, x1: Tensor, x2: Tensor): Tensor {
  const axis = [...(rankOf(x1) === 1 ? [-2] : []), ...(rankOf(x2) === 1 ? [-1] : [])];
  return axis.length > 0 ? expandDims(upstream, { axis }) : upstream;
}

export function joinBatch(x: Tensor): Tensor {
  const shape = x.shape as readonly number[];
  if (shape.length === 2) return x;
  return reshape(x, { shape: [elementCount(shape.slice(0, -1)), ...shape.slice(-1)] });
}
