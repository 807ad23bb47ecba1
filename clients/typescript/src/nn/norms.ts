/** Layers that give their inputs a standard size. Channels come last. */

import { invalid } from "../errors.ts";
import { ones, zeros } from "../ops/main.ts";
import { batchNorm, batchNormTraining, groupNorm, layerNorm, rmsNorm } from "../ops/nn.ts";
import { optionsOf } from "../options.ts";
import { scope } from "../scope.ts";
import { Tensor, type TensorLike } from "../tensor.ts";
import type { Variable } from "../variable.ts";
import { variableOf } from "./layers.ts";
import { buffer, Module } from "./module.ts";

type Sizes = number | readonly number[];

export interface NormOptions {
  readonly eps?: number;
  /** Whether it has weights. */
  readonly affine?: boolean;
}

abstract class Norm extends Module {
  weight?: Variable;
  bias?: Variable;
  protected readonly epsilon: number;
  protected readonly axis: number[];
  private readonly sizes: number[];

  constructor(shape: Sizes, { eps = 1e-5, affine = true }: NormOptions, bias = true) {
    super();
    this.epsilon = eps;
    this.sizes = [shape].flat();
    this.axis = this.sizes.map((_, at) => at - this.sizes.length);
    if (affine) this.weight = variableOf(() => ones(shape));
    if (affine && bias) this.bias = variableOf(() => zeros(shape));
  }

  /** The weights would broadcast, where a size is 1. */
  protected fitting(x: TensorLike): TensorLike {
    const shape = x instanceof Tensor ? x.state.spec?.shape : null;
    const last = shape?.slice(-this.sizes.length);
    if (!last || last.includes(null) || `${last}` === `${this.sizes}`) return x;
    throw invalid(`a norm's channels come last, so [${shape}] must end in [${this.sizes}]`);
  }
}

/** Gives the last axes, which have `shape`, mean 0 and variance 1. */
export class LayerNorm extends Norm {
  constructor(shape: Sizes, options?: NormOptions & { bias?: boolean }) {
    super(shape, optionsOf("LayerNorm", options, ["eps", "affine", "bias"]), options?.bias);
  }

  forward(x: TensorLike): Tensor {
    const { weight, bias, axis, epsilon } = this;
    return layerNorm(this.fitting(x), weight, bias, { axis, epsilon });
  }
}

/** Divides the last axes by their root mean square. `eps` is float32's by default. */
export class RMSNorm extends Norm {
  constructor(shape: Sizes, options?: NormOptions) {
    const { eps = 2 ** -23, affine } = optionsOf("RMSNorm", options, ["eps", "affine"]);
    super(shape, { eps, affine }, false);
  }

  forward(x: TensorLike): Tensor {
    const { weight, axis, epsilon } = this;
    return rmsNorm(this.fitting(x), weight, { axis, epsilon });
  }
}

/** Normalises each group of each item's channels. */
export class GroupNorm extends Norm {
  constructor(
    private readonly groups: number,
    channels: number,
    options?: NormOptions,
  ) {
    super(channels, optionsOf("GroupNorm", options, ["eps", "affine"]));
  }

  forward(x: TensorLike): Tensor {
    const { weight, bias, groups, epsilon } = this;
    return groupNorm(this.fitting(x), weight, bias, { groups, epsilon });
  }
}

/** Normalises each channel of each item. It has no weights by default. */
export class InstanceNorm extends GroupNorm {
  constructor(channels: number, options?: NormOptions) {
    super(channels, channels, { affine: false, ...optionsOf("InstanceNorm", options) });
  }
}

/** Normalises each channel over the batch, and in eval mode by its running statistics. */
export class BatchNorm extends Norm {
  running_mean: Variable;
  running_var: Variable;
  num_batches_tracked: Variable;
  private readonly momentum: number;

  constructor(channels: number, options?: NormOptions & { momentum?: number }) {
    super(channels, optionsOf("BatchNorm", options, ["eps", "affine", "momentum"]));
    this.momentum = options?.momentum ?? 0.1;
    this.running_mean = scope(() => buffer(zeros(channels)));
    this.running_var = scope(() => buffer(ones(channels)));
    this.num_batches_tracked = buffer(0n);
  }

  forward(x: TensorLike): Tensor {
    const { running_mean, running_var, weight, bias, momentum, epsilon } = this;
    const given = [this.fitting(x), running_mean, running_var, weight, bias] as const;
    if (!this.training) return batchNorm(...given, { epsilon });
    const next = batchNormTraining(...given, { momentum, epsilon });
    running_mean.assign(next.runningMean);
    running_var.assign(next.runningVariance);
    this.num_batches_tracked.assignAdd(1);
    return next.values;
  }
}
