/** What WebGPU leaves to the CPU. */

import { forComplexParts, type ScalarFunction } from "../../ir/primitives.ts";
import type { Gaps } from "../device.ts";

const onComplexParts = forComplexParts(() => true);

/** Emulated float64 serves a few steps inside an op. Longer formulas would take too long to compile. */
const emulated = new Set<ScalarFunction>([
  ...(["cast", "select", "negate", "abs", "maximum", "minimum", "floor"] as const),
  ...(["add", "subtract", "multiply", "divide"] as const),
]);

export const webGpuGaps: Gaps = {
  dtypes: ["float64", "complex64", "complex128"],
  primitive({ primitive, dtype }) {
    if (primitive.kind === "factorize") return "factorisations";
    if (primitive.kind === "matmul") return dtype === "float64" ? "matmul in float64" : null;
    if (primitive.kind !== "map") return null;
    if (primitive.fn in onComplexParts) return "complex functions";
    return dtype === "float64" && !emulated.has(primitive.fn) ? `${primitive.fn} in float64` : null;
  },
};
