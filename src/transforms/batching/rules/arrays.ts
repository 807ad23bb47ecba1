/** Rules for ops that work element by element, or on the last axes, or that only change a shape. */

import { allAxes, normalizeAxes, type PartialShape } from "../../../core/shape.ts";
import type { Tensor } from "../../../ops/context.ts";
import {
  add,
  broadcastLike,
  castTo,
  expandDims,
  pad,
  reshapeLike,
  sumLike,
  where,
  zeros,
  zerosLike,
} from "../../../ops/index.ts";
import { knownRank, knownShape } from "../../transform.ts";
import {
  aligned,
  type Call,
  forAll,
  greatestRank,
  isBatched,
  type Rule,
  shifted,
  withRank,
} from "../batch.ts";

export const broadcasting: Rule = ({ inputs, again }) =>
  again(inputs.map((x) => aligned(x, greatestRank(inputs))));

/** The op takes any leading axes as a batch already. */
const leading: Rule = ({ inputs, batch, again }) => again(inputs.map((x) => batch.whole(x)));

function broadcast({ outputs: [output], batch }: Call, x: Tensor, like?: Tensor): Tensor {
  const rank = knownRank(output);
  const target = like ?? zeros({ shape: knownShape(output), dtype: output.dtype });
  const values = castTo(withRank(batch.whole(x, rank), rank), output.dtype);
  return broadcastLike(values, batch.whole(target));
}

/** None on the axis of the examples. */
function widthsOf({ inputs: [x], attrs }: Call): Record<"before" | "after", number[]> {
  const [before, after] = [attrs.before, attrs.after].map((given) => {
    const widths = given as number[];
    return [0, ...allAxes(knownRank(x)).map((axis) => widths[axis] ?? widths[0])];
  });
  return { before, after };
}

export const arrayRules: Record<string, Rule> = {
  ...forAll("where complex broadcast_arrays undefined_where", broadcasting),
  ...forAll(
    `identity stop_gradient astype real imag conj pow_by custom_gradient_argument with_gradient_of
    ensure_replicated
    matrix_transpose tril triu diagonal undiagonal to_heads from_heads
    label_mask sparse_softmax_cross_entropy
    adjugate cholesky det eig eigh eigvals eigvalsh inv qr slogdet svd svdvals`,
    leading,
  ),
  ...forAll<Rule>("reshape split_heads join_heads", ({ inputs: [x], outputs: [output], batch }) =>
    batch.reshaped(batch.whole(x), output),
  ),
  ...forAll<Rule>("broadcast_to full", (call) => broadcast(call, call.inputs[0])),
  ...forAll<Rule>("broadcast_like fit_like", (call) =>
    broadcast(call, call.inputs[0], call.inputs[1]),
  ),
  full_like: (call) => broadcast(call, call.inputs[1], call.inputs[0]),
  conform: (call) => broadcast(call, call.inputs[0]),
  reshape_like: ({ inputs: [x, like], batch }) => reshapeLike(batch.whole(x), batch.whole(like)),
  sum_like: ({ inputs: [x, like], batch }) =>
    withRank(sumLike(batch.whole(x), batch.whole(like, knownRank(x))), knownRank(like)),

  ensure_shape({ inputs: [x], attrs, batch, again }) {
    const shape = attrs.shape as PartialShape;
    return again([batch.whole(x)], { shape: shape && [null, ...shape] });
  },

  permute_dims({ inputs: [x], attrs, batch, again }) {
    const axes = normalizeAxes(attrs.axes as number[], knownRank(x));
    return again([batch.whole(x)], { axes: [0, ...axes.map(shifted)] });
  },

  tile: ({ inputs: [x], outputs: [output], again }) => again([aligned(x, knownRank(output))]),

  crop: (call) => call.again([call.batch.whole(call.inputs[0])], widthsOf(call)),

  pad(call) {
    const {
      inputs: [x, fill],
      attrs,
      batch,
      again,
    } = call;
    const [whole, widths] = [batch.whole(x), widthsOf(call)];
    if (!isBatched(fill)) return again([whole, fill], widths);
    const [padded] = again([whole, zeros({ shape: [], dtype: x.dtype })], widths);
    if (attrs.mode !== "constant") return padded;
    const isOutside = pad(zerosLike(whole, { dtype: "bool" }), true, widths);
    return where(isOutside, castTo(aligned(fill, knownRank(x)), x.dtype), padded);
  },

  steps_from({ inputs: [start], batch, again }) {
    const [steps] = again([zeros({ shape: [], dtype: "int64" })]);
    return add(expandDims(castTo(batch.whole(start), "int64"), { axis: [1] }), steps);
  },
};
