/** Rules for convolution and pooling. The examples join the images or, with filters of their own, the groups. */

import type { Tensor } from "../../../ops/context.ts";
import { mergeAxes, reshape } from "../../../ops/index.ts";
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

  conv_to_filters: byGroups,
};
