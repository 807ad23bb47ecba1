/** The QR and singular value decompositions, and the pseudo-inverse and rank that follow. */

import { type DType, floats, isComplex, realOf, requireDType } from "../../../core/dtype.ts";
import { broadcastShapes } from "../../../core/shape.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import { invalid } from "../../../core/status.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import type { Value } from "../../../ir/value.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp, defineOp } from "../../define.ts";
import { notDifferentiable } from "../../registry.ts";
import { zerosLike } from "../arrays/creation.ts";
import { shapeOnly } from "../arrays/structure.ts";
import { add, divide, maximum, multiply, negative, subtract } from "../elementwise/arithmetic.ts";
import { equal, greater, lessEqual, logicalAnd, where } from "../elementwise/logic.ts";
import { undefinedWhere } from "../guards.ts";
import { countAlong } from "../statistics/reduction.ts";
import { Factored, identities } from "./factored.ts";
import { matmul } from "./matmul.ts";
import {
  adjoint,
  asColumn,
  asRow,
  diagonal,
  hermitianPart,
  lowerHalf,
  matrices,
  onDiagonal,
  resizeLike,
  skewPart,
  sumOf,
  tripleProduct,
} from "./matrices.ts";
import { solve } from "./solving.ts";
import { noiseIn, ofEqualValues, ofPhases, overGaps, toleranceOf } from "./ties.ts";

/**
 * The first columns of a basis, one for each entry of `values`, and their gradient. The other
 * columns are arbitrary but for their span, which moves only because the first ones do.
 */
function leadingColumns(basis: Tensor, gradient: Tensor, values: Tensor): [Tensor, Tensor] {
  const [leading, own] = [basis, gradient].map((x) => resizeLike(x, -1, values, -1));
  if (leading === basis) return [basis, gradient];
  const ofOthers = subtract(gradient, resizeLike(own, -1, basis, -1));
  return [leading, subtract(own, tripleProduct(basis, adjoint(ofOthers), leading))];
}

export const qr = defineMultiOp({
  name: "qr",
  namespace: "linalg",
  doc: "`Q` with orthonormal columns and upper triangular `R`, with `Q @ R = x`.",
  inputs: ["x"],
  attrs: {
    mode: attr.withDefault(
      attr.choice(["reduced", "complete"], "`complete` makes `Q` square."),
      "reduced",
    ),
  },
  outputs: ["Q", "R"],
  infer({ x, mode, defaultFloat }) {
    const { dtype, rows, columns, least, each } = matrices(x, defaultFloat);
    const inner = mode === "complete" ? rows : least;
    return [each(rows, inner), each(inner, columns)].map((shape) => ({ dtype, shape }));
  },
  lower({ p, x, outputs: [q, r] }) {
    const inner = q.shape[x.rank - 1];
    const factored = new Factored(p, "qr", x.swapAxes(-1, -2));
    const basis = () =>
      new Factored(p, "reflectedBasis", factored.read("reflections"), { vectors: inner }).basis;
    const triangle = factored.read("work").swapAxes(-1, -2);
    return [
      (x.count === 0 ? identities(p, q.shape) : basis()).cast(q.dtype),
      triangle.slice(x.rank - 2, 0, inner).cast(r.dtype),
    ];
  },
  gradient: {
    x({ upstreams, outputs, x }) {
      const given = upstreams.map((g, at) => g ?? zerosLike(shapeOnly(outputs[at])));
      const pivots = diagonal(outputs[1]);
      const [q, ofQ] = leadingColumns(outputs[0], given[0], pivots);
      const [r, ofR] = [outputs[1], given[1]].map((y) => resizeLike(y, -2, pivots, -1));
      // The columns of a wide matrix past its square do not move Q.
      const [square, ofSquare] = [r, ofR].map((y) => resizeLike(y, -1, pivots, -1));
      const ofRest = square === r ? null : subtract(ofR, resizeLike(ofSquare, -1, r, -1));
      const total = sumOf(ofQ, ofRest && matmul(x, adjoint(ofRest)));
      const halved = lowerHalf(
        subtract(matmul(square, adjoint(ofSquare)), matmul(adjoint(total), q)),
      );
      const moved = add(matmul(q, multiply(hermitianPart(halved), 2)), total);
      const ofLeading = adjoint(solve(square, adjoint(moved)));
      return sumOf(resizeLike(ofLeading, -1, x, -1), ofRest && matmul(q, ofRest));
    },
  },
});

