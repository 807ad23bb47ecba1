/** Ops that run traced functions: calls, branches, loops and custom gradients. */

import { booleans, type DType, isDifferentiable, requireDType } from "../../core/dtype.ts";
import { allAxes, mergeShapes, requireRank, shapesAgree } from "../../core/shape.ts";
import { formatSpec, type TensorSpec } from "../../core/spec.ts";
import { invalid, StatusError } from "../../core/status.ts";
import { type Graph, graphOfOp, type Signature } from "../../ir/graph.ts";
import { apply } from "../apply.ts";
import * as attr from "../attrs.ts";
import { currentScope, runIn, type Tensor, temporary } from "../context.ts";
import { defineMultiOp, defineOp } from "../define.ts";
import { specialized } from "../expansion.ts";
import { onDevice } from "../placement.ts";
import { findOp, type GradientRule } from "../registry.ts";
import { zerosLike } from "./arrays/creation.ts";
import { shapeOnly } from "./arrays/structure.ts";

/** Checks two lists of specs against each other, and gives all that they say together. */
export function agreed(
  noun: string,
  needed: readonly TensorSpec[],
  given: readonly TensorSpec[],
): TensorSpec[] {
  if (given.length !== needed.length) {
    throw invalid(`needs ${needed.length} ${noun}s, got ${given.length}`);
  }
  return needed.map((spec, index) => {
    const { dtype, shape } = given[index];
    if (dtype === spec.dtype && shapesAgree(shape, spec.shape))
      return { dtype, shape: mergeShapes(shape, spec.shape) };
    const message = `${noun} ${index} must be ${formatSpec(spec)}, got ${formatSpec(given[index])}`;
    throw invalid(message, dtype === spec.dtype ? undefined : "dtype");
  });
}

/** Runs the graph's ops in the current scope. Each is checked again, as sizes may now be known. */
function replay(graph: Graph, args: readonly Tensor[]): Tensor[] {
  agreed("argument", graph.parameters, args);
  const { context, origin: caller } = currentScope();
  return graph.evaluate(args, ({ signature, origin }, inputs) =>
    temporary(
      runIn(onDevice(context, signature.device), origin ?? caller, () =>
        apply(findOp(signature.op), inputs, signature.attrs),
      ),
    ),
  );
}

function resultSpecs(graph: Graph, args: readonly TensorSpec[], defaultFloat: DType): TensorSpec[] {
  agreed("argument", graph.parameters, args);
  return specialized(graph, args, defaultFloat).outputSpecs();
}

function requirePredicate(subject: string, spec: TensorSpec | undefined): void {
  if (!spec) throw invalid(`${subject} is missing`);
  requireDType(subject, spec.dtype, booleans);
  requireRank(subject, spec.shape, 0);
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
  inlined: true,
  infer: ({ args, function: graph, defaultFloat }) => resultSpecs(graph, args, defaultFloat),
  compose: ({ args, function: graph }) => replay(graph, args),
});

const singleOpGraphs = new WeakMap<Signature, Graph>();

/** The path that an op took is known only as it runs, so its gradient runs it again, on a tape. */
export const byRunningAgain: GradientRule = ({ signature, inputs, upstreams, wanted }) => {
  const graph = singleOpGraphs.get(signature) ?? graphOfOp(signature);
  singleOpGraphs.set(signature, graph);
  const sources = allAxes(inputs.length).filter((index) => wanted[index]);
  const targets = allAxes(upstreams.length).filter((index) => upstreams[index]);
  const seeds = upstreams.filter((upstream) => upstream !== null);
  const gradients = vjp([...inputs, ...seeds], { function: graph, sources, targets });
  return inputs.map((_, index) => gradients[sources.indexOf(index)] ?? null);
};

const vjp = defineMultiOp({
  name: "vjp",
  namespace: "raw",
  doc: "Runs a function on a tape. `args` are its arguments, then an output gradient for each of `targets`.",
  inputs: ["...args"],
  standalone: ["args"],
  attrs: {
    function: attr.graph("The function."),
    sources: attr.list(attr.size(), "The arguments whose gradients to give."),
    targets: attr.list(attr.size(), "The results to differentiate."),
  },
  outputs: "list",
  checksValues: true,
  interpreted: true,
  infer({ args, function: graph, sources, targets, defaultFloat }) {
    const primals = args.slice(0, graph.parameters.length);
    const results = resultSpecs(graph, primals, defaultFloat);
    if (sources.some((at) => !primals[at]) || targets.some((at) => !results[at])) {
      throw invalid("sources and targets must number the function's arguments and results");
    }
    agreed(
      "output gradient",
      targets.map((at) => results[at]),
      args.slice(primals.length),
    );
    return sources.map((at) => primals[at]);
  },
  gradient: byRunningAgain,
});

