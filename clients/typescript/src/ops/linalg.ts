// Generated from the op table by `npm run generate`. Do not edit.

import { run, runNamed } from "../dispatch.ts";
import { optionsOf } from "../options.ts";
import type { DType } from "../spec.ts";
import type { Tensor, TensorLike } from "../tensor.ts";

/** The triangular `L` with `L @ L^H = x`. A matrix that is not positive definite is an error. */
export function cholesky(
  x: TensorLike,
  options?: {
    /** Give `L^H`, and read the upper triangle of `x`. Default: false. */
    upper?: boolean;
  },
): Tensor {
  return run("cholesky", [x], options);
}

/** The cross products of vectors of length 3. */
export function cross(
  x1: TensorLike,
  x2: TensorLike,
  options?: {
    /** The axis of the vectors, counted from the end. The other axes broadcast. Default: -1. */
    axis?: number;
  },
): Tensor {
  return run("cross", [x1, x2], options);
}

/** The determinant of each matrix. */
export function det(x: TensorLike): Tensor {
  return run("det", [x]);
}

/** A diagonal of each matrix. */
export function diagonal(
  x: TensorLike,
  options?: {
    /** Which diagonal; above the main one is positive. Default: 0. */
    offset?: number;
  },
): Tensor {
  return run("diagonal", [x], options);
}

/** The eigenvalues of each matrix, as complex numbers in no set order, and its eigenvectors as columns of length 1. */
export function eig(x: TensorLike): Record<"eigenvalues" | "eigenvectors", Tensor> {
  return runNamed(["eigenvalues", "eigenvectors"], "eig", [x]);
}

/** The eigenvalues of each Hermitian matrix, ascending, from its lower triangle, and its eigenvectors as columns of length 1. */
export function eigh(x: TensorLike): Record<"eigenvalues" | "eigenvectors", Tensor> {
  return runNamed(["eigenvalues", "eigenvectors"], "eigh", [x]);
}

/** The eigenvalues of each matrix, as complex numbers in no set order. */
export function eigvals(x: TensorLike): Tensor {
  return run("eigvals", [x]);
}

/** The eigenvalues of each Hermitian matrix, ascending, from its lower triangle. */
export function eigvalsh(x: TensorLike): Tensor {
  return run("eigvalsh", [x]);
}

/** The inverse of each matrix. A singular matrix is an error. */
export function inv(x: TensorLike): Tensor {
  return run("inv", [x]);
}

/** A norm of each matrix: Frobenius, nuclear, or the greatest or least column sum (1), singular value (2) or row sum (inf). */
export function matrixNorm(
  x: TensorLike,
  options?: {
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
    /** Which norm. The negatives give the least. Default: "fro". */
    ord?: number | "fro" | "nuc" | "1" | "2" | "-1" | "-2" | "inf" | "-inf";
  },
): Tensor {
  const { keepdims, ord = "fro" } = optionsOf("matrixNorm", options, ["keepdims", "ord"]);
  return run("matrix_norm", [x], { keepdims, ord });
}

/**
 * Each matrix multiplied by itself.
 * @param n The exponent. A negative one inverts first.
 */
export function matrixPower(x: TensorLike, n: number): Tensor {
  return run("matrix_power", [x], { n });
}

/** How many singular values are not zero. Singular values up to `rtol` times the greatest count as zero; without it, `max(M, N)` times the dtype's epsilon, or float32's for a half float. */
export function matrixRank(x: TensorLike, rtol?: TensorLike): Tensor {
  return run("matrix_rank", [x, ...(rtol === undefined ? [] : [rtol])]);
}

/** The matrix of the products of each element of one vector with each of another. */
export function outer(x1: TensorLike, x2: TensorLike): Tensor {
  return run("outer", [x1, x2]);
}

/** The Moore-Penrose pseudo-inverse of each matrix. Singular values up to `rtol` times the greatest count as zero; without it, `max(M, N)` times the dtype's epsilon, or float32's for a half float. */
export function pinv(x: TensorLike, rtol?: TensorLike): Tensor {
  return run("pinv", [x, ...(rtol === undefined ? [] : [rtol])]);
}

/** `Q` with orthonormal columns and upper triangular `R`, with `Q @ R = x`. */
export function qr(
  x: TensorLike,
  options?: {
    /** `complete` makes `Q` square. Default: "reduced". */
    mode?: "reduced" | "complete";
  },
): Record<"Q" | "R", Tensor> {
  return runNamed(["Q", "R"], "qr", [x], options);
}

/** The sign of each determinant and the logarithm of its magnitude: 0 and -inf if it is singular. */
export function slogdet(x: TensorLike): Record<"sign" | "logabsdet", Tensor> {
  return runNamed(["sign", "logabsdet"], "slogdet", [x]);
}

/** Solves `x1 @ x = x2`, where `x2` is a stack of matrices or one vector. A singular matrix is an error. */
export function solve(x1: TensorLike, x2: TensorLike): Tensor {
  return run("solve", [x1, x2]);
}

/** The singular values `S`, descending, and orthonormal `U` and `Vh`, with `(U * S) @ Vh = x`. */
export function svd(
  x: TensorLike,
  options?: {
    /** Make `U` and `Vh` square. Default: true. */
    fullMatrices?: boolean;
  },
): Record<"U" | "S" | "Vh", Tensor> {
  return runNamed(["U", "S", "Vh"], "svd", [x], options);
}

/** The singular values of each matrix, descending. */
export function svdvals(x: TensorLike): Tensor {
  return run("svdvals", [x]);
}

/** The sum of a diagonal of each matrix. */
export function trace(
  x: TensorLike,
  options?: {
    /** Which diagonal; above the main one is positive. Default: 0. */
    offset?: number;
    /** The dtype to work in. By default, integers widen to 64 bits. */
    dtype?: DType | null;
  },
): Tensor {
  return run("trace", [x], options);
}

/** `sum(abs(x) ** ord) ** (1 / ord)`, and its limits. */
export function vectorNorm(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
    /** The order. It may be infinite; 0 counts the nonzeros. Default: 2. */
    ord?: number;
  },
): Tensor {
  return run("vector_norm", [x], options);
}
