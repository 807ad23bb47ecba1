/** Recurrent layers. The input's part of every step is one product, made before the loop. */

import { widened } from "../../../core/dtype.ts";
import { allAxes } from "../../../core/shape.ts";
import { invalid, quote } from "../../../core/status.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import { repeat } from "../loops.ts";
import {
  type Importers,
  ignored,
  maybe,
  number,
  numbers,
  oneOf,
  op,
  type Parsed,
  texts,
  unsupported,
} from "../record.ts";
import { along, filled, knownSize, minus, scalarOf, sizeOf, sliced, split } from "../sizes.ts";
import { hardSigmoid } from "./activations.ts";
import { byHead, joinHeads, repeatedHeads } from "./attention.ts";
import { biased } from "./products.ts";

type Activation = (x: Tensor) => Tensor;

/** With the defaults of as many of alpha and beta as each takes. */
const activations: Readonly<
  Record<string, readonly [(x: Tensor, alpha: number, beta: number) => Tensor, ...number[]]>
> = {
  relu: [(x) => ops.relu(x)],
  tanh: [(x) => ops.tanh(x)],
  sigmoid: [(x) => ops.sigmoid(x)],
  softsign: [(x) => ops.divide(x, ops.add(ops.abs(x), 1))],
  softplus: [(x) => ops.softplus(x)],
  affine: [(x, alpha, beta) => ops.add(ops.multiply(x, alpha), beta), 1, 0],
  leakyrelu: [(x, alpha) => ops.leakyRelu(x, { alpha }), 0.01],
  thresholdedrelu: [(x, alpha) => ops.where(ops.greater(x, alpha), x, 0), 1],
  scaledtanh: [(x, alpha, beta) => ops.multiply(ops.tanh(ops.multiply(x, beta)), alpha), 1, 1],
  hardsigmoid: [hardSigmoid, 0.2, 0.5],
  elu: [(x, alpha) => ops.elu(x, { alpha }), 1],
};

const layerAttrs = {
  ...{
    activations: maybe(texts),
    activation_alpha: maybe(numbers),
    activation_beta: maybe(numbers),
  },
  ...{
    direction: oneOf("forward", "reverse", "bidirectional"),
    clip: maybe(number),
    layout: 0,
    hidden_size: ignored,
  },
};

type Layer = Parsed<typeof layerAttrs>;

function activationsOf(names: readonly string[], attrs: Layer): Activation[] {
  const lists = [[...(attrs.activation_alpha ?? [])], [...(attrs.activation_beta ?? [])]];
  return names.map((name) => {
    if (!Object.hasOwn(activations, name.toLowerCase()))
      throw unsupported(`the activation ${quote(name)}`);
    const [formula, ...defaults] = activations[name.toLowerCase()];
    const [alpha, beta] = defaults.map((absent, at) => lists[at].shift() ?? absent);
    return (x) => formula(x, alpha, beta);
  });
}

/** What a cell has of one direction. */
interface Weights {
  readonly direction: number;
  readonly activations: readonly Activation[];
  /** Limits what a gate is given. */
  clip(x: Tensor): Tensor;
  /** The recurrent part of `count` gates from the `first`, with its bias. */
  recur(h: Tensor, first: number, count: number): Tensor;
  gates(x: Tensor, count: number): Tensor[];
}

/** From the input's part of the gates and the state, the next state. Its first tensor is the output. */
type Cell = (input: Tensor, state: readonly Tensor[], weights: Weights) => Tensor[];

const entry = (x: Tensor, at: number): Tensor =>
  ops.squeeze(sliced(x, 0, at, at + 1), { axis: [0] });

function layer(
  inputs: readonly Tensor[],
  attrs: Layer,
  defaults: readonly string[],
  states: number,
  cell: Cell,
): Tensor[] {
  const [given, w, r, biases, lengths, ...initial] = inputs;
  const swapped = (y: Tensor) => (attrs.layout ? ops.permuteDims(y, { axes: [1, 0, 2] }) : y);
  const [x, hidden] = [swapped(given), knownSize(r, 2)];
  const directions = allAxes(attrs.direction === "bidirectional" ? 2 : 1);
  const all = activationsOf(attrs.activations ?? directions.flatMap(() => defaults), attrs);
  if (all.length < directions.length * defaults.length)
    throw invalid(`needs ${defaults.length} activations for each direction`);
  const runs = directions.map((direction) => {
    const isBackward = direction === 1 || attrs.direction === "reverse";
    const [inputBias, recurrentBias] = biases
      ? split(entry(biases, direction), 0, [sizeOf(w, 1), sizeOf(w, 1)])
      : [];
    const matrix = entry(r, direction);
    const weights: Weights = {
      direction,
      activations: all.slice(direction * defaults.length),
      clip: (y) => (attrs.clip === null ? y : ops.clip(y, -attrs.clip, attrs.clip)),
      recur(h, first, count) {
        const rows = (y: Tensor) =>
          count * hidden === sizeOf(y, 0)
            ? y
            : sliced(y, 0, first * hidden, (first + count) * hidden);
        return biased(
          ops.matmul(h, ops.matrixTranspose(rows(matrix))),
          recurrentBias && rows(recurrentBias),
        );
      },
      gates: (y, count) =>
        split(
          y,
          1,
          allAxes(count).map(() => hidden),
        ),
    };
    const steps = biased(ops.matmul(x, ops.matrixTranspose(entry(w, direction))), inputBias);
    const { state, scans } = repeat({
      count: sizeOf(x, 0),
      state: allAxes(states).map((at) =>
        initial[at] ? entry(swapped(initial[at]), direction) : filled([sizeOf(x, 1), hidden], 0, x),
      ),
      body(turn, _, before) {
        const time = isBackward ? ops.subtract(scalarOf(minus(sizeOf(x, 0), 1)), turn) : turn;
        const after = cell(ops.take(steps, time, { axis: 0 }), before, weights);
        if (!lengths) return { state: after, scans: [after[0]] };
        const isInside = ops.less(time, along(lengths, 0, 2));
        return {
          state: after.map((y, at) => ops.where(isInside, y, before[at])),
          scans: [ops.where(isInside, after[0], 0)],
        };
      },
    });
    return { state, outputs: isBackward ? ops.flip(scans[0], { axis: [0] }) : scans[0] };
  });
  const y = ops.stack(
    runs.map(({ outputs }) => outputs),
    { axis: 1 },
  );
  const last = allAxes(states).map((at) => swapped(ops.stack(runs.map(({ state }) => state[at]))));
  return [attrs.layout ? ops.permuteDims(y, { axes: [2, 0, 1, 3] }) : y, ...last];
}

