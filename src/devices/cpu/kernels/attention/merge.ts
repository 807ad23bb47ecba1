/**
 * Joins what a query took from each part of the keys.
 *
 *     weights[part] = totals[part] * exp(peaks[part] - max(peaks));
 *     result[:] = sum(weights[part] / sum(weights) * means[part][:]);
 */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { normalExp } from "../../../../compiler/maths/exponential.ts";
import type { KernelSource } from "../../kernel-library.ts";
import { forEachVector, Layout, routine } from "../step.ts";
import { zerosOf } from "./shape.ts";
import { shareOf, shiftFor } from "./softmax.ts";

/** An entry is a mean of values, a peak and a total. They lie as `[query][part]`. */
export const entryLength = (valueDepth: number): number => valueDepth + 2;

export function entryAt(
  entries: Pointer,
  { parts, valueDepth }: Record<"parts" | "valueDepth", Expr>,
  row: Expr,
  part: Expr,
): Record<"mean" | "peak" | "total", Pointer> {
  const mean = entries.plus(
    row
      .mul(parts)
      .add(part)
      .mul(valueDepth.add(entryLength(0))),
  );
  return { mean, peak: mean.plus(valueDepth), total: mean.plus(valueDepth.add(1)) };
}

export const mergeLayout = new Layout({
  sizes: ["parts", "valueDepth", "allRows"],
  buffers: ["entries", "result"],
  cursors: ["row"],
});

function write(code: LoopBuilder, lanes: number): void {
  const args = mergeLayout.sizes(code);
  const { entries, result } = mergeLayout.pointers(code, { entries: "float32", result: "float32" });
  mergeLayout.forEachTile(code, ({ row }) => {
    const eachPart = (body: (entry: ReturnType<typeof entryAt>) => void) =>
      code.for(0, args.parts, 1, (part) => body(entryAt(entries, args, row, part)));
    const sum = code.mutable(zerosOf(code, 1));
    const highest = code.mutable(sum.like(-Infinity));
    eachPart(({ peak }) => highest.set(peak.load(0).max(highest)));
    const shift = shiftFor(highest);
    eachPart(({ peak, total }) => {
      const weight = total.load(0).mul(normalExp(peak.load(0).sub(shift)));
      total.store(0, weight);
      sum.set(sum.add(weight));
    });
    const share = shareOf(sum);
    const peak = result.plus(args.allRows.mul(args.valueDepth).add(row));
    peak.store(0, highest);
    peak.store(args.allRows, share);
    eachPart(({ total }) => total.store(0, total.load(0).mul(share)));
    forEachVector(code, args.valueDepth, lanes, (at, count) => {
      const merged = code.mutable(zerosOf(code, lanes));
      eachPart(({ mean, total }) =>
        merged.set(mean.load(at, lanes, { count }).mulAdd(total.load(0), merged)),
      );
      result.store(row.mul(args.valueDepth).add(at), merged, { count });
    });
  });
}

export const mergeSource = (lanes: number): KernelSource =>
  routine(`merge attention ${lanes}`, (code) => write(code, lanes));
