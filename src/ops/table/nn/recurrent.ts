/** Recurrent layers, with PyTorch's weights. A sequence is unrolled once its length is known. */

import { booleans, floats, promote, requireDType } from "../../../core/dtype.ts";
import { mergeShapes, requireRank } from "../../../core/shape.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import { attributed, invalid } from "../../../core/status.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp } from "../../define.ts";
import { findOp } from "../../registry.ts";
import { stack, unstack } from "../arrays/arrangement.ts";
import { broadcastLike, castTo, expandDims, shapeOnly } from "../arrays/structure.ts";
import { byRunningAgain } from "../control.ts";
import { add, multiply, subtract } from "../elementwise/arithmetic.ts";
import { sigmoid, tanh } from "../elementwise/exponential.ts";
import { where } from "../elementwise/logic.ts";
import { sum } from "../statistics/reduction.ts";
import { sliceLast } from "./attention/layer.ts";
import { linear } from "./layers.ts";

/** Gives the `index`th gate of the gates that lie side by side in `x`. */
type Gate = (x: Tensor, index: number) => Tensor;

interface Cell {
  readonly gates: number;
  /** The next state, from what the input and the hidden state add to the gates. */
  next(input: Tensor, hidden: Tensor, state: readonly Tensor[], gate: Gate): Tensor[];
}

const cells: Record<"lstm" | "gru", Cell> = {
  lstm: {
    gates: 4,
    next(input, hidden, [, cell], gate) {
      const [admit, keep, fresh, show] = [0, 1, 2, 3].map((at) =>
        add(gate(input, at), gate(hidden, at)),
      );
      const next = add(multiply(sigmoid(keep), cell), multiply(sigmoid(admit), tanh(fresh)));
      return [multiply(sigmoid(show), tanh(next)), next];
    },
  },
  gru: {
    gates: 3,
    next(input, hidden, [before], gate) {
      const [reset, keep] = [0, 1].map((at) => sigmoid(add(gate(input, at), gate(hidden, at))));
      const fresh = tanh(add(gate(input, 2), multiply(reset, gate(hidden, 2))));
      return [add(fresh, multiply(keep, subtract(before, fresh)))];
    },
  },
};

const reverse = attr.withDefault(attr.bool("Go from the last step to the first."), false);

type CellName = keyof typeof cells;

const weights = ["x", "weight_ih", "weight_hh", "bias_ih", "bias_hh", "mask"] as const;

type Call<T> = Record<(typeof weights)[number], T>;

/** The spec of one part of the state. */
function stateSpec(
  cell: CellName,
  { x, weight_ih, weight_hh, mask }: Call<TensorSpec>,
): TensorSpec {
  requireDType("mask", mask.dtype, booleans);
  requireRank("x", x.shape, 3);
  requireRank("weight_hh", weight_hh.shape, 2);
  const [[batch = null, length = null], width] = [x.shape ?? [], weight_hh.shape?.[1] ?? null];
  const rows = width === null ? null : width * cells[cell].gates;
  attributed("weight_hh", () => mergeShapes(weight_hh.shape, [rows, width]));
  attributed("weight_ih", () => mergeShapes(weight_ih.shape, [rows, null]));
  if (mask.shape?.length !== 0) attributed("mask", () => mergeShapes(mask.shape, [batch, length]));
  const dtype = [x, weight_ih, weight_hh].map(({ dtype }) => dtype).reduce(promote);
  return { dtype: requireDType("x", dtype, floats), shape: [batch, width] };
}

function run(cell: CellName, call: Call<Tensor> & { reverse: boolean }, given: Tensor[]): Tensor[] {
  const { x, weight_ih, weight_hh, bias_ih, bias_hh, mask, reverse } = call;
  const { dtype, shape } = stateSpec(cell, call);
  const width = shape?.[1];
  if (typeof width !== "number" || typeof x.shape?.[1] !== "number")
    return openRecurrence(x, weight_ih, weight_hh, bias_ih, bias_hh, mask, given, {
      cell,
      reverse,
    });
  const gate: Gate = (y, at) => sliceLast(y, at * width, (at + 1) * width);
  const inputs = linear(x, weight_ih, [bias_ih]);
  const like = gate(sum(shapeOnly(inputs), { axis: [1] }), 0);
  let state = given.map((part) =>
    attributed("the state", () => broadcastLike(castTo(part, dtype), like)),
  );
  const steps = unstack(inputs, { axis: 1 });
  if (steps.length === 0) return [gate(inputs, 0), ...state];
  const flags =
    mask.shape?.length === 0 ? null : unstack(expandDims(mask, { axis: [-1] }), { axis: 1 });
  const outputs = [...steps];
  for (const at of reverse ? [...steps.keys()].reverse() : steps.keys()) {
    const moved = cells[cell].next(steps[at], linear(state[0], weight_hh, [bias_hh]), state, gate);
    outputs[at] = flags ? where(flags[at], moved[0], 0) : moved[0];
    state = state.map((old, part) => (flags ? where(flags[at], moved[part], old) : moved[part]));
  }
  return [stack(outputs, { axis: 1 }), ...state];
}

const openRecurrence = defineMultiOp({
  name: "open_recurrence",
  namespace: "raw",
  doc: "`lstm` or `gru`, in a trace that does not know the length.",
  inputs: [...weights, "...state"],
  standalone: ["mask"],
  attrs: { cell: attr.choice(["lstm", "gru"], "Which layer."), reverse },
  outputs: "list",
  infer({ cell, state, ...call }): TensorSpec[] {
    const parts = cell === "lstm" ? 2 : 1;
    if (state.length !== parts) throw invalid(`${cell} has ${parts} states, got ${state.length}`);
    const last = stateSpec(cell, call);
    const shape = last.shape?.toSpliced(1, 0, call.x.shape?.[1] ?? null) ?? null;
    return [{ dtype: last.dtype, shape }, ...state.map(() => last)];
  },
  interpret(interpreter, { cell, state, reverse, ...call }) {
    const inputs = [...weights.map((name) => call[name]), ...state];
    return interpreter.run(findOp(cell), inputs, { reverse });
  },
  gradient: byRunningAgain,
});

const about =
  "over `x`, which is `[batch, length, in]`. Where the bool `mask`, `[batch, length]`, is false, the state stays and the output is 0.";
const shared = { namespace: "nn", standalone: ["mask"], attrs: { reverse } } as const;
const defaults = { bias_ih: 0, bias_hh: 0, mask: true, hidden: 0 };

export const lstm = defineMultiOp({
  ...shared,
  name: "lstm",
  doc: `Runs a long short-term memory ${about} The weights' rows are the input, forget, cell and output gates.`,
  inputs: [...weights, "hidden", "cell"],
  defaults: { ...defaults, cell: 0 },
  outputs: ["outputs", "hidden", "cell"],
  compose: (call) => run("lstm", call, [call.hidden, call.cell]),
});

export const gru = defineMultiOp({
  ...shared,
  name: "gru",
  doc: `Runs a gated recurrent unit ${about} The weights' rows are the reset, update and new gates.`,
  inputs: [...weights, "hidden"],
  defaults,
  outputs: ["outputs", "hidden"],
  compose: (call) => run("gru", call, [call.hidden]),
});
