/** Wraps any context, another tape's included, and records what passes through it. */

import type { DType } from "../core/dtype.ts";
import type { Scalar } from "../core/scalar.ts";
import type { Signature } from "../ir/graph.ts";
import type { Context, Placing, Tensor, Variable } from "../ops/context.ts";
import { expand } from "./expand.ts";
import type { Tape } from "./tape.ts";

export class TapeContext implements Context {
  constructor(
    private readonly inner: Context,
    private readonly tape: Tape,
  ) {}

  get defaultFloat(): DType {
    return this.inner.defaultFloat;
  }

  get placing(): Placing | undefined {
    return this.inner.placing;
  }

  execute(signature: Signature, inputs: readonly Tensor[], origin?: string): Tensor[] {
    const { inner, tape } = this;
    if (!inputs.some((input) => tape.tracks(input)))
      return inner.execute(signature, inputs, origin);
    const rule = tape.registry.find(signature);
    const expanded = rule === undefined && expand(this, signature, inputs, origin);
    if (expanded) return expanded;
    const outputs = inner.execute(signature, inputs, origin);
    tape.record(signature, inputs, outputs, origin);
    return outputs;
  }

  scalar(value: Scalar, dtype: DType): Tensor {
    return this.inner.scalar(value, dtype);
  }

  read(variable: Variable): Tensor {
    const value = this.inner.read(variable);
    this.tape.watchRead(variable, value);
    return value;
  }

  assign(variable: Variable, value: Tensor): void {
    this.inner.assign(variable, value);
  }
}
