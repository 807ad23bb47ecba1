/**
 * The parts of complex numbers. A real loss L has the gradient dL/d(re) + i dL/d(im), so the rule of
 * a holomorphic op multiplies by the conjugate of its derivative.
 */

import {
  complexOf,
  floats,
  isComplex,
  numbers,
  promote,
  realOf,
  requireDType,
} from "../../../core/dtype.ts";
import { broadcastShapes } from "../../../core/shape.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";

function partSpec(x: TensorSpec): TensorSpec {
  return { dtype: realOf(requireDType("x", x.dtype, numbers)), shape: x.shape };
}

export const real = defineOp({
  name: "real",
  doc: "The real part of each element.",
  inputs: ["x"],
  infer: ({ x }) => partSpec(x),
  lower: ({ x }) => x.real,
  gradient: { x: ({ upstream }) => upstream },
});

export const imag = defineOp({
  name: "imag",
  doc: "The imaginary part of each element; 0 for a real one.",
  inputs: ["x"],
  infer: ({ x }) => partSpec(x),
  lower: ({ x }) => x.imag,
  gradient: { x: ({ upstream }): Tensor => complex(0, upstream) },
});

export const complex = defineOp({
  name: "complex",
  namespace: "raw",
  doc: "Complex numbers from their parts.",
  inputs: ["re", "im"],
  infer: ({ re, im }) => ({
    dtype: complexOf(requireDType("re and im", promote(re.dtype, im.dtype), floats)),
    shape: broadcastShapes(re.shape, im.shape),
  }),
  lower: ({ p, re, im, output: { dtype } }) =>
    p.complex(re.cast(realOf(dtype)), im.cast(realOf(dtype))),
  gradient: {
    re: ({ upstream }): Tensor => real(upstream),
    im: ({ upstream }): Tensor => imag(upstream),
  },
});

export const conj = defineOp({
  name: "conj",
  doc: "The complex conjugate of each element.",
  inputs: ["x"],
  infer: ({ x }) => ({ dtype: requireDType("x", x.dtype, numbers), shape: x.shape }),
  lower: ({ p, x }) => p.conjugate(x),
  gradient: { x: ({ upstream }): Tensor => conjugate(upstream) },
});

/** For gradient rules: `conj`, and no op at all on a real tensor. */
export function conjugate(x: Tensor): Tensor {
  return isComplex(x.dtype) ? conj(x) : x;
}
