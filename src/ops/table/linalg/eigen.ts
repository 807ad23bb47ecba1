/** Eigenvalues and eigenvectors. Equal eigenvalues pass no gradient between their vectors. */

import { complexOf, type DType, realOf } from "../../../core/dtype.ts";
import type { KnownSpec, TensorSpec } from "../../../core/spec.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import type { Value } from "../../../ir/value.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp, defineOp } from "../../define.ts";
import { divide, multiply, subtract } from "../elementwise/arithmetic.ts";
import { conjugate, real } from "../elementwise/complex.ts";
import { equal, where } from "../elementwise/logic.ts";
import { Factored } from "./factored.ts";
import { matmul } from "./matmul.ts";
import {
  adjoint,
  asColumn,
  asRow,
  diagonal,
  onDiagonal,
  skewPart,
  squareMatrices,
  sumOf,
  tripleProduct,
} from "./matrices.ts";
import { solve } from "./solving.ts";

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
  const factored = new Factored(p, method, x.swapAxes(-1, -2), vectors);
  const parts = [factored.read("values", [size]), factored.basis(vectors, size)];
  return outputs.map(({ dtype }, at) => parts[at].cast(dtype));
}

/** Divides entry `[i, j]` by `values[j] - values[i]`. */
function overGaps(x: Tensor, values: Tensor): Tensor {
  const gaps = subtract(asRow(values), asColumn(values));
  const isTie = equal(gaps, 0);
  return where(isTie, 0, divide(x, where(isTie, 1, gaps)));
}

type Pair = readonly (Tensor | null)[];

function hermitianGradient([values, vectors]: readonly Tensor[], [ofValues, ofVectors]: Pair) {
  const mixing = ofVectors && overGaps(skewPart(matmul(adjoint(vectors), ofVectors)), values);
  const inner = sumOf(ofValues && onDiagonal(ofValues, vectors), mixing);
  return tripleProduct(vectors, inner, adjoint(vectors));
}

function generalGradient([values, vectors]: readonly Tensor[], [ofValues, ofVectors]: Pair) {
  const transposed = adjoint(vectors);
  let mixing: Tensor | null = null;
  if (ofVectors) {
    const within = matmul(transposed, ofVectors);
    const stretching = multiply(matmul(transposed, vectors), asRow(real(diagonal(within))));
    mixing = overGaps(subtract(within, stretching), conjugate(values));
  }
  const inner = sumOf(ofValues && onDiagonal(ofValues, vectors), mixing);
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
