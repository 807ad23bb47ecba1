/** Cuts a tensor into parts along an axis. */

import { allAxes, formatShape, normalizeAxis } from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp } from "../../define.ts";
import { mostParts } from "./arrangement.ts";
import { slice } from "./indexing.ts";
import { splitLike } from "./manipulation.ts";
import { shapeOnly } from "./structure.ts";

/** The first parts take the elements that are left over. */
function evenCuts({ shape }: Tensor, axis: number, sections: number, uneven: boolean): number[] {
  const size = shape?.[normalizeAxis(axis, shape.length)] ?? null;
  const given = `axis ${axis} of ${formatShape(shape)}`;
  if (size === null) throw invalid(`${given} must have a known size; give it with ensure_shape`);
  if (!uneven && size % sections !== 0) {
    throw invalid(
      `${given} does not divide into ${sections} parts; that number counts the parts, not their size, and array_split allows uneven ones`,
    );
  }
  const [each, spare] = [Math.floor(size / sections), size % sections];
  return allAxes(sections - 1).map((at) => (at + 1) * each + Math.min(at + 1, spare));
}

export const split = defineMultiOp({
  name: "split",
  exact: true,
  doc: "Cuts a tensor along an axis, into a number of `sections` or at some `indices`.",
  inputs: ["x"],
  attrs: {
    sections: attr.optional(attr.positive("How many equal parts to make.")),
    indices: attr.optional(attr.list(attr.int(), "Where each part after the first begins.")),
    axis: attr.withDefault(attr.int("The axis to cut."), 0),
    uneven: attr.withDefault(attr.bool("Let the first sections be longer by one."), false),
  },
  outputs: "list",
  compose({ x, sections, indices, axis, uneven }) {
    if ((sections === null) === (indices === null))
      throw invalid("needs either sections or indices");
    const count = sections ?? (indices?.length ?? 0) + 1;
    if (count > mostParts) throw invalid(`makes at most ${mostParts} parts, got ${count}`);
    const cuts = indices ?? evenCuts(x, axis, count, uneven);
    const partsOf = (whole: Tensor): Tensor[] =>
      [0, ...cuts].map((start, at) =>
        slice(whole, { axes: [axis], starts: [start], stops: [cuts[at] ?? null], steps: [1] }),
      );
    if (cuts.some((cut, at) => cut < (cuts[at - 1] ?? 0))) return partsOf(x);
    // The gradient is then one `concat`, where that of slices adds up a whole tensor for each.
    return splitLike(x, partsOf(shapeOnly(x)), { axis });
  },
});
