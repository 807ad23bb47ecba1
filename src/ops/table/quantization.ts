/** Quantised weights. They are ordinary tensors, which only lie in fewer bits. */

import { type DType, floats, isHalf, requireDType } from "../../core/dtype.ts";
import { type Encoding, requireBlocks } from "../../core/encoding.ts";
import { normalizeAxis, requireRank } from "../../core/shape.ts";
import { formatSpec } from "../../core/spec.ts";
import { invalid } from "../../core/status.ts";
import { decoded } from "../../ir/encoded/decode.ts";
import { encoded } from "../../ir/encoded/encode.ts";
import * as attr from "../attrs.ts";
import { defineOp } from "../define.ts";

const resultDType = (dtype: DType): DType => (isHalf(dtype) ? dtype : "float32");

export const quantize = defineOp({
  name: "quantize",
  doc: "The matrix `w`, rounded to take 8 or 4 bits an element and a 16-bit scale a block. It works wherever `w` does, and products and lookups read it as it lies. A float64 one becomes float32.",
  inputs: ["w"],
  positional: ["w", "bits", "block"],
  attrs: {
    bits: attr.withDefault(attr.int("8 or 4."), 8),
    block: attr.withDefault(
      attr.positive("How many elements share a scale: a multiple of 16."),
      32,
    ),
    axis: attr.withDefault(
      attr.int("The axis that products will sum over: 0 for `x @ w`, and 1 for `x @ w.T`."),
      0,
    ),
  },
  checksValues: true,
  infer({ w, bits, block, axis }) {
    requireDType("w", w.dtype, floats);
    requireRank("w", w.shape, 2, 2);
    if (bits !== 4 && bits !== 8) throw invalid(`bits must be 8 or 4, got ${bits}`);
    const along = normalizeAxis(axis, 2);
    requireBlocks(w.shape?.[along] ?? null, block, `w, ${formatSpec(w)} with axis=${along}`);
    return { dtype: resultDType(w.dtype), shape: w.shape ?? [null, null] };
  },
  lower({ p, w, bits, block, axis }) {
    const spec = { dtype: resultDType(w.storedDType), shape: w.shape };
    if (w.size === 0) return p.full(spec.shape, 0, "float32");
    const encoding = {
      axis: normalizeAxis(axis, 2),
      quantization: { bits, block, scale: "bfloat16", hasOffsets: false },
    } as Encoding;
    return decoded(p, encoded(p, w, encoding), spec, encoding);
  },
  // As for any rounding of floats.
  gradient: { w: ({ upstream }) => upstream },
});
