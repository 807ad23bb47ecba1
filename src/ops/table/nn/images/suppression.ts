/** Non-maximum suppression. Each choice depends on the last, so the interpreter makes them on the host. */

import { floats, requireDType } from "../../../../core/dtype.ts";
import { HostTensor } from "../../../../core/host-tensor.ts";
import { allAxes, mergeShapes, requireRank, type Shape } from "../../../../core/shape.ts";
import { defineMultiOp } from "../../../define.ts";
import { findOp, notDifferentiable } from "../../../registry.ts";

type Box = readonly [top: number, left: number, bottom: number, right: number];

const areaOf = ([top, left, bottom, right]: Box): number =>
  Math.max(0, bottom - top) * Math.max(0, right - left);

/** Intersection over union. */
function overlapOf(a: Box, b: Box): number {
  const shared = areaOf([
    Math.max(a[0], b[0]),
    Math.max(a[1], b[1]),
    Math.min(a[2], b[2]),
    Math.min(a[3], b[3]),
  ]);
  return shared && Math.fround(shared / (areaOf(a) + areaOf(b) - shared));
}

const comparisonsBetweenPauses = 1 << 18;

export const nonMaxSuppression = defineMultiOp({
  name: "non_max_suppression",
  namespace: "nn",
  doc: "For each item and class, keeps the best boxes that overlap no better one by more than `iou_threshold`. `boxes` is `[batch, count, 4]`, two opposite corners each, and `scores` is `[batch, classes, count]`. Gives a row `[item, class, box]` for each.",
  inputs: ["boxes", "scores", "iou_threshold", "score_threshold", "max_per_class"],
  standalone: ["boxes", "max_per_class"],
  defaults: { iou_threshold: 0.5, score_threshold: 0, max_per_class: 2 ** 31 - 1 },
  outputs: ["selected"],
  checksValues: true,
  infer({ boxes, scores, ...limits }) {
    requireDType("boxes", boxes.dtype, floats);
    requireDType("scores", scores.dtype, floats);
    requireRank("scores", scores.shape, 3);
    mergeShapes(boxes.shape, [scores.shape?.[0] ?? null, scores.shape?.[2] ?? null, 4]);
    for (const name of ["iou_threshold", "score_threshold", "max_per_class"] as const)
      requireRank(name, limits[name].shape, 0);
    return [{ dtype: "int64", shape: [null, 3] }];
  },
  async interpret(interpreter, { boxes, scores, iou_threshold, score_threshold, max_per_class }) {
    const read = async (x: typeof boxes) => (await interpreter.read(x)).map(Number);
    const [corners, all] = [await read(boxes), await read(scores)];
    const [[overlap], [least], [most]] = [
      await read(iou_threshold),
      await read(score_threshold),
      await read(max_per_class),
    ];
    const [batch, classes, count] = scores.shape as Shape;
    const boxAt = (at: number): Box => {
      const [a, b, c, d] = corners.slice(4 * at, 4 * at + 4);
      return [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)];
    };
    const selected: number[] = [];
    let comparisons = 0;
    for (let row = 0; row < (count && batch * classes); row++) {
      const [item, own] = [Math.floor(row / classes), all.slice(row * count, (row + 1) * count)];
      const kept: Box[] = [];
      for (const at of allAxes(count)
        .filter((each) => own[each] > least)
        .sort((a, b) => own[b] - own[a])) {
        if (kept.length >= most) break;
        const box = boxAt(item * count + at);
        comparisons += kept.length + 1;
        if (kept.every((other) => !(overlapOf(box, other) > overlap))) {
          kept.push(box);
          selected.push(item, row % classes, at);
        }
        if (comparisons < comparisonsBetweenPauses) continue;
        // A read lets other sessions in, and notices a cancel.
        await read(max_per_class);
        comparisons = 0;
      }
    }
    return interpreter.run(findOp("constant"), [], {
      value: HostTensor.of("int64", [selected.length / 3, 3], selected),
    });
  },
  gradient: notDifferentiable,
});
