/** Rules for ops that name their axes, which move up by one. */

import { concat } from "../../../ops/index.ts";
import { knownRank } from "../../transform.ts";
import { forAll, inner, isBatched, type Rule, shifted } from "../batch.ts";

type Axes = number | readonly number[];

const movedUp = (axes: Axes): Axes =>
  typeof axes === "number" ? shifted(axes) : axes.map(shifted);

/** Null stands for all the axes. */
const along =
  (...names: string[]): Rule =>
  ({ inputs, attrs, batch, again }) => {
    const changed = names.map((name) => {
      const axes = attrs[name] as Axes | null;
      return [name, axes === null ? inner(knownRank(inputs[0])) : movedUp(axes)];
    });
    return again(
      inputs.map((x) => batch.whole(x)),
      Object.fromEntries(changed),
    );
  };

const alongAxis = along("axis");

/** Null stands for the flattened tensors. */
const alongOrFlat: Rule = (call) => {
  const { inputs, outputs, attrs, batch, again } = call;
  if (attrs.axis !== null) return alongAxis(call);
  const results = again(
    inputs.map((x) => batch.flat(x)),
    { axis: 1 },
  );
  return results.map((y, at) =>
    knownRank(y) === 1 + knownRank(outputs[at]) ? y : batch.reshaped(y, outputs[at]),
  );
};

export const axisRules: Record<string, Rule> = {
  ...forAll(
    `all any max min sum prod mean std var logsumexp softmax log_softmax standardize
    scaled_deviations p_norm other_factors weighted_factors linear_scan sort argsort top_k
    flip expand_dims squeeze merge_axes split_like unstack one_hot
    fft ifft rfft irfft hfft ihfft fft_adjoint`,
    alongAxis,
  ),
  ...forAll("argmax argmin concat roll repeat_each cumulative_sum cumulative_prod", alongOrFlat),
  ...forAll("slice unslice fftshift ifftshift", along("axes")),
  moveaxis: along("source", "destination"),
  resize_like: along("axis", "like_axis"),

  moments({ inputs: [x], attrs, batch, again }) {
    const axis = attrs.axis as number[] | null;
    return again([batch.whole(x)], {
      axis: axis?.map(shifted) ?? inner(knownRank(x)).slice(0, -1),
    });
  },

  scaled_norm(call) {
    const { inputs, batch, again } = call;
    if (inputs.length === 1) return alongAxis(call);
    return again(
      [
        concat(
          inputs.map((x) => batch.flat(x)),
          { axis: 1 },
        ),
      ],
      { axis: [1] },
    );
  },

  repeat({ inputs: [x, repeats], attrs, batch, again }) {
    if (isBatched(repeats)) return null;
    const axis = attrs.axis as number | null;
    return again([axis === null ? batch.flat(x) : batch.whole(x), repeats], {
      axis: shifted(axis ?? 0),
    });
  },
};
