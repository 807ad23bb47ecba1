/** Rules for convolution and pooling. The examples join the images or, with filters of their own, the groups. */

import { elementCount } from "../../../core/shape.ts";
import { apply } from "../../../ops/apply.ts";
import type { Tensor } from "../../../ops/context.ts";
import { matmul, matrixTranspose, mergeAxes, permuteDims, reshape } from "../../../ops/index.ts";
import { findOp } from "../../../ops/registry.ts";
import { knownRank, knownShape } from "../../transform.ts";
import { type Batch, type Call, forAll, isBatched, moved, type Rule } from "../batch.ts";

const asImages = (batch: Batch, x: Tensor): Tensor =>
  mergeAxes(batch.whole(x), { axis: 0, count: 2 });

function byGroups({ inputs, outputs: [output], attrs, batch, again }: Call): Tensor {
  const operands = inputs.map((x) =>
    mergeAxes(moved(batch.whole(x), 0, -2), { axis: knownRank(x) - 1, count: 2 }),
  );
  const [result] = again(operands, { groups: (attrs.groups as number) * batch.count });
  return moved(reshape(result, { shape: knownShape(output).toSpliced(-1, 0, batch.count) }), -2, 0);
}

/** Groups of one channel would be summed by maps. A product of each example's patches is faster. */
function filtersByPatches(call: Call): Tensor | null {
  const {
    inputs: [x, y, like],
    outputs: [output],
    attrs,
    batch,
  } = call;
  const [shape, dilations] = [knownShape(like), attrs.dilations as number[]];
  if (knownShape(x).at(-1) !== 1 || attrs.groups !== 1 || dilations.some((gap) => gap > 1))
    return null;
  const window = shape.slice(0, -2);
  const sliding = { window, strides: attrs.strides, padding: attrs.padding };
  const [patches] = apply(findOp("patches"), [asImages(batch, x)], sliding);
  const [positions, taps] = [1, 2].map((first) => window.map((_, at) => first + 2 * at));
  const ordered = permuteDims(patches, { axes: [0, ...positions, ...taps, 2 * window.length + 1] });
  const rows = [batch.count, elementCount(knownShape(y).slice(0, -1))];
  const left = reshape(ordered, { shape: [...rows, elementCount(window)] });
  const right = reshape(batch.whole(y), { shape: [...rows, ...shape.slice(-1)] });
  return batch.reshaped(matmul(matrixTranspose(left), right), output);
}

export const windowRules: Record<string, Rule> = {
  ...forAll<Rule>(
    "patches unpatch first_greatest_tap max_of_taps sum_of_taps max_of_windows max_of_windows_gradient",
    ({ inputs, outputs: [output], batch, again }) =>
      batch.reshaped(again(inputs.map((x) => asImages(batch, x)))[0], output),
  ),

  ...forAll<Rule>(
    "conv1d conv2d conv3d conv1d_transpose conv2d_transpose conv3d_transpose conv_to_image",
    (call) => {
      const {
        inputs,
        outputs: [output],
        batch,
        again,
      } = call;
      if (isBatched(inputs[1])) return byGroups(call);
      return batch.reshaped(
        again(inputs.map((x, at) => (at === 1 ? x : asImages(batch, x))))[0],
        output,
      );
    },
  ),

  conv_to_filters: (call) => filtersByPatches(call) ?? byGroups(call),
};