const linearAttention = op(
  3,
  {
    ...{ q_num_heads: number, kv_num_heads: number, v_num_heads: 0, scale: 0, chunk_size: ignored },
    update_rule: oneOf("gated_delta", "linear", "gated", "delta"),
  },
  ([q, k, v, past, decay, beta], attrs) => {
    const [isGated, isDelta] = ["gated", "delta"].map((part) => attrs.update_rule.includes(part));
    if ((isGated && !decay) || (isDelta && !beta))
      throw invalid(`the rule ${attrs.update_rule} lacks its decay or beta`);
    const heads = attrs.v_num_heads || attrs.kv_num_heads;
    const readers = attrs.v_num_heads || attrs.q_num_heads;
    const series = (x: Tensor, own: number, all = own) =>
      repeatedHeads(byHead(ops.castTo(x, widened(x.dtype)), own), all);
    const [query, key, value] = [
      series(q, attrs.q_num_heads, readers),
      series(k, attrs.kv_num_heads, heads),
      series(v, heads),
    ];
    const [decays, rates] = [
      isGated && series(decay, heads),
      isDelta && series(beta, knownSize(beta, 2)),
    ];
    const scale = attrs.scale || knownSize(query, 3) ** -0.5;
    const { state, scans } = repeat({
      count: sizeOf(q, 1),
      state: [
        past
          ? ops.castTo(past, query.dtype)
          : filled([sizeOf(q, 0), heads, sizeOf(key, 3), sizeOf(value, 3)], 0, query),
      ],
      body(turn, _, [memory]) {
        const row = (x: Tensor) => ops.expandDims(ops.take(x, turn, { axis: 2 }), { axis: [2] });
        const kept = decays
          ? ops.multiply(memory, ops.matrixTranspose(ops.exp(row(decays))))
          : memory;
        const news = rates
          ? ops.multiply(row(rates), ops.subtract(row(value), ops.matmul(row(key), kept)))
          : row(value);
        const next = ops.add(kept, ops.multiply(ops.matrixTranspose(row(key)), news));
        const output = ops.squeeze(
          ops.multiply(ops.matmul(row(query), repeatedHeads(next, readers)), scale),
          { axis: [2] },
        );
        return { state: [next], scans: attrs.node.output[2] ? [output, next] : [output] };
      },
    });
    const output = ops.castTo(
      joinHeads(ops.permuteDims(scans[0], { axes: [1, 2, 0, 3] })),
      q.dtype,
    );
    const states = [
      state[0],
      ...scans.slice(1).map((all) => ops.moveaxis(all, { source: [0], destination: [1] })),
    ];
    return [output, ...states.map((each) => ops.castTo(each, (past ?? q).dtype))];
  },
);

export const recurrent: Importers = {
  RNN: op(3, layerAttrs, (inputs, attrs) =>
    layer(inputs, attrs, ["Tanh"], 1, (x, [h], { activations: [f], clip, recur }) => [
      f(clip(ops.add(x, recur(h, 0, 1)))),
    ]),
  ),
  GRU: op(3, { ...layerAttrs, linear_before_reset: 0 }, (inputs, attrs) =>
    layer(
      inputs,
      attrs,
      ["Sigmoid", "Tanh"],
      1,
      (x, [h], { activations: [f, g], clip, recur, gates }) => {
        const [own, past] = [gates(x, 3), gates(recur(h, 0, 2), 2)];
        const [update, reset] = past.map((part, at) => f(clip(ops.add(own[at], part))));
        const recalled = attrs.linear_before_reset
          ? ops.multiply(reset, recur(h, 2, 1))
          : recur(ops.multiply(reset, h), 2, 1);
        const candidate = g(clip(ops.add(own[2], recalled)));
        return [ops.add(ops.multiply(ops.subtract(1, update), candidate), ops.multiply(update, h))];
      },
    ),
  ),
  LSTM: op(3, { ...layerAttrs, input_forget: 0 }, (inputs, attrs) =>
    layer(
      inputs,
      attrs,
      ["Sigmoid", "Tanh", "Tanh"],
      2,
      (x, [h, c], { activations: [f, g, last], direction, clip, recur, gates }) => {
        const sums = gates(ops.add(x, recur(h, 0, 4)), 4);
        const peepholes = inputs[7] && gates(sliced(inputs[7], 0, direction, direction + 1), 3);
        const gate = (at: number, cell: Tensor) =>
          f(clip(biased(sums[at], peepholes && ops.multiply(peepholes[at], cell))));
        const input = gate(0, c);
        const forget = attrs.input_forget ? ops.subtract(1, input) : gate(2, c);
        const cell = ops.add(ops.multiply(forget, c), ops.multiply(input, g(clip(sums[3]))));
        return [ops.multiply(gate(1, cell), last(cell)), cell];
      },
    ),
  ),
  LinearAttention: linearAttention,
};
