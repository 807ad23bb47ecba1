/** The masks that users give to attention. */

import { isFloat, isInteger } from "../../../../core/dtype.ts";
import { formatShape } from "../../../../core/shape.ts";
import { invalid } from "../../../../core/status.ts";
import type { Tensor } from "../../../context.ts";
import { defineOp } from "../../../define.ts";
import { slice } from "../../arrays/indexing.ts";
import { expandDims, reshapeLike, squeeze } from "../../arrays/structure.ts";
import { equal, logicalOr, where } from "../../elementwise/logic.ts";
import { refuseUnless } from "../../guards.ts";

export function asBoolMask(mask: Tensor): Tensor {
  if (!isInteger(mask.dtype)) return mask;
  const visible = equal(mask, 1n);
  const message =
    "an integer mask must hold only 0 and 1; one to add to the scores must be a float";
  return refuseUnless(visible, logicalOr(visible, equal(mask, 0n)), { message });
}

/** `[..., keys]` as `[..., 1, 1, keys]`. */
function alongKeys(mask: Tensor, key: Tensor): Tensor {
  const axes = [-3, -1];
  const first = slice(key, { axes, starts: [0, 0], stops: [1, 1], steps: [1, 1] });
  const like = squeeze(first, { axis: axes });
  if (isFloat(mask.dtype))
    throw invalid(`the key mask must be bool, or integers 0 and 1, got ${mask.dtype}`, "dtype");
  const [given, wanted] = [mask.shape ?? [], like.shape ?? []];
  const differs = given.some((size, at) => size !== null && size !== (wanted[at] ?? size));
  if (differs || given.length !== wanted.length) {
    throw invalid(
      `the key mask must be [batch, keys], here ${formatShape(wanted)}, got ${formatShape(given)}`,
    );
  }
  // Broadcasting would spread one entry over all the keys, where the trace does not know them.
  return expandDims(reshapeLike(asBoolMask(mask), like), { axis: [-3, -2] });
}

export const layerMask = defineOp({
  name: "layer_mask",
  exact: true,
  checksValues: true,
  namespace: "raw",
  doc: "Joins an attention layer's masks, of which a scalar is none. `mask` must have every axis of the scores, since one of two axes may be meant as `[batch, keys]`, which `key_mask` is.",
  inputs: ["query", "key", "mask", "key_mask"],
  standalone: ["mask", "key_mask"],
  compose({ query, key, mask, key_mask }) {
    if (!(query.shape && key.shape && mask.shape && key_mask.shape))
      throw invalid("needs to know its operands' ranks; give them with ensure_shape");
    const rank = Math.max(query.shape.length, key.shape.length);
    if (mask.shape.length > 0 && mask.shape.length !== rank) {
      throw invalid(
        `the mask needs all ${rank} axes of [${rank > 3 ? "batch, " : ""}heads, queries, keys], of which any may be 1, got ${formatShape(mask.shape)}; give padding, [batch, keys], as the key mask`,
      );
    }
    if (key_mask.shape.length === 0) return asBoolMask(mask);
    const hidden = isFloat(mask.dtype) ? -Infinity : false;
    return where(alongKeys(key_mask, key), asBoolMask(mask), hidden);
  },
});
