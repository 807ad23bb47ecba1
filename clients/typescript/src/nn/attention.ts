/** Attention layers, on `[batch, length, features]`. */

import { arange } from "../arrays.ts";
import { invalid } from "../errors.ts";
import { add, take } from "../ops/main.ts";
import * as ops from "../ops/nn.ts";
import { uniform } from "../ops/random.ts";
import { layerMask, shape } from "../ops/raw.ts";
import { optionsOf } from "../options.ts";
import { scope } from "../scope.ts";
import type { Tensor, TensorLike } from "../tensor.ts";
import { Dropout, Linear } from "./layers.ts";
import { Module } from "./module.ts";
import { LayerNorm } from "./norms.ts";

export interface AttentionOptions {
  readonly dropout?: number;
  readonly bias?: boolean;
  /** Fewer heads for keys and values, which adjacent query heads share. */
  readonly numKvHeads?: number;
  /** Rotary positions, with these settings. */
  readonly rope?: Parameters<typeof ops.rotaryEmbedding>[2];
}

export interface AttendOptions {
  /** True where a query may look. It has all of `[batch, heads, queries, keys]`, or 1 for any. */
  readonly mask?: TensorLike;
  /** `[batch, keys]`, true for the keys that are not padding. */
  readonly keyMask?: TensorLike;
  /** Hide later keys. */
  readonly causal?: boolean;
}

const attentionOptions = ["dropout", "bias", "numKvHeads", "rope"] as const;

/** Projects to heads, attends, and projects back. */
export class MultiHeadAttention extends Module {
  q_proj: Linear;
  k_proj: Linear;
  v_proj: Linear;
  out_proj: Linear;
  private readonly settings: AttentionOptions;

  constructor(
    features: number,
    private readonly heads: number,
    options?: AttentionOptions,
  ) {
    super();
    this.settings = { ...optionsOf("MultiHeadAttention", options, attentionOptions) };
    const { bias, numKvHeads = heads } = this.settings;
    if (features % heads || heads % numKvHeads) {
      throw invalid(
        `${heads} heads must divide ${features} features, and ${numKvHeads} heads of keys must divide those heads`,
      );
    }
    const shared = (features / heads) * numKvHeads;
    const high = Math.sqrt(3 / (features + shared));
    [this.q_proj, this.k_proj, this.v_proj] = [features, shared, shared].map((width) => {
      const layer = new Linear(features, width, { bias });
      scope(() => layer.weight.assign(uniform([width, features], { low: -high, high })));
      return layer;
    });
    this.out_proj = new Linear(features, features, { bias });
    for (const layer of [this.q_proj, this.k_proj, this.v_proj, this.out_proj])
      layer.bias?.assign(0);
  }

  /** `key` is `query` unless it is given, and `value` is `key`. */
  forward(
    query: TensorLike,
    options?: AttendOptions & { key?: TensorLike; value?: TensorLike },
  ): Tensor {
    const given = optionsOf("attention", options, ["key", "value", "mask", "keyMask", "causal"]);
    const { key = query, value = key, mask, keyMask, causal } = given;
    const { numKvHeads = this.heads, rope, dropout = 0 } = this.settings;
    const turned = (x: Tensor) =>
      rope ? ops.rotaryEmbedding(x, arange(take(shape(x), -2)), rope) : x;
    const queries = turned(ops.toHeads(this.q_proj.forward(query), this.heads));
    const keys = turned(ops.toHeads(this.k_proj.forward(key), numKvHeads));
    const heard = ops.scaledDotProductAttention(
      queries,
      keys,
      ops.toHeads(this.v_proj.forward(value), numKvHeads),
      (mask ?? keyMask) == null
        ? undefined
        : layerMask(queries, keys, mask ?? true, keyMask ?? true),
      { causal, dropout: dropout && this.training ? dropout : 0 },
    );
    return this.out_proj.forward(ops.fromHeads(heard));
  }
}

export interface TransformerOptions extends AttentionOptions {
  /** The perceptron's width; 2048 by default. */
  readonly dimFeedforward?: number;
  /** `relu` by default. */
  readonly activation?: (x: Tensor) => Tensor;
  readonly layerNormEps?: number;
  readonly normFirst?: boolean;
}

/** Self-attention and a perceptron, each added to its input. `dropout` is 0.1 by default. */
export class TransformerBlock extends Module {
  self_attn: MultiHeadAttention;
  linear1: Linear;
  linear2: Linear;
  norm1: LayerNorm;
  norm2: LayerNorm;
  private readonly dropout: Dropout;
  private readonly activation: (x: Tensor) => Tensor;
  private readonly normFirst: boolean;

  constructor(features: number, heads: number, options?: TransformerOptions) {
    super();
    const own = ["dimFeedforward", "activation", "layerNormEps", "normFirst"] as const;
    const given = optionsOf("TransformerBlock", options, [...own, ...attentionOptions]);
    const { dimFeedforward = 2048, dropout = 0.1, bias, numKvHeads, rope } = given;
    this.self_attn = new MultiHeadAttention(features, heads, { dropout, bias, numKvHeads, rope });
    this.linear1 = new Linear(features, dimFeedforward, { bias });
    this.linear2 = new Linear(dimFeedforward, features, { bias });
    this.norm1 = new LayerNorm(features, { eps: given.layerNormEps, bias });
    this.norm2 = new LayerNorm(features, { eps: given.layerNormEps, bias });
    this.dropout = new Dropout(dropout);
    this.activation = given.activation ?? ops.relu;
    this.normFirst = given.normFirst ?? false;
  }

  forward(x: TensorLike, options?: AttendOptions): Tensor {
    const { dropout, linear1, linear2, activation } = this;
    const residual = (x: TensorLike, norm: LayerNorm, f: (x: TensorLike) => Tensor) =>
      this.normFirst
        ? add(x, dropout.forward(f(norm.forward(x))))
        : norm.forward(add(x, dropout.forward(f(x))));
    const attended = residual(x, this.norm1, (x) => this.self_attn.forward(x, options));
    return residual(attended, this.norm2, (x) =>
      linear2.forward(dropout.forward(activation(linear1.forward(x)))),
    );
  }
}
