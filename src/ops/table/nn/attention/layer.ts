/** What attention layers do around the attention: heads, and rotary positions. */

import { floats, realNumbers, requireDType } from "../../../../core/dtype.ts";
import { maxRank, requireRank } from "../../../../core/shape.ts";
import { invalid } from "../../../../core/status.ts";
import * as attr from "../../../attrs.ts";
import type { Tensor } from "../../../context.ts";
import { defineOp } from "../../../define.ts";
import { moveaxis, stack } from "../../arrays/arrangement.ts";
import { zeros } from "../../arrays/creation.ts";
import { slice } from "../../arrays/indexing.ts";
import { concat } from "../../arrays/manipulation.ts";
import { arange } from "../../arrays/ranges.ts";
import { castTo, expandDims, reshapeLike, squeeze } from "../../arrays/structure.ts";
import { add, divide, multiply, reciprocal, subtract } from "../../elementwise/arithmetic.ts";
import { pow } from "../../elementwise/power.ts";
import { cos, sin } from "../../elementwise/trigonometric.ts";
import { joinHeads, splitHeads } from "./heads.ts";

/** `[..., count * each]` as `[..., count, each]`, whichever sizes a trace knows. */
export function splitLast(x: Tensor, count: number): Tensor {
  const size = x.shape?.at(-1);
  if (typeof size === "number" && size % count !== 0)
    throw invalid(`the last axis has ${size} entries, which do not divide into ${count} parts`);
  const like = zeros({ shape: [count, 1, 1], dtype: x.dtype });
  return squeeze(splitHeads(expandDims(x, { axis: [-2, -1] }), like), { axis: [-2, -1] });
}

export const joinLast = (x: Tensor): Tensor =>
  squeeze(joinHeads(expandDims(x, { axis: [-2, -1] })), { axis: [-2, -1] });

export const sliceLast = (x: Tensor, start: number, stop: number | null, step = 1): Tensor =>
  slice(x, { axes: [-1], starts: [start], stops: [stop], steps: [step] });

const swapped = (x: Tensor): Tensor => moveaxis(x, { source: [-3], destination: [-2] });

export const toHeads = defineOp({
  name: "to_heads",
  exact: true,
  namespace: "nn",
  doc: "`[..., length, heads * depth]` as `[..., heads, length, depth]`.",
  inputs: ["x"],
  attrs: { heads: attr.positive("How many heads.") },
  compose({ x, heads }) {
    requireRank("x", x.shape, 2, maxRank - 3);
    return swapped(splitLast(x, heads));
  },
  gradient: { x: ({ upstream }): Tensor => fromHeads(upstream) },
});

export const fromHeads = defineOp({
  name: "from_heads",
  exact: true,
  namespace: "nn",
  doc: "`[..., heads, length, depth]` as `[..., length, heads * depth]`.",
  inputs: ["x"],
  compose({ x }) {
    requireRank("x", x.shape, 3, maxRank - 2);
    return joinLast(swapped(x));
  },
  gradient: {
    x({ upstream, x }): Tensor {
      const heads = x.shape?.at(-3);
      return heads ? toHeads(upstream, { heads }) : swapped(reshapeLike(upstream, swapped(x)));
    },
  },
});

export const rotaryEmbedding = defineOp({
  name: "rotary_embedding",
  namespace: "nn",
  doc: "Turns pair `i` of each row's features by the angle `position / base ** (2 * i / dims)`. `positions` broadcasts to the shape of `x` without its last axis.",
  inputs: ["x", "positions"],
  standalone: ["positions"],
  attrs: {
    base: attr.withDefault(attr.float("About the longest period, over 2 pi."), 10000),
    dims: attr.optional(attr.positive("How many of the leading features turn; by default, all.")),
    interleaved: attr.withDefault(
      attr.bool("Pair neighbours. Otherwise the two halves are paired, as in Llama."),
      false,
    ),
  },
  compose({ x, positions, base, dims: given, interleaved }) {
    const dtype = requireDType("x", x.dtype, floats);
    requireDType("positions", positions.dtype, realNumbers);
    requireRank("x", x.shape, 1, maxRank);
    const depth = x.shape?.at(-1) ?? null;
    const dims = given ?? depth;
    if (dims === null) throw invalid("needs dims, since the trace does not know the last size");
    if (dims % 2 !== 0 || dims > (depth ?? dims))
      throw invalid(`needs an even number of features to turn, got ${dims} of ${depth ?? dims}`);
    if (!(base > 0)) throw invalid(`base must be positive, got ${base}`);
    const exponents = divide(arange({ start: 0, stop: dims, step: 2, dtype }), dims);
    const columns = expandDims(castTo(positions, dtype), { axis: [-1] });
    const angles = multiply(columns, reciprocal(pow(base, exponents)));
    const [cosine, sine] = [cos(angles), sin(angles)];
    const [a, b] = [0, 1].map((side) =>
      interleaved
        ? sliceLast(x, side, dims, 2)
        : sliceLast(x, (side * dims) / 2, ((side + 1) * dims) / 2),
    );
    const turned = [
      subtract(multiply(a, cosine), multiply(b, sine)),
      add(multiply(b, cosine), multiply(a, sine)),
    ];
    const parts = interleaved ? [joinLast(stack(turned, { axis: -1 }))] : turned;
    return concat(dims === depth ? parts : [...parts, sliceLast(x, dims, null)], { axis: -1 });
  },
});
