/** Linear layers, embedding and dropout. Names and first values follow PyTorch. */

import { arange } from "../arrays.ts";
import { run } from "../dispatch.ts";
import { equal, expandDims, stopGradient, where } from "../ops/main.ts";
import { embedding, linear } from "../ops/nn.ts";
import { normal, uniform } from "../ops/random.ts";
import { identity } from "../ops/raw.ts";
import { optionsOf } from "../options.ts";
import { scope } from "../scope.ts";
import type { Tensor, TensorLike } from "../tensor.ts";
import { Variable } from "../variable.ts";
import { Module } from "./module.ts";

/** @internal It frees the tensors that the first value is made from. */
export const variableOf = (initial: () => Tensor): Variable => scope(() => new Variable(initial()));

/** @internal */
export function drawn(shape: readonly number[], fanIn: number): Variable {
  const high = Math.max(fanIn, 1) ** -0.5;
  return variableOf(() => uniform(shape, { low: -high, high }));
}

/** Zeroes each element with probability `rate`, and scales the rest to keep the mean. */
export function dropout(x: TensorLike, rate: TensorLike, options?: { training?: boolean }): Tensor {
  const { training = true } = optionsOf("dropout", options, ["training"]);
  return training ? run("random_dropout", [x, rate]) : identity(x);
}

/** `x @ weight.T + bias`. */
export class Linear extends Module {
  weight: Variable;
  bias?: Variable;

  constructor(inFeatures: number, outFeatures: number, options?: { bias?: boolean }) {
    super();
    const { bias = true } = optionsOf("Linear", options, ["bias"]);
    this.weight = drawn([outFeatures, inFeatures], inFeatures);
    if (bias) this.bias = drawn([outFeatures], inFeatures);
  }

  forward(x: TensorLike): Tensor {
    return linear(x, this.weight, this.bias);
  }
}

/** The rows of `weight` at integer ids. The row `paddingIdx` starts at 0 and is not trained. */
export class Embedding extends Module {
  weight: Variable;
  private readonly padding?: number;

  constructor(count: number, features: number, options?: { paddingIdx?: number }) {
    super();
    const { paddingIdx } = optionsOf("Embedding", options, ["paddingIdx"]);
    if (paddingIdx !== undefined) this.padding = paddingIdx < 0 ? paddingIdx + count : paddingIdx;
    this.weight = variableOf(() => {
      const table = normal([count, features]);
      return this.padding === undefined ? table : where(this.isPadding(arange(count)), 0, table);
    });
  }

  forward(ids: TensorLike): Tensor {
    const rows = embedding(this.weight, ids);
    return this.padding === undefined ? rows : where(this.isPadding(ids), stopGradient(rows), rows);
  }

  private isPadding(ids: TensorLike): Tensor {
    return expandDims(equal(ids, this.padding as number), { axis: -1 });
  }
}

/** In training, zeroes each element with probability `p`, and scales the rest. */
export class Dropout extends Module {
  constructor(readonly p = 0.5) {
    super();
  }

  forward(x: TensorLike): Tensor {
    return dropout(x, this.p, { training: this.p !== 0 && this.training });
  }
}