export const cond = defineMultiOp({
  name: "cond",
  namespace: "raw",
  doc: "Calls one of two functions, whose results must have the same dtypes and shapes.",
  inputs: ["predicate", "...args"],
  standalone: ["predicate", "args"],
  attrs: {
    if_true: attr.graph("Runs if the predicate holds."),
    if_false: attr.graph("Runs if not."),
  },
  outputs: "list",
  checksValues: true,
  interpreted: true,
  infer({ predicate, args, if_true, if_false, defaultFloat }) {
    requirePredicate("the predicate", predicate);
    // A branch may exist to keep the other from sizes that it refuses, such as an empty batch.
    const [taken, otherwise] = [if_true, if_false].map((graph) => {
      agreed("argument", graph.parameters, args);
      try {
        return resultSpecs(graph, args, defaultFloat);
      } catch (error) {
        if (error instanceof StatusError) return graph.outputSpecs();
        throw error;
      }
    });
    return agreed("the false branch's result", taken, otherwise);
  },
  gradient: byRunningAgain,
});

export const whileLoop = defineMultiOp({
  name: "while_loop",
  namespace: "raw",
  doc: "While `condition(args)` holds, replaces the leading `args` with `body(args)`. Their dtypes and shapes must not change.",
  inputs: ["...args"],
  standalone: ["args"],
  attrs: {
    condition: attr.graph("Gives a bool scalar."),
    body: attr.graph("Gives the next values."),
  },
  outputs: "list",
  checksValues: true,
  interpreted: true,
  infer({ args, condition, body, defaultFloat }) {
    const [predicate, ...updates] = resultSpecs(condition, args, defaultFloat);
    requirePredicate("the condition's result", predicate);
    const next = resultSpecs(body, args, defaultFloat);
    const carried = agreed("loop value", args.slice(0, next.length), next);
    agreed(
      "update of the condition",
      carried.slice(Math.max(0, carried.length - updates.length)),
      updates,
    );
    return carried;
  },
  gradient: byRunningAgain,
});

export const customGradientArgument = defineOp({
  name: "custom_gradient_argument",
  namespace: "raw",
  doc: "The same values, marked as a source of `custom_gradient`.",
  inputs: ["x"],
  marksArgument: true,
  infer: ({ x }) => x,
  lower: ({ x }) => x,
  gradient: { x: ({ upstream }) => upstream },
});

export const customGradient = defineMultiOp({
  name: "custom_gradient",
  namespace: "raw",
  doc: "Passes some results through, with a gradient of the caller's. `args` are the results, then the sources.",
  inputs: ["...args"],
  standalone: ["args"],
  attrs: {
    results: attr.size("How many of `args` are results."),
    backward: attr.graph("Takes a gradient for each result, and gives one for each source."),
  },
  outputs: "list",
  checksValues: true,
  overridden: ({ results, backward }) => ({ results, sources: backward.outputs.length }),
  infer({ args, results, backward, defaultFloat }) {
    const sources = args.slice(results, results + backward.outputs.length);
    const gradients = resultSpecs(backward, args.toSpliced(results, sources.length), defaultFloat);
    const floats = sources.map((source, at) =>
      isDifferentiable(gradients[at].dtype) ? { ...source, dtype: gradients[at].dtype } : source,
    );
    agreed("gradient", floats, gradients);
    return args.slice(0, results);
  },
  lower: ({ args, results }) => args.slice(0, results),
  gradient: {
    args({ args, results, backward, upstreams, outputs }) {
      const seeds = upstreams.map((upstream, at) => upstream ?? zerosLike(shapeOnly(outputs[at])));
      const gradients = replay(backward, [
        ...seeds,
        ...args.slice(results + backward.outputs.length),
      ]);
      return args.map((_, at) => gradients[at - results] ?? null);
    },
  },
});