/** In float64. A wide matrix is factored as its transpose. */
function singularParts(p: PrimitiveBuilder, x: Value, vectors: "none" | "reduced" | "full") {
  const [rows, columns] = x.shape.slice(-2);
  const [least, most, isTall] = [Math.min(rows, columns), Math.max(rows, columns), rows >= columns];
  const count = { none: 0, reduced: least, full: most }[vectors];
  const factored = new Factored(p, "svd", isTall ? x.swapAxes(-1, -2) : x, { vectors: count });
  const long = () =>
    x.count === 0
      ? identities(p, [...x.shape.slice(0, -2), most, count]).cast("float64")
      : factored.basis;
  const short = () => p.conjugate(factored.read("cobasis"));
  return {
    values: factored.values.real,
    u: () => (isTall ? long() : short().swapAxes(-1, -2)),
    vh: () => (isTall ? short() : long().swapAxes(-1, -2)),
  };
}

export const svd = defineMultiOp({
  name: "svd",
  namespace: "linalg",
  doc: "The singular values `S`, descending, and orthonormal `U` and `Vh`, with `(U * S) @ Vh = x`.",
  inputs: ["x"],
  attrs: { full_matrices: attr.withDefault(attr.bool("Make `U` and `Vh` square."), true) },
  outputs: ["U", "S", "Vh"],
  infer({ x, full_matrices, defaultFloat }) {
    const { dtype, rows, columns, least, each } = matrices(x, defaultFloat);
    return [
      { dtype, shape: each(rows, full_matrices ? rows : least) },
      { dtype: realOf(dtype), shape: each(least) },
      { dtype, shape: each(full_matrices ? columns : least, columns) },
    ];
  },
  lower({ p, x, full_matrices, outputs }) {
    const { u, values, vh } = singularParts(p, x, full_matrices ? "full" : "reduced");
    return [u(), values, vh()].map((part, at) => part.cast(outputs[at].dtype));
  },
  gradient: {
    x({ upstreams: [ofU, ofS, ofVh], outputs: [wholeU, s, wholeVh] }) {
      const [u, vh] = [resizeLike(wholeU, -1, s, -1), resizeLike(wholeVh, -2, s, -1)];
      if (!ofU && !ofVh) return singularValueGradient(u, s, vh, ofS as Tensor);
      const left = ofU && sideOf(leadingColumns(wholeU, ofU, s), s, ofS);
      const right = ofVh && sideOf(leadingColumns(adjoint(wholeVh), adjoint(ofVh), s), s, ofS);
      const inner = sumOf(
        ofS && onDiagonal(ofEqualValues(ofS, s), (left ?? (right as Side)).within),
        singularVectorMixing(left, right, s, ofS),
      );
      const ofLeft = sumOf(matmul(u, inner), left?.outside ?? null);
      return sumOf(matmul(ofLeft, vh), right && matmul(u, adjoint(right.outside)));
    },
  },
});

/** A singular value of 0 is at a kink, and passes no gradient, as with `abs`. */
function singularValueGradient(u: Tensor, s: Tensor, vh: Tensor, ofS: Tensor): Tensor {
  return matmul(multiply(u, asRow(where(equal(s, 0), 0, ofEqualValues(ofS, s)))), vh);
}

/** The gradient of one side's vectors: in their own basis, and what it adds from outside their span. */
interface Side {
  readonly within: Tensor;
  readonly outside: Tensor;
  readonly tolerance: Tensor;
}

function sideOf([vectors, gradient]: [Tensor, Tensor], s: Tensor, ofS: Tensor | null): Side {
  const [within, tolerance] = [matmul(adjoint(vectors), gradient), toleranceOf(gradient)];
  const isZero = asRow(lessEqual(s, noiseIn(s)));
  // On the longer side, the vector of a zero is any that is orthogonal to the rest.
  const isFree = logicalAnd(isZero, greater(countAlong(vectors, [-2]), countAlong(s, [-1])));
  const slack = asRow(ofS ? where(equal(ofS, 0), tolerance, -1) : tolerance);
  const beyond = undefinedWhere(isFree, subtract(gradient, matmul(vectors, within)), slack);
  return {
    within,
    tolerance,
    outside: where(isZero, where(isFree, beyond, 0), divide(beyond, where(isZero, 1, asRow(s)))),
  };
}

/**
 * Turning both sides' vectors together is resisted by the gaps between the values, and turning them
 * against each other by their sums. So `U @ Vh` has a gradient even at equal values.
 */
function singularVectorMixing(
  left: Side | null,
  right: Side | null,
  s: Tensor,
  ofS: Tensor | null,
) {
  const within = sumOf(left?.within ?? null, right?.within ?? null);
  const tolerance = sumOf(left?.tolerance ?? null, right?.tolerance ?? null);
  const together = overGaps({
    turns: skewPart(within),
    within,
    tolerance,
    values: s,
    ofValues: ofS,
  });
  const opposed = skewPart(sumOf(left?.within ?? null, right && negative(right.within)));
  const means = add(multiply(asRow(s), 0.5), multiply(asColumn(s), 0.5));
  const isZero = lessEqual(means, asRow(noiseIn(s)));
  const marked = undefinedWhere(isZero, opposed, maximum(asRow(tolerance), asColumn(tolerance)));
  const against = multiply(divide(marked, where(isZero, 1, means)), 0.5);
  const phases = isComplex(within.dtype) ? onDiagonal(ofPhases(within, tolerance), within) : null;
  return sumOf(together, against, phases);
}

