/** Turns a graph of ops on known shapes into primitives, inlining calls and compositions. */

import { type DType, widened } from "../core/dtype.ts";
import type { Scalar } from "../core/scalar.ts";
import { formatSpec, type KnownSpec, sameSpec } from "../core/spec.ts";
import { StatusError } from "../core/status.ts";
import { PrimitiveBuilder } from "../ir/builder.ts";
import type { Graph, Signature } from "../ir/graph.ts";
import type { PrimitiveGraph } from "../ir/primitives.ts";
import type { Value } from "../ir/value.ts";
import { type Context, runIn, Tensor } from "../ops/context.ts";
import { findOp } from "../ops/registry.ts";

class LoweredTensor extends Tensor {
  constructor(readonly value: Value) {
    super({ dtype: value.storedDType, shape: value.shape });
  }
}

const valueIn = (tensor: Tensor): Value => (tensor as LoweredTensor).value;

class LoweringContext implements Context {
  constructor(
    private readonly builder: PrimitiveBuilder,
    readonly defaultFloat: DType,
  ) {}

  execute(signature: Signature, inputs: readonly Tensor[], origin?: string): Tensor[] {
    const { builder } = this;
    const { lower, compose } = findOp(signature.op);
    const outer = builder.site;
    // A fault is blamed on the op that the user wrote, not on its parts or the function around it.
    if (findOp(outer.op).inlined) builder.site = { node: outer.node, op: signature.op, origin };
    try {
      if (!lower) return [...runIn(this, origin, () => compose?.(inputs, signature.attrs) ?? [])];
      const { outputs } = signature;
      // An op on half floats works in float32 throughout, and only its results are rounded.
      const specs = outputs.map(
        ({ dtype, shape }) => ({ dtype: widened(dtype), shape }) as KnownSpec,
      );
      return lower(builder, inputs.map(valueIn), signature.attrs, specs).map((value, index) => {
        if (sameSpec(value, specs[index]))
          return new LoweredTensor(builder.storedAs(value, outputs[index].dtype));
        const [got, needs] = [formatSpec(value), formatSpec(specs[index])];
        throw new StatusError("INTERNAL", `${signature.op} was lowered to ${got}, not ${needs}`);
      });
    } finally {
      builder.site = outer;
    }
  }

  scalar(value: Scalar, dtype: DType): Tensor {
    return new LoweredTensor(this.builder.full([], value, dtype));
  }

  read(): never {
    throw new StatusError("INTERNAL", "a graph used a variable, though graphs are pure");
  }

  assign(): never {
    return this.read();
  }
}

export function lower(graph: Graph): PrimitiveGraph {
  const builder = new PrimitiveBuilder();
  const parameters: Tensor[] = graph.parameters.map(
    (spec, index) => new LoweredTensor(builder.parameter(index, spec as KnownSpec)),
  );
  const outputs = graph.evaluate(parameters, ({ signature, source, origin }, inputs, at) => {
    builder.site = { node: source ?? at, op: signature.op, origin };
    return new LoweringContext(builder, signature.defaultFloat).execute(signature, inputs);
  });
  return builder.finish(outputs.map(valueIn));
}
