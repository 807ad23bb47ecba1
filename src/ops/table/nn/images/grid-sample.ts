/** Reads an image between its cells. */

import { floats, promote, requireDType } from "../../../../core/dtype.ts";
import { formatShape, requireRank, sizesAgree } from "../../../../core/shape.ts";
import { invalid } from "../../../../core/status.ts";
import * as attr from "../../../attrs.ts";
import type { Tensor } from "../../../context.ts";
import { defineOp } from "../../../define.ts";
import { unstack } from "../../arrays/arrangement.ts";
import { take } from "../../arrays/indexing.ts";
import { positions } from "../../arrays/positions.ts";
import { mergeAxes, ravelIndex } from "../../arrays/scatter.ts";
import { castTo, ensureShape, expandDims, shapeOnly } from "../../arrays/structure.ts";
import { add, clip, maximum, minimum, multiply, subtract } from "../../elementwise/arithmetic.ts";
import { equal, logicalAnd, where } from "../../elementwise/logic.ts";
import { floor, remainder, round } from "../../elementwise/rounding.ts";
import { rankOf } from "../../linalg/matmul.ts";
import { countAlong } from "../../statistics/reduction.ts";
import { modes } from "./resize.ts";

const paddings = ["zeros", "border", "reflection"] as const;

/** A cell along one axis, and its weight unless that is 1. */
type Tap = readonly [cell: Tensor, weight?: Tensor];

/** Keys' cubic with the slope -0.75, within a distance of 1 and from there to 2. */
const near = (d: Tensor): Tensor =>
  add(multiply(multiply(subtract(multiply(d, 1.25), 2.25), d), d), 1);
const far = (d: Tensor): Tensor =>
  add(multiply(subtract(multiply(subtract(3.75, multiply(d, 0.75)), d), 6), d), 3);

export function interpolationTaps(given: Tensor, mode: (typeof modes)[number]): Tap[] {
  // Far enough out for any image, and near enough that a neighbour's index does not wrap.
  const place = clip(given, -(2 ** 52), 2 ** 52);
  const cellAt = (whole: Tensor) => castTo(whole, "int64");
  if (mode === "nearest") return [[cellAt(round(place))]];
  const [cell, after] = [cellAt(floor(place)), subtract(place, floor(place))];
  const before = subtract(1, after);
  const weights =
    mode === "linear"
      ? [before, after]
      : [far(add(after, 1)), near(after), near(before), far(add(before, 1))];
  return weights.map((weight, at) => [add(cell, BigInt(at + 1 - weights.length / 2)), weight]);
}

/** A mirror stands on the edge cell's centre if `isAligned`, and else on its outer side. */
function reflected(cell: Tensor, size: Tensor | bigint, isAligned: boolean): Tensor {
  const period = maximum(multiply(subtract(size, isAligned ? 1n : 0n), 2n), 1n);
  const within = remainder(cell, period);
  return minimum(within, subtract(subtract(period, isAligned ? 0n : 1n), within));
}

/** The weighted value at each combination of taps, one for each spatial axis of the image `items` of `x`. */
export function sampleTaps(
  x: Tensor,
  items: Tensor,
  axes: readonly (readonly Tap[])[],
  padding: (typeof paddings)[number],
  isAligned = false,
): Tensor[] {
  const rows = mergeAxes(x, { axis: 0, count: axes.length + 1 });
  const placed = axes.map((taps, at) => {
    const size = countAlong(x, [at + 1]);
    const last = subtract(typeof size === "bigint" ? size : castTo(size, "int64"), 1n);
    return taps.map(([cell, weight]) => {
      const index =
        padding === "reflection" ? reflected(cell, add(last, 1n), isAligned) : clip(cell, 0n, last);
      return { index, weight, isInside: equal(index, cell) };
    });
  });
  const combinations = placed.reduce<(typeof placed)[number][]>(
    (all, taps) => all.flatMap((some) => taps.map((tap) => [...some, tap])),
    [[]],
  );
  const perCell = (parts: readonly Tensor[], join: typeof multiply) =>
    expandDims(
      parts.reduce((a, b) => join(a, b)),
      { axis: [-1] },
    );
  return combinations.map((taps) => {
    const values = take(
      rows,
      ravelIndex(shapeOnly(x), [items, ...taps.map(({ index }) => index)], { axis: 0 }),
      { axis: 0 },
    );
    const weights = taps.flatMap(({ weight }) => weight ?? []);
    const term = weights.length > 0 ? multiply(values, perCell(weights, multiply)) : values;
    return padding === "zeros"
      ? where(
          perCell(
            taps.map(({ isInside }) => isInside),
            logicalAnd,
          ),
          term,
          0n,
        )
      : term;
  });
}

export const gridSample = defineOp({
  name: "grid_sample",
  namespace: "nn",
  doc: "Reads `[batch, ...spatial, channels]` at the points of `grid`, which is `[batch, ...spatial, axes]`. A point lists its coordinates from the last axis to the first, each from -1 to 1.",
  inputs: ["x", "grid"],
  attrs: {
    mode: attr.withDefault(attr.choice(modes, "How to interpolate."), "linear"),
    padding: attr.withDefault(attr.choice(paddings, "What lies outside the image."), "zeros"),
    align_corners: attr.withDefault(
      attr.bool("Whether -1 and 1 are the corner cells' centres, or their outer sides."),
      false,
    ),
  },
  compose({ x, grid, mode, padding, align_corners }) {
    const rank = rankOf(x) - 2;
    requireRank("x", x.shape, 3, 5);
    requireRank("grid", grid.shape, rank + 2);
    const dtype = promote(
      requireDType("x", x.dtype, floats),
      requireDType("grid", grid.dtype, floats),
    );
    if (
      !sizesAgree(grid.shape?.at(-1) ?? null, rank) ||
      !sizesAgree(grid.shape?.[0] ?? null, x.shape?.[0] ?? null)
    )
      throw invalid(
        `grid must have the batch of x and ${rank} coordinates, got shapes ${formatShape(x.shape)} and ${formatShape(grid.shape)}`,
      );
    const points = ensureShape(castTo(grid, dtype), {
      shape: [...(x.shape ?? []).slice(1).map(() => null), rank],
    });
    const taps = unstack(points, { axis: -1 })
      .reverse()
      .map((unit, at) => {
        const span = subtract(
          castTo(add(countAlong(x, [at + 1]), 0n), dtype),
          align_corners ? 1 : 0,
        );
        return interpolationTaps(
          subtract(multiply(multiply(add(unit, 1), span), 0.5), align_corners ? 0 : 0.5),
          mode,
        );
      });
    const items = expandDims(positions(shapeOnly(x), { axis: 0 }), {
      axis: taps.map((_, at) => at + 1),
    });
    return castTo(
      sampleTaps(x, items, taps, padding, align_corners).reduce((a, b) => add(a, b)),
      dtype,
    );
  },
});
