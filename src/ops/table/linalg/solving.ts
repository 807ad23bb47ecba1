/** Linear systems, inverses, determinants and Cholesky factors. */

import {
  type DType,
  isComplex,
  numbers,
  promote,
  realOf,
  requireDType,
} from "../../../core/dtype.ts";
import {
  broadcastShapes,
  elementCount,
  formatShape,
  maxRank,
  requireRank,
  sizesAgree,
} from "../../../core/shape.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import { invalid } from "../../../core/status.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import type { Value } from "../../../ir/value.ts";
import * as attr from "../../attrs.ts";
import { currentScope, type Tensor } from "../../context.ts";
import { defineMultiOp, defineOp } from "../../define.ts";
import { onesLike } from "../arrays/creation.ts";
import { squeeze } from "../arrays/structure.ts";
import { multiply, negative, subtract } from "../elementwise/arithmetic.ts";
import { complex, conjugate, imag } from "../elementwise/complex.ts";
import { sum } from "../statistics/reduction.ts";
import { Factored, identities, lowerTriangle } from "./factored.ts";
import { matmul, rankOf } from "./matmul.ts";
import {
  adjoint,
  asColumn,
  diagonal,
  hermitianPart,
  lowerHalf,
  onDiagonal,
  perMatrix,
  squareMatrices,
  sumOf,
  tripleProduct,
} from "./matrices.ts";

/** Solves `a x = b` for stacks of matrices. */
function eliminated(p: PrimitiveBuilder, method: "solve" | "determinant", a: Value, b: Value) {
  const [size, count] = b.shape.slice(-2);
  const batch = broadcastShapes(a.shape.slice(0, -2), b.shape.slice(0, -2));
  const [matrices, rightSides] = [a, b].map((x) => x.broadcastTo([...batch, ...x.shape.slice(-2)]));
  const factored = new Factored(p, method, matrices, { rightSides });
  return { x: factored.read("work").slice(batch.length + 1, size, count), factored };
}

function refuseSingular(p: PrimitiveBuilder, { failed }: Factored): void {
  p.refuse(failed, invalid("the matrix is singular", "linalg"));
}

/** One matrix with a stack of right-hand sides is factored once, with them all as columns. */
function solution(p: PrimitiveBuilder, a: Value, b: Value): Value {
  const [size, count] = b.shape.slice(-2);
  if (a.count === size * size && b.rank > 2) {
    const batch = b.shape.slice(0, -2);
    const columns = b.swapAxes(-1, -2).reshape([elementCount(batch) * count, size]);
    const solved = solution(p, a.reshape([size, size]), columns.swapAxes(0, 1));
    return solved
      .swapAxes(0, 1)
      .reshape([...batch, count, size])
      .swapAxes(-1, -2);
  }
  const { x, factored } = eliminated(p, "solve", a, b);
  refuseSingular(p, factored);
  return x;
}

export const solve = defineOp({
  name: "solve",
  namespace: "linalg",
  doc: "Solves `x1 @ x = x2`, where `x2` is a stack of matrices or one vector. A singular matrix is an error.",
  inputs: ["x1", "x2"],
  checksValues: true,
  infer({ x1, x2, defaultFloat }) {
    const promoted = promote(x1.dtype, requireDType("x2", x2.dtype, numbers));
    const { dtype, rows, each } = squareMatrices({ ...x1, dtype: promoted }, defaultFloat, "x1");
    requireRank("x2", x2.shape, 1, maxRank);
    if (x2.shape === null) return { dtype, shape: null };
    const [size, ...count] = x2.shape.slice(-2);
    if (!sizesAgree(rows, size)) {
      const got = `${formatShape(x1.shape)} and ${formatShape(x2.shape)}`;
      throw invalid(`x2 must have as many rows as x1, got shapes ${got}`);
    }
    const batch = broadcastShapes(each(), x2.shape.slice(0, -2));
    return { dtype, shape: batch && [...batch, rows ?? size, ...count] };
  },
  lower: ({ p, x1, x2, output }) =>
    solution(p, x1, x2.rank === 1 ? x2.reshape([x2.count, 1]) : x2)
      .reshape(output.shape)
      .cast(output.dtype),
  gradient: {
    x1({ upstream, output, x1, x2 }): Tensor {
      const [g, x] = [upstream, output].map((y) => (rankOf(x2) === 1 ? asColumn(y) : y));
      return negative(matmul(solve(adjoint(x1), g), adjoint(x)));
    },
    x2({ upstream, x1, x2 }): Tensor {
      if (rankOf(x2) > 1) return solve(adjoint(x1), upstream);
      return squeeze(solve(adjoint(x1), asColumn(upstream)), { axis: [-1] });
    },
  },
});

function squareSpec(x: TensorSpec, defaultFloat: DType): TensorSpec {
  const { dtype, rows, each } = squareMatrices(x, defaultFloat);
  return { dtype, shape: each(rows, rows) };
}

export const inv = defineOp({
  name: "inv",
  namespace: "linalg",
  doc: "The inverse of each matrix. A singular matrix is an error.",
  inputs: ["x"],
  checksValues: true,
  infer: ({ x, defaultFloat }) => squareSpec(x, defaultFloat),
  lower({ p, x, output }) {
    const [factored, size] = [new Factored(p, "inverse", x), x.shape[x.rank - 1]];
    refuseSingular(p, factored);
    return factored
      .read("work")
      .slice(x.rank - 1, size, size)
      .cast(output.dtype);
  },
  gradient: {
    x: ({ upstream, output }) =>
      negative(tripleProduct(adjoint(output), upstream, adjoint(output))),
  },
});