export const svdvals = defineOp({
  name: "svdvals",
  namespace: "linalg",
  doc: "The singular values of each matrix, descending.",
  inputs: ["x"],
  infer({ x, defaultFloat }) {
    const { dtype, least, each } = matrices(x, defaultFloat);
    return { dtype: realOf(dtype), shape: each(least) };
  },
  lower: ({ p, x, output }) => singularParts(p, x, "none").values.cast(output.dtype),
  gradient: {
    x({ upstream, x }) {
      const [u, s, vh] = svd(x, { full_matrices: false });
      return singularValueGradient(u, s, vh, upstream);
    },
  },
});

const thresholded = {
  namespace: "linalg",
  inputs: ["x", "...rtol"],
  optional: true,
  scalarDType: () => "float64" as const,
} as const;

const rtolDoc =
  "Singular values up to `rtol` times the greatest count as zero; without it, `max(M, N)` times the dtype's epsilon, or float32's for a half float.";

function thresholdedSpec(x: TensorSpec, rtol: readonly TensorSpec[], defaultFloat: DType) {
  if (rtol.length > 1) throw invalid(`needs at most one rtol, got ${rtol.length}`);
  const stack = matrices(x, defaultFloat);
  if (rtol.length > 0) requireDType("rtol", rtol[0].dtype, floats);
  return { ...stack, batch: broadcastShapes(stack.each(), rtol.length > 0 ? rtol[0].shape : []) };
}

/** Which singular values count as zero. A NaN does not. */
function negligible(p: PrimitiveBuilder, values: Value, x: Value, rtol: Value | undefined) {
  // By its own epsilon, a bfloat16 identity of 128 rows would have rank 0.
  const epsilon = realOf(x.dtype) === "float32" ? 2 ** -23 : 2 ** -52;
  const tolerance =
    rtol?.cast("float64").reshape([...rtol.shape, 1]) ?? Math.max(...x.shape.slice(-2)) * epsilon;
  const greatest = p.reduce("maximum", values, [values.rank - 1]);
  return p.map("lessEqual", values, p.map("multiply", greatest, tolerance));
}

export const matrixRank = defineOp({
  ...thresholded,
  name: "matrix_rank",
  doc: `How many singular values are not zero. ${rtolDoc}`,
  infer: ({ x, rtol, defaultFloat }) => ({
    dtype: "int64",
    shape: thresholdedSpec(x, rtol, defaultFloat).batch,
  }),
  lower({ p, x, rtol, output }) {
    const { values } = singularParts(p, x, "none");
    const isNumber = p.map("equal", values, values);
    const counts = p.map("and", isNumber, p.map("not", negligible(p, values, x, rtol[0])));
    return p.reduce("add", counts.cast("int64"), [counts.rank - 1]).reshape(output.shape);
  },
  gradient: notDifferentiable,
});

export const pinv = defineOp({
  ...thresholded,
  name: "pinv",
  doc: `The Moore-Penrose pseudo-inverse of each matrix. ${rtolDoc}`,
  infer({ x, rtol, defaultFloat }) {
    const { dtype, rows, columns, batch } = thresholdedSpec(x, rtol, defaultFloat);
    return { dtype, shape: batch && [...batch, columns, rows] };
  },
  lower({ p, x, rtol, output }) {
    const { u, values, vh } = singularParts(p, x, "reduced");
    const isZero = negligible(p, values, x, rtol[0]);
    const inverses = p.map("select", isZero, 0, p.map("divide", 1, values));
    const column = inverses.reshape([...inverses.shape, 1]);
    const scaled = p.eachPart(vh(), (part) => p.map("multiply", part, column));
    return p.conjugate(p.matmul(scaled.swapAxes(-1, -2), u().swapAxes(-1, -2))).cast(output.dtype);
  },
  gradient: {
    // Golub and Pereyra's formula, which holds while the rank stays, even at equal singular values.
    x({ upstream, x, output }) {
      const [g, transposed] = [adjoint(upstream), adjoint(output)];
      const [left, right] = [
        tripleProduct(g, output, transposed),
        tripleProduct(transposed, output, g),
      ];
      const outside = add(
        subtract(left, tripleProduct(x, output, left)),
        subtract(right, tripleProduct(right, output, x)),
      );
      return subtract(outside, tripleProduct(transposed, upstream, transposed));
    },
  },
});
