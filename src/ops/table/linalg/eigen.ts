/** Eigenvalues and eigenvectors. */

import { complexOf, type DType, isComplex, realOf } from "../../../core/dtype.ts";
import type { KnownSpec, TensorSpec } from "../../../core/spec.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import type { Value } from "../../../ir/value.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp, defineOp } from "../../define.ts";
import { multiply, subtract } from "../elementwise/arithmetic.ts";
import { conjugate, real } from "../elementwise/complex.ts";
import { Factored } from "./factored.ts";
import { matmul } from "./matmul.ts";
import {
  adjoint,
  asRow,
  diagonal,
  onDiagonal,
  skewPart,
  squareMatrices,
  sumOf,
  tripleProduct,
} from "./matrices.ts";
import { solve } from "./solving.ts";
import { ofEqualValues, ofPhases, overGaps, toleranceOf } from "./ties.ts";

type Method = "eigh" | "eig";

function eigenSpecs(method: Method, x: TensorSpec, defaultFloat: DType): TensorSpec[] {
  const { dtype, rows, each } = squareMatrices(x, defaultFloat);
  return [
    { dtype: method === "eig" ? complexOf(dtype) : realOf(dtype), shape: each(rows) },
    { dtype: method === "eig" ? complexOf(dtype) : dtype, shape: each(rows, rows) },
  ];
}

/** The values, and the vectors if `outputs` has a place for them. */
function eigenParts(p: PrimitiveBuilder, method: Method, x: Value, outputs: readonly KnownSpec[]) {
  const size = x.shape[x.rank - 1];
  const vectors = outputs.length > 1 ? size : 0;
  const factored = new Factored(p, method, x.swapAxes(-1, -2), { vectors });
  const parts = [factored.values, factored.basis];
  return outputs.map(({ dtype }, at) => parts[at].cast(dtype));
}

type Pair = readonly (Tensor | null)[];

/** The gradient in the basis of the vectors. `turnsOf` is given the vectors' own gradient in it. */
function inEigenbasis(
  [values, vectors]: readonly Tensor[],
  [ofValues, ofVectors]: Pair,
  turnsOf: (within: Tensor) => Tensor,
): Tensor {
  const own = ofValues && onDiagonal(ofEqualValues(ofValues, values), vectors);
  if (!ofVectors) return own as Tensor;
  const [within, tolerance] = [matmul(adjoint(vectors), ofVectors), toleranceOf(ofVectors)];
  const turns = turnsOf(within);
  const mixing = overGaps({ turns, within, tolerance, values: conjugate(values), ofValues });
  const phases = isComplex(within.dtype) ? onDiagonal(ofPhases(within, tolerance), within) : null;
  return sumOf(own, mixing, phases);
}

function hermitianGradient(outputs: readonly Tensor[], upstreams: Pair) {
  const [, vectors] = outputs;
  return tripleProduct(vectors, inEigenbasis(outputs, upstreams, skewPart), adjoint(vectors));
}

function generalGradient(outputs: readonly Tensor[], upstreams: Pair) {
  const [, vectors] = outputs;
  const transposed = adjoint(vectors);
  const inner = inEigenbasis(outputs, upstreams, (within) =>
    subtract(within, multiply(matmul(transposed, vectors), asRow(real(diagonal(within))))),
  );
  return solve(transposed, matmul(inner, transposed));
}

function eigenOps(method: Method, valuesName: string, subject: string) {
  const rule = method === "eig" ? generalGradient : hermitianGradient;
  const both = defineMultiOp({
    name: method,
    namespace: "linalg",
    doc: `The eigenvalues ${subject}, and its eigenvectors as columns of length 1.`,
    inputs: ["x"],
    outputs: ["eigenvalues", "eigenvectors"],
    infer: ({ x, defaultFloat }) => eigenSpecs(method, x, defaultFloat),
    lower: ({ p, x, outputs }) => eigenParts(p, method, x, outputs),
    gradient: { x: ({ outputs, upstreams }) => rule(outputs, upstreams) },
  });
  defineOp({
    name: valuesName,
    namespace: "linalg",
    doc: `The eigenvalues ${subject}.`,
    inputs: ["x"],
    infer: ({ x, defaultFloat }) => eigenSpecs(method, x, defaultFloat)[0],
    lower: ({ p, x, output }) => eigenParts(p, method, x, [output])[0],
    gradient: { x: ({ upstream, x }) => rule(both(x), [upstream, null]) },
  });
}

eigenOps("eigh", "eigvalsh", "of each Hermitian matrix, ascending, from its lower triangle");
eigenOps("eig", "eigvals", "of each matrix, as complex numbers in no set order");
