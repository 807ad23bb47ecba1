/** Convolutions of `[batch, ...spatial, channels]`, with PyTorch's layouts of weights. */

import { run } from "../dispatch.ts";
import { invalid } from "../errors.ts";
import { add, permuteDims } from "../ops/main.ts";
import { optionsOf } from "../options.ts";
import type { Tensor, TensorLike } from "../tensor.ts";
import type { Variable } from "../variable.ts";
import { drawn } from "./layers.ts";
import { Module } from "./module.ts";

type Sizes = number | readonly number[];

export interface ConvOptions {
  readonly stride?: Sizes;
  readonly padding?: Sizes | "same" | "valid";
  readonly dilation?: Sizes;
  readonly groups?: number;
  readonly bias?: boolean;
}

abstract class Conv extends Module {
  protected static readonly rank: number;
  protected static readonly isTransposed: boolean = false;

  /** `[out, in / groups, ...kernel]` or, if transposed, `[in, out / groups, ...kernel]`. */
  weight: Variable;
  bias?: Variable;
  private readonly op: string;
  private readonly attrs: object;
  private readonly axes: number[];

  constructor(inChannels: number, outChannels: number, kernelSize: Sizes, options?: ConvOptions) {
    super();
    const { rank, isTransposed } = new.target;
    this.op = `conv${rank}d${isTransposed ? "_transpose" : ""}`;
    const names = ["stride", "padding", "dilation", "groups", "bias"] as const;
    const given = optionsOf(this.op, options, names);
    const { stride, padding = 0, dilation, groups = 1, bias = true } = given;
    if (inChannels % groups || outChannels % groups)
      throw invalid(`${groups} groups must divide ${inChannels} and ${outChannels} channels`);
    const sides = typeof padding === "string" ? padding.toUpperCase() : padding;
    this.attrs = { strides: stride, padding: sides, dilations: dilation, groups };
    const kernel = typeof kernelSize === "number" ? Array(rank).fill(kernelSize) : kernelSize;
    this.axes = [...kernel.map((_, at) => at + 2), 1, 0];
    const [first, second] = isTransposed ? [inChannels, outChannels] : [outChannels, inChannels];
    const fanIn = kernel.reduce((product, size) => product * size, second / groups);
    this.weight = drawn([first, second / groups, ...kernel], fanIn);
    if (bias) this.bias = drawn([outChannels], fanIn);
  }

  forward(x: TensorLike): Tensor {
    const y = run(this.op, [x, permuteDims(this.weight, this.axes)], this.attrs);
    return this.bias ? add(y, this.bias) : y;
  }
}

export class Conv1d extends Conv {
  protected static override readonly rank = 1;
}

export class Conv2d extends Conv {
  protected static override readonly rank = 2;
}

export class Conv3d extends Conv {
  protected static override readonly rank = 3;
}

export class ConvTranspose1d extends Conv1d {
  protected static override readonly isTransposed = true;
}

export class ConvTranspose2d extends Conv2d {
  protected static override readonly isTransposed = true;
}

export class ConvTranspose3d extends Conv3d {
  protected static override readonly isTransposed = true;
}
