/** Recurrent layers, on `[batch, length, features]`, with PyTorch's names for their weights. */

import { runMany } from "../dispatch.ts";
import { concat, stack, take } from "../ops/main.ts";
import { optionsOf } from "../options.ts";
import type { Tensor, TensorLike } from "../tensor.ts";
import { Dropout, drawn } from "./layers.ts";
import { Module } from "./module.ts";

const kinds = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"];

export interface RecurrentOptions {
  readonly numLayers?: number;
  readonly bias?: boolean;
  readonly dropout?: number;
  readonly bidirectional?: boolean;
}

/** The first states, which are zeros by default, and a mask that is false at padding. */
type Start<State extends string> = Partial<Record<State | "mask", TensorLike>>;

abstract class Recurrent<State extends string> extends Module {
  /** For each layer, the endings of its directions' names. */
  private readonly layers: string[][];
  private readonly dropout: Dropout;

  protected constructor(
    private readonly op: "lstm" | "gru",
    private readonly states: readonly State[],
    inputSize: number,
    hiddenSize: number,
    options?: RecurrentOptions,
  ) {
    super();
    const given = optionsOf(op, options, ["numLayers", "bias", "dropout", "bidirectional"]);
    const { numLayers: length = 1, bias = true, dropout = 0, bidirectional } = given;
    const sides = bidirectional ? ["", "_reverse"] : [""];
    this.layers = Array.from({ length }, (_, at) => sides.map((side) => `_l${at}${side}`));
    this.dropout = new Dropout(dropout);
    const rows = (op === "lstm" ? 4 : 3) * hiddenSize;
    for (const [layer, endings] of this.layers.entries()) {
      const width = layer > 0 ? hiddenSize * sides.length : inputSize;
      const shapes = [[rows, width], [rows, hiddenSize], ...(bias ? [[rows], [rows]] : [])];
      for (const ending of endings)
        for (const [at, shape] of shapes.entries())
          Reflect.set(this, kinds[at] + ending, drawn(shape, hiddenSize));
    }
  }

  /** States are `[layers * directions, batch, hiddenSize]`. */
  forward(input: TensorLike, options?: Start<State>): Record<"outputs" | State, Tensor> {
    const { op, states } = this;
    const start = optionsOf(op, options, [...states, "mask"]);
    const finals: Tensor[][] = [];
    let x = input;
    for (const [layer, endings] of this.layers.entries()) {
      const given = layer > 0 ? this.dropout.forward(x) : x;
      const outputs = endings.map((ending, side) => {
        const weights = kinds.map((kind) => Reflect.get(this, kind + ending) ?? 0) as TensorLike[];
        const initial = states
          .map((name): TensorLike | undefined => start[name])
          .map((state) => (state ? take(state, finals.length, { axis: 0 }) : 0));
        const operands = [given, ...weights, start.mask ?? true, ...initial];
        const [output, ...final] = runMany(op, operands, { reverse: side > 0 }, 1 + states.length);
        finals.push(final);
        return output;
      });
      x = concat(outputs, { axis: -1 });
    }
    const last = states.map((name, at) => [name, stack(finals.map((final) => final[at]))]);
    return { outputs: x, ...Object.fromEntries(last) };
  }
}

export class LSTM extends Recurrent<"hidden" | "cell"> {
  constructor(inputSize: number, hiddenSize: number, options?: RecurrentOptions) {
    super("lstm", ["hidden", "cell"], inputSize, hiddenSize, options);
  }
}

export class GRU extends Recurrent<"hidden"> {
  constructor(inputSize: number, hiddenSize: number, options?: RecurrentOptions) {
    super("gru", ["hidden"], inputSize, hiddenSize, options);
  }
}
