/** Loading this module fills the op table. */

export * from "./table/arrays/arrangement.ts";
export * from "./table/arrays/creation.ts";
export * from "./table/arrays/indexing.ts";
export * from "./table/arrays/manipulation.ts";
export * from "./table/arrays/padding.ts";
export * from "./table/arrays/positions.ts";
export * from "./table/arrays/ranges.ts";
export * from "./table/arrays/repetition.ts";
export * from "./table/arrays/scatter.ts";
export * from "./table/arrays/splitting.ts";
export * from "./table/arrays/structure.ts";
export * from "./table/arrays/subscripts.ts";
export * from "./table/control.ts";
export * from "./table/elementwise/arithmetic.ts";
export * from "./table/elementwise/bitwise.ts";
export * from "./table/elementwise/complex.ts";
export * from "./table/elementwise/exponential.ts";
export * from "./table/elementwise/floating-point.ts";
export * from "./table/elementwise/logic.ts";
export * from "./table/elementwise/power.ts";
export * from "./table/elementwise/rounding.ts";
export * from "./table/elementwise/tolerance.ts";
export * from "./table/elementwise/trigonometric.ts";
export * from "./table/linalg/einsum.ts";
export * from "./table/linalg/matmul.ts";
export * from "./table/nn/activations.ts";
export { fromHeads, rotaryEmbedding, toHeads } from "./table/nn/attention/layer.ts";
export { layerMask } from "./table/nn/attention/masks.ts";
export * from "./table/nn/attention/scaled-dot-product.ts";
export * from "./table/nn/basic.ts";
export * from "./table/nn/convolution.ts";
export { gridSample } from "./table/nn/images/grid-sample.ts";
export { resize } from "./table/nn/images/resize.ts";
export * from "./table/nn/images/suppression.ts";
export * from "./table/nn/layers.ts";
export * from "./table/nn/matrix-optimizers.ts";
export * from "./table/nn/normalization.ts";
export * from "./table/nn/optimizers.ts";
export * from "./table/nn/pooling.ts";
export * from "./table/nn/recurrent.ts";
export * from "./table/quantization.ts";
export * from "./table/random.ts";
export * from "./table/statistics/averages.ts";
export * from "./table/statistics/binning.ts";
export * from "./table/statistics/cumulative.ts";
export * from "./table/statistics/missing.ts";
export * from "./table/statistics/quantiles.ts";
export * from "./table/statistics/reduction.ts";
export * from "./table/statistics/searching.ts";
export * from "./table/statistics/sorting.ts";
export * from "./table/statistics/spread.ts";
export * from "./table/statistics/unique.ts";

import "./table/fft.ts";
import "./table/with-sizes.ts";

export * from "./table/linalg/products.ts";

import "./table/linalg/eigen.ts";

export * from "./table/linalg/norms.ts";
export * from "./table/nn/windows.ts";
