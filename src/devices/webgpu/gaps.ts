/** What WebGPU leaves to the CPU. */

import { forComplexParts, type ScalarFunction } from "../../ir/primitives.ts";
import type { Gaps } from "../device.ts";

const onComplexParts = forComplexParts(() => true);

/** The functions whose float64 forms take a square root or call C's maths library. */
const beyondSoftFloat = new Set<ScalarFunction>([
  ...(["sqrt", "hypot", "pow", "log10", "erf", "erfc", "floorDivide", "remainder"] as const),
  ...(["sin", "cos", "tan", "asin", "acos", "atan", "atan2", "asinh", "acosh"] as const),
]);

export const webGpuGaps: Gaps = {
  dtypes: ["float64", "complex64", "complex128"],
  primitive({ primitive, dtype }) {
    if (primitive.kind === "factorize") return "factorisations";
    if (primitive.kind !== "map") return null;
    if (primitive.fn in onComplexParts) return "complex functions";
    return dtype === "float64" && beyondSoftFloat.has(primitive.fn)
      ? `${primitive.fn} in float64`
      : null;
  },
};
