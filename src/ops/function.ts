/** Traced functions: a pure graph, with the tensors that it captured and the variables it uses. */

import { Counted, releaseAll } from "../core/counted.ts";
import { promoteScalar, requireInRange, scalarKind } from "../core/scalar.ts";
import { shapesAgree } from "../core/shape.ts";
import { formatSpec, type TensorSpec } from "../core/spec.ts";
import { attributed, invalid } from "../core/status.ts";
import type { Graph } from "../ir/graph.ts";
import { apply, type Operand } from "./apply.ts";
import * as attr from "./attrs.ts";
import { currentScope, runIn, Tensor, temporary, type Variable } from "./context.ts";
import { defineMultiOp } from "./define.ts";
import { findOp } from "./registry.ts";
import type { OperandSpec } from "./signature.ts";

function requireArguments(parameters: readonly TensorSpec[], args: readonly TensorSpec[]): void {
  if (args.length !== parameters.length) {
    throw invalid(`the function needs ${parameters.length} arguments, got ${args.length}`);
  }
  parameters.forEach((parameter, index) => {
    const given = args[index];
    if (given.dtype === parameter.dtype && shapesAgree(given.shape, parameter.shape)) return;
    const message = `argument ${index} must be ${formatSpec(parameter)}, got ${formatSpec(given)}`;
    throw invalid(message, given.dtype === parameter.dtype ? undefined : "dtype");
  });
}

/** Runs the graph's ops in the current scope. Each is checked again, as sizes may now be known. */
export function replay(graph: Graph, args: readonly Tensor[]): Tensor[] {
  requireArguments(graph.parameters, args);
  const { context, origin: caller } = currentScope();
  return graph.evaluate(args, ({ signature, origin }, inputs) =>
    temporary(
      runIn(context, origin ?? caller, () => apply(findOp(signature.op), inputs, signature.attrs)),
    ),
  );
}

export const call = defineMultiOp({
  name: "call",
  namespace: "raw",
  doc: "Calls a traced function.",
  inputs: ["...args"],
  standalone: ["args"],
  attrs: { function: attr.graph("The function to call.") },
  outputs: "list",
  checksValues: true,
  compose: ({ args, function: graph }) => replay(graph, args),
});

/**
 * The graph takes the arguments, the captures and the variables' values, in that order. It gives
 * the results, then the new value of each variable in `assigned`.
 */
export class TracedFunction extends Counted {
  /** Takes over one reference to each capture and variable. */
  constructor(
    readonly graph: Graph,
    readonly captures: readonly Tensor[],
    readonly variables: readonly Variable[],
    readonly assigned: readonly Variable[],
  ) {
    super();
  }

  /** The specs of all that the graph takes, when the function is called with `args`. */
  operandSpecs(args: readonly OperandSpec[]): TensorSpec[] {
    const { graph, captures, variables } = this;
    const arity = graph.parameters.length - captures.length - variables.length;
    if (args.length !== arity) {
      throw invalid(`call: the function needs ${arity} arguments, got ${args.length}`);
    }
    const given = args.map((arg, index): TensorSpec => {
      if (typeof arg !== "string") return arg;
      return { dtype: promoteScalar(graph.parameters[index].dtype, arg, "float64"), shape: [] };
    });
    return [...given, ...captures, ...variables];
  }

  /** Calls the function in the current scope. A scalar takes the dtype of its parameter. */
  invoke(args: readonly Operand[]): Tensor[] {
    const { context } = currentScope();
    const specs = this.operandSpecs(
      args.map((arg) => (arg instanceof Tensor ? arg : scalarKind(arg))),
    );
    const tensors = args.map((arg, index) => {
      if (arg instanceof Tensor) return arg;
      attributed("call", () => requireInRange(arg, specs[index].dtype));
      return temporary([context.scalar(arg, specs[index].dtype)])[0];
    });
    const values = temporary(this.variables.map((variable) => context.read(variable)));
    const outputs = call([...tensors, ...this.captures, ...values], { function: this.graph });
    const updates = outputs.splice(outputs.length - this.assigned.length);
    this.assigned.forEach((variable, index) => {
      context.assign(variable, updates[index]);
    });
    return outputs;
  }

  protected override dispose(): void {
    releaseAll([...this.captures, ...this.variables]);
  }
}
