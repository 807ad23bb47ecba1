/** Loading this module fills the op table. */

export * from "./table/activations.ts";
export * from "./table/arithmetic.ts";
export * from "./table/arrangement.ts";
export * from "./table/bitwise.ts";
export * from "./table/complex.ts";
export * from "./table/control.ts";
export * from "./table/convolution.ts";
export * from "./table/creation.ts";
export * from "./table/cumulative.ts";
export * from "./table/einsum.ts";
export * from "./table/exponential.ts";
export * from "./table/extents.ts";
export * from "./table/floating-point.ts";
export * from "./table/indexing.ts";
export * from "./table/layers.ts";
export * from "./table/logic.ts";
export * from "./table/manipulation.ts";
export * from "./table/matmul.ts";
export * from "./table/nn.ts";
export * from "./table/optimizers.ts";
export * from "./table/padding.ts";
export * from "./table/positions.ts";
export * from "./table/power.ts";
export * from "./table/random.ts";
export * from "./table/ranges.ts";
export * from "./table/reduction.ts";
export * from "./table/repetition.ts";
export * from "./table/rounding.ts";
export * from "./table/scatter.ts";
export * from "./table/searching.ts";
export * from "./table/sorting.ts";
export * from "./table/spread.ts";
export * from "./table/structure.ts";
export * from "./table/trigonometric.ts";
export * from "./table/unique.ts";

import "./table/fft.ts";

export * from "./table/products.ts";

import "./table/linalg/eigen.ts";

export * from "./table/linalg/norms.ts";
export * from "./table/windows.ts";
