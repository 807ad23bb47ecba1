/**
 * The context that a model is traced in. It works out small tensors, computes once what follows
 * from weights alone, and replaces spelled-out layers. All else goes to the trace.
 */

import { type Counted, releaseAll } from "../../core/counted.ts";
import type { DType } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import type { Scalar } from "../../core/scalar.ts";
import { isKnown } from "../../core/shape.ts";
import { byteSize, type KnownSpec, type TensorSpec } from "../../core/spec.ts";
import { pruned } from "../../graph/pruning.ts";
import { TracingContext } from "../../graph/tracing-context.ts";
import type { Signature } from "../../ir/graph.ts";
import { apply } from "../../ops/apply.ts";
import {
  type Context,
  currentScope,
  runIn,
  type Tensor,
  type Variable,
} from "../../ops/context.ts";
import { isDynamic } from "../../ops/dynamic.ts";
import { Environment, type TracedFunction } from "../../ops/function.ts";
import * as ops from "../../ops/index.ts";
import { findOp } from "../../ops/registry.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import { Handle } from "../../runtime/handle.ts";
import { folded } from "./folding.ts";
import { noteProducer, recognized } from "./patterns.ts";
import { plus, range, reshaped } from "./sizes.ts";
import { type Size, Small } from "./small.ts";

const isConstant = (x: Tensor): boolean =>
  x instanceof Handle || (x instanceof Small && x.isConstant);

/** A result that outgrew its inputs would undo a quantised file. Products read a transposed matrix where it lies. */
function isWorthKeeping(signature: Signature): boolean {
  const { op, inputs, outputs } = signature;
  if (
    findOp(op).checksValues ||
    isDynamic(signature) ||
    !outputs.every(({ shape }) => isKnown(shape))
  )
    return false;
  if (op === "permute_dims" && inputs[0].shape?.length === 2) return false;
  const bytesIn = (specs: readonly TensorSpec[]) =>
    specs.map((spec) => byteSize(spec as KnownSpec));
  return bytesIn(outputs).reduce((a, b) => a + b, 0) <= Math.max(1 << 16, ...bytesIn(inputs));
}

export class ImportContext implements Context {
  readonly defaultFloat = "float32";
  readonly trace = new TracingContext(this.defaultFloat);
  private readonly written = new Map<Small, Tensor>();
  private readonly held: Counted[] = [];

  constructor(
    /** Absent if the weights are parameters. */
    private readonly eager?: EagerContext,
    private readonly outer?: ImportContext,
  ) {}

  execute(signature: Signature, inputs: readonly Tensor[]): Tensor[] {
    const small = inputs.every((x) => x instanceof Small) && folded(signature, inputs);
    if (small) return [small];
    const layer = recognized(signature, inputs);
    if (layer) return [layer.retain()];
    const { eager } = this;
    const isEarly =
      inputs.some((x) => x instanceof Handle) &&
      inputs.every(isConstant) &&
      isWorthKeeping(signature);
    const context = eager && isEarly ? eager : this.trace;
    const outputs = context.execute(
      signature,
      inputs.map((x) => this.tensorIn(context, x)),
    );
    noteProducer(outputs, signature, inputs);
    return outputs.map((output) => this.hold(output).retain());
  }

  scalar(value: Scalar, dtype: DType): Tensor {
    return Small.from(HostTensor.of(dtype, [], [value]));
  }

  read(variable: Variable): Tensor {
    return this.hold(this.trace.read(variable)).retain();
  }

  assign(variable: Variable, value: Tensor): void {
    this.trace.assign(variable, value);
  }

  /** Takes over a reference, until `close`. */
  hold<T extends Counted>(object: T): T {
    if (this.outer) return this.outer.hold(object);
    this.held.push(object);
    return object;
  }

  /** The tensors that `body` makes stay alive, so it may give them in any form. */
  run<T>(body: () => T): T {
    const results: T[] = [];
    runIn(this, undefined, () => {
      results.push(body());
      return [];
    });
    return results[0];
  }

  finish(results: readonly Tensor[]): TracedFunction {
    const whole = this.hold(this.trace.finish(results.map((x) => this.tensorIn(this.trace, x))));
    return this.hold(pruned(whole));
  }

  /** Traces a branch or a loop's body, which may use the tensors of this trace. */
  inner(
    parameters: readonly TensorSpec[],
    body: (parameters: Tensor[]) => readonly Tensor[],
  ): TracedFunction {
    const context = new ImportContext(this.eager, this);
    try {
      const given = parameters.map(({ dtype, shape }) =>
        context.trace.addParameter({ dtype, shape }),
      );
      return context.finish(context.run(() => body(given)));
    } finally {
      context.trace.abandon();
    }
  }

  close(): void {
    this.trace.abandon();
    releaseAll(this.held.splice(0));
  }

  private tensorIn(context: Context, x: Tensor): Tensor {
    if (!(x instanceof Small)) return x;
    if (context !== this.trace) return this.hold(write(context, x));
    const tensor = this.written.get(x) ?? write(context, x);
    this.written.set(x, tensor);
    return tensor;
  }
}

function write(context: Context, small: Small): Tensor {
  const { dtype, shape, elements } = small;
  const vectorOf = (element: Size | bigint): Tensor =>
    typeof element === "object"
      ? range(element, plus(element, 1))
      : ops.constant({ value: HostTensor.of("int64", [1], [element]) });
  return runIn(context, undefined, () => [
    small.isConstant
      ? ops.constant({ value: small.toHost() })
      : ops.castTo(reshaped(ops.concat(elements.map(vectorOf)), shape), dtype),
  ])[0];
}

export const importing = (): ImportContext => currentScope().context as ImportContext;

/** Runs an op whose attrs are inner functions, and hands it what they captured. */
export function applyFunctions(
  name: string,
  args: readonly Tensor[],
  functions: Readonly<Record<string, TracedFunction>>,
): Tensor[] {
  const environment = Environment.shared(Object.values(functions).map((f) => f.environment));
  const graphs = Object.entries(functions).map(([attr, f]) => [attr, f.graphIn(environment)]);
  return apply(findOp(name), [...args, ...environment.captures], Object.fromEntries(graphs));
}
