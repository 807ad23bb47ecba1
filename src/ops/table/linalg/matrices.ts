/** Diagonals, and the small vocabulary in which matrix gradients are written. */

import { type DType, isInexact, numbers, requireDType } from "../../../core/dtype.ts";
import {
  formatShape,
  maxRank,
  mergeShapes,
  normalizeAxis,
  type PartialShape,
  requireRank,
  type Size,
  sizesAgree,
} from "../../../core/shape.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import { invalid } from "../../../core/status.ts";
import { resized } from "../../../ir/resize.ts";
import { denseView, type View } from "../../../ir/view.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { broadcastArrays } from "../arrays/arrangement.ts";
import { zeros } from "../arrays/creation.ts";
import { concat, matrixTranspose } from "../arrays/manipulation.ts";
import { tril } from "../arrays/ranges.ts";
import { expandDims, shapeOnly } from "../arrays/structure.ts";
import { add, multiply, subtract } from "../elementwise/arithmetic.ts";
import { conjugate } from "../elementwise/complex.ts";
import { sum } from "../statistics/reduction.ts";
import { einsum } from "./einsum.ts";

/** A stack of matrices, as shape rules see it. */
export interface Matrices {
  /** Integers count as the default float. */
  readonly dtype: DType;
  readonly rows: Size;
  readonly columns: Size;
  readonly least: Size;
  /** The shape of the stack, followed by `sizes`. */
  each(...sizes: Size[]): PartialShape;
}

export function matrices({ dtype, shape }: TensorSpec, defaultFloat: DType, name = "x"): Matrices {
  requireRank(name, shape, 2, maxRank);
  const [rows, columns] = shape?.slice(-2) ?? [null, null];
  return {
    dtype: isInexact(requireDType(name, dtype, numbers)) ? dtype : defaultFloat,
    rows,
    columns,
    least: rows === null || columns === null ? null : Math.min(rows, columns),
    each: (...sizes) => shape && [...shape.slice(0, -2), ...sizes],
  };
}

export function squareMatrices(x: TensorSpec, defaultFloat: DType, name = "x"): Matrices {
  const { rows, columns, ...rest } = matrices(x, defaultFloat, name);
  if (!sizesAgree(rows, columns)) {
    throw invalid(`${name} must hold square matrices, got shape ${formatShape(x.shape)}`);
  }
  const size = rows ?? columns;
  return { ...rest, rows: size, columns: size, least: size };
}

const offset = attr.withDefault(attr.offset("Which diagonal; above the main one is positive."), 0);

function diagonalShape(shape: PartialShape, offset: number): PartialShape {
  requireRank("x", shape, 2, maxRank);
  if (shape === null) return null;
  const [rows, columns] = shape.slice(-2);
  if (rows === null || columns === null) return [...shape.slice(0, -2), null];
  const length = Math.min(rows + Math.min(offset, 0), columns - Math.max(offset, 0));
  return [...shape.slice(0, -2), Math.max(length, 0)];
}

function diagonalView(view: View, offset: number): View {
  const shape = diagonalShape(view.shape, offset) as number[];
  const [down, across] = view.strides.slice(-2);
  const start = shape.includes(0) ? 0 : Math.abs(offset) * (offset > 0 ? across : down);
  const strides = [...view.strides.slice(0, -2), down + across];
  return { shape, strides, offset: view.offset + start };
}

export const diagonal = defineOp({
  name: "diagonal",
  namespace: "linalg",
  doc: "A diagonal of each matrix.",
  inputs: ["x"],
  attrs: { offset },
  infer: ({ x, offset }) => ({ dtype: x.dtype, shape: diagonalShape(x.shape, offset) }),
  lower: ({ x, offset }) => x.through(diagonalView(x.view, offset)),
  gradient: {
    x: ({ upstream, x, offset }): Tensor => undiagonal(upstream, shapeOnly(x), { offset }),
  },
});