const adjugate = defineOp({
  name: "adjugate",
  namespace: "raw",
  doc: "The determinant times the inverse, which a singular matrix has too.",
  inputs: ["x"],
  infer: ({ x, defaultFloat }) => squareSpec(x, defaultFloat),
  lower({ p, x, output }) {
    const identity = identities(p, x.shape.slice(-2));
    const { x: inverse, factored } = eliminated(p, "determinant", x, identity);
    const [determinant, sign, logarithm] = (["determinant", "sign", "logMagnitude"] as const).map(
      (entry) => factored.summary(entry).reshape([...x.shape.slice(0, -2), 1, 1]),
    );
    // The determinant may be out of range where its product with the inverse is not.
    const root = p.map("exp", p.map("multiply", logarithm.real, 0.5));
    const inHalves = [root, sign, root].reduce(
      (y, factor) => p.map("multiply", y, factor),
      inverse,
    );
    const isInRange = p.map("less", p.map("abs", logarithm.real), 700);
    const product = p.map("select", isInRange, p.map("multiply", determinant, inverse), inHalves);
    return p.map("select", p.map("equal", root, 0), 0, product).cast(output.dtype);
  },
  gradient: {
    x({ upstream, x, output }): Tensor {
      const [inverse, cofactors] = [adjoint(inv(x)), adjoint(output)];
      const along = sum(multiply(upstream, conjugate(output)), { axis: [-2, -1], keepdims: true });
      return subtract(multiply(along, inverse), tripleProduct(cofactors, upstream, inverse));
    },
  },
});

/** One number about each determinant, or what stands for it when the matrix is singular or empty. */
function determinantPart(
  p: PrimitiveBuilder,
  x: Value,
  entry: "determinant" | "sign" | "logMagnitude",
): Value {
  const [ofSingular, ofEmpty] = entry === "logMagnitude" ? [-Infinity, 0] : [0, 1];
  if (x.count === 0) return p.full(x.shape.slice(0, -2), ofEmpty, "float64");
  const factored = new Factored(p, "determinant", x);
  const logarithm = factored.summary("logMagnitude").real;
  const isSingular = p.map("and", factored.failed, p.map("equal", logarithm, logarithm));
  return p.map("select", isSingular, ofSingular, factored.summary(entry));
}

export const det = defineOp({
  name: "det",
  namespace: "linalg",
  doc: "The determinant of each matrix.",
  inputs: ["x"],
  infer({ x, defaultFloat }) {
    const { dtype, each } = squareMatrices(x, defaultFloat);
    return { dtype, shape: each() };
  },
  lower: ({ p, x, output }) => determinantPart(p, x, "determinant").cast(output.dtype),
  gradient: { x: ({ upstream, x }) => multiply(perMatrix(upstream), adjoint(adjugate(x))) },
});

export const slogdet = defineMultiOp({
  name: "slogdet",
  namespace: "linalg",
  doc: "The sign of each determinant and the logarithm of its magnitude: 0 and -inf if it is singular.",
  inputs: ["x"],
  outputs: ["sign", "logabsdet"],
  infer({ x, defaultFloat }) {
    const { dtype, each } = squareMatrices(x, defaultFloat);
    return [dtype, realOf(dtype)].map((dtype) => ({ dtype, shape: each() }));
  },
  lower: ({ p, x, outputs }) => [
    determinantPart(p, x, "sign").cast(outputs[0].dtype),
    determinantPart(p, x, "logMagnitude").cast(outputs[1].dtype),
  ],
  gradient: {
    x({ upstreams: [ofSign, ofLogarithm], outputs: [sign], x }) {
      const turning =
        ofSign && isComplex(x.dtype) ? complex(0, imag(multiply(ofSign, conjugate(sign)))) : null;
      if (!turning && !ofLogarithm) return [null];
      return multiply(perMatrix(sumOf(ofLogarithm, turning)), adjoint(inv(x)));
    },
  },
});

export const cholesky = defineOp({
  name: "cholesky",
  namespace: "linalg",
  doc: "The triangular `L` with `L @ L^H = x`. A matrix that is not positive definite is an error.",
  inputs: ["x"],
  attrs: {
    upper: attr.withDefault(attr.bool("Give `L^H`, and read the upper triangle of `x`."), false),
  },
  checksValues: true,
  infer: ({ x, defaultFloat }) => squareSpec(x, defaultFloat),
  lower({ p, x, upper, output }) {
    const oriented = (matrix: Value) => (upper ? matrix.swapAxes(-1, -2) : matrix);
    const factored = new Factored(p, "cholesky", oriented(x));
    p.refuse(factored.failed, invalid("the matrix is not positive definite", "linalg"));
    return oriented(lowerTriangle(p, factored.read("work"))).cast(output.dtype);
  },
  gradient: {
    x({ upstream, output, upper }): Tensor {
      const [factor, g] = upper ? [output, adjoint(upstream)] : [adjoint(output), upstream];
      const halved = lowerHalf(matmul(factor, g));
      return hermitianPart(solve(factor, adjoint(solve(factor, halved))));
    },
  },
});

export const matrixPower = defineOp({
  name: "matrix_power",
  namespace: "linalg",
  doc: "Each matrix multiplied by itself.",
  inputs: ["x"],
  attrs: { n: attr.int("The exponent. A negative one inverts first.") },
  checksValues: true,
  compose({ x, n }) {
    squareMatrices(x, currentScope().context.defaultFloat);
    if (n === 0) return onDiagonal(onesLike(diagonal(x)), x);
    const base = n < 0 ? inv(x) : x;
    const [, ...bits] = Math.abs(n).toString(2);
    return bits.reduce((power, bit) => {
      const squared = matmul(power, power);
      return bit === "1" ? matmul(squared, base) : squared;
    }, base);
  },
});
