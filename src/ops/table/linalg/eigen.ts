/** Eigenvalues and eigenvectors. */

import { complexOf, type DType, isComplex, realOf } from "../../../core/dtype.ts";
import type { KnownSpec, TensorSpec } from "../../../core/spec.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import { bestPosition } from "../../../ir/extremes.ts";
import { pickAlong } from "../../../ir/movement.ts";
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

/**
 * A real matrix's eigenvalues are real, or in conjugate pairs, but complex sweeps keep that only
 * to rounding. Callers test it exactly, so each is averaged with the conjugate of its partner.
 */
function pairedExactly(p: PrimitiveBuilder, values: Value): Value {
  const [axis, size] = [values.rank - 1, values.shape[values.rank - 1]];
  const [re, im] = [values.real, values.imag].map((part) => p.map("multiply", part, 0.5));
  const across = (fn: "add" | "subtract", part: Value) =>
    p.map(fn, part.reshape([...values.shape, 1]), part.reshape(values.shape.toSpliced(axis, 0, 1)));
  const gaps = p.map("hypot", across("subtract", re), across("add", im));
  const partners = bestPosition(p, "minimum", gaps, axis + 1).reshape(values.shape);
  const ofPartner = (each: Value) => pickAlong(p, each, partners, axis);
  const greatest = p.reduce("maximum", p.map("hypot", re, im), [axis]);
  const gap = p.reduce("minimum", gaps, [axis + 1]).reshape(values.shape);
  const isPair = p.map(
    "and",
    p.map("equal", ofPartner(partners), p.iota(values.shape, axis)),
    p.map("less", gap, p.map("multiply", greatest, 16 * size * Number.EPSILON)),
  );
  const paired = p.complex(p.map("add", re, ofPartner(re)), p.map("subtract", im, ofPartner(im)));
  return p.map("select", isPair, paired, values);
}

/** The values, and the vectors if `outputs` has a place for them. */
function eigenParts(p: PrimitiveBuilder, method: Method, x: Value, outputs: readonly KnownSpec[]) {
  const size = x.shape[x.rank - 1];
  const vectors = outputs.length > 1 ? size : 0;
  const factored = new Factored(p, method, x.swapAxes(-1, -2), { vectors });
  const hasPairs = method === "eig" && !isComplex(x.dtype) && x.count > 0;
  const parts = [hasPairs ? pairedExactly(p, factored.values) : factored.values, factored.basis];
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
