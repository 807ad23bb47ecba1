/** A context that computes nothing. It shows what some ops would give, and what they would read. */

import type { DType } from "../core/dtype.ts";
import type { Signature } from "../ir/graph.ts";
import { type Context, Tensor, type Variable } from "./context.ts";

export class SpecContext implements Context {
  readonly used = new Set<Tensor>();

  constructor(readonly defaultFloat: DType) {}

  execute(signature: Signature, inputs: readonly Tensor[]): Tensor[] {
    for (const input of inputs) this.used.add(input);
    return signature.outputs.map((spec) => new Tensor(spec));
  }

  scalar(_: unknown, dtype: DType): Tensor {
    return new Tensor({ dtype, shape: [] });
  }

  read(variable: Variable): Tensor {
    return new Tensor(variable);
  }

  assign(): void {}
}
