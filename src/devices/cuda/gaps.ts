/** What CUDA leaves to the CPU. */

import { forComplexParts } from "../../ir/primitives.ts";
import type { Gaps } from "../device.ts";

const onComplexParts = forComplexParts(() => true);

export const cudaGaps: Gaps = {
  dtypes: [],
  primitive({ primitive }) {
    if (primitive.kind === "factorize") return "factorisations";
    return primitive.kind === "map" && primitive.fn in onComplexParts ? "complex functions" : null;
  },
};