export const diag = defineOp({
  name: "diag",
  exact: true,
  doc: "A diagonal of a matrix or, for a vector, the square matrix of zeros that has it there.",
  inputs: ["x"],
  attrs: { k: offset },
  compose({ x, k }) {
    requireRank("x", x.shape, 1, 2);
    if (x.shape?.length === 2) return diagonal(x, { offset: k });
    const side = concat([shapeOnly(x), zeros({ shape: [Math.abs(k)], dtype: x.dtype })]);
    const [square] = broadcastArrays([asRow(side), asColumn(side)]);
    return undiagonal(x, shapeOnly(square), { offset: k });
  },
});

const undiagonal = defineOp({
  name: "undiagonal",
  namespace: "raw",
  doc: "Zeros with the shape of `like`, and `x` in the place that `diagonal` would read.",
  inputs: ["x", "like"],
  standalone: ["like"],
  attrs: { offset },
  infer({ x, like, offset }) {
    mergeShapes(x.shape, diagonalShape(like.shape, offset));
    return { dtype: x.dtype, shape: like.shape };
  },
  lower: ({ p, x, offset, output }) =>
    p.assemble(output, [{ value: x, place: diagonalView(denseView(output.shape), offset) }]),
  gradient: { x: ({ upstream, offset }): Tensor => diagonal(upstream, { offset }) },
});

export const trace = defineOp({
  name: "trace",
  exact: true,
  namespace: "linalg",
  doc: "The sum of a diagonal of each matrix.",
  inputs: ["x"],
  attrs: {
    offset,
    dtype: attr.optional(
      attr.dtype("The dtype to work in. By default, integers widen to 64 bits."),
    ),
  },
  compose({ x, offset, dtype }) {
    requireRank("x", x.shape, 2, maxRank);
    return sum(diagonal(x, { offset }), { axis: [-1], dtype });
  },
});

const resizeLikeOp = defineOp({
  name: "resize_like",
  namespace: "raw",
  doc: "Trims an axis of `x`, or pads its end with zeros, to the size of an axis of `like`.",
  inputs: ["x", "like"],
  standalone: ["like"],
  attrs: { axis: attr.int("The axis of `x`."), like_axis: attr.int("The axis of `like`.") },
  infer({ x: { dtype, shape }, like, axis, like_axis }) {
    const size = like.shape?.[normalizeAxis(like_axis, like.shape.length)] ?? null;
    return { dtype, shape: shape?.with(normalizeAxis(axis, shape.length), size) ?? null };
  },
  lower({ p, x, axis, output }) {
    const at = normalizeAxis(axis, x.rank);
    return resized(p, x, at, output.shape[at]);
  },
  gradient: { x: ({ upstream, x, axis }): Tensor => resizeLike(upstream, axis, x, axis) },
});

export function resizeLike(x: Tensor, axis: number, like: Tensor, likeAxis: number): Tensor {
  const size = x.shape?.at(axis) ?? null;
  if (size !== null && size === like.shape?.at(likeAxis)) return x;
  return resizeLikeOp(x, shapeOnly(like), { axis, like_axis: likeAxis });
}

export const adjoint = (x: Tensor): Tensor => conjugate(matrixTranspose(x));
export const hermitianPart = (x: Tensor): Tensor => multiply(add(x, adjoint(x)), 0.5);
export const skewPart = (x: Tensor): Tensor => multiply(subtract(x, adjoint(x)), 0.5);
export const asRow = (vector: Tensor): Tensor => expandDims(vector, { axis: [-2] });
export const asColumn = (vector: Tensor): Tensor => expandDims(vector, { axis: [-1] });
export const perMatrix = (scalar: Tensor): Tensor => expandDims(scalar, { axis: [-2, -1] });

export const onDiagonal = (vector: Tensor, like: Tensor): Tensor =>
  undiagonal(vector, shapeOnly(like));

/** The lower triangle, with its diagonal halved. */
export const lowerHalf = (x: Tensor): Tensor =>
  subtract(tril(x), onDiagonal(multiply(diagonal(x), 0.5), x));

/** Multiplies three matrices in the order that needs less memory. */
export const tripleProduct = (a: Tensor, b: Tensor, c: Tensor): Tensor =>
  einsum([a, b, c], { equation: "...ij,...jk,...kl->...il" });

/** The sum of those terms that are there, of which there must be one. */
export const sumOf = (...terms: (Tensor | null)[]): Tensor =>
  terms.filter((term) => term !== null).reduce((a, b) => add(a, b));
