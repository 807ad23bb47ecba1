/** Ops that run traced functions: calls, branches, loops and custom gradients. */

import { releaseAll } from "../../core/counted.ts";
import { booleans, type DType, isDifferentiable, requireDType } from "../../core/dtype.ts";
import { allAxes, commonShape, isKnown, mergeShapes, requireRank } from "../../core/shape.ts";
import { sameSpec, type TensorSpec } from "../../core/spec.ts";
import { invalid, quote, StatusError } from "../../core/status.ts";
import { type Graph, graphOfOp, graphsOf, remembered } from "../../ir/graph.ts";
import { apply } from "../apply.ts";
import { agreed, checkArguments } from "../arguments.ts";
import * as attr from "../attrs.ts";
import { currentScope, runIn, type Tensor, temporary } from "../context.ts";
import { defineMultiOp, defineOp } from "../define.ts";
import { onDevice } from "../placement.ts";
import { findOp, type GradientRule } from "../registry.ts";
import { specialize } from "../specialization.ts";
import { steered, throughGraph, varying } from "../variation.ts";
import { zerosLike } from "./arrays/creation.ts";
import { shapeOnly } from "./arrays/structure.ts";

/** Runs the graph's ops in the current scope. Each is checked again, as sizes may now be known. */
export function replay(graph: Graph, args: readonly Tensor[]): Tensor[] {
  checkArguments(graph.parameters, args);
  const { context, origin: caller } = currentScope();
  return graph.evaluate(args, ({ signature, origin }, inputs) =>
    temporary(
      runIn(onDevice(context, signature.device), origin ?? caller, () =>
        apply(findOp(signature.op), inputs, signature.attrs),
      ),
    ),
  );
}

export function resultSpecs(
  graph: Graph,
  args: readonly TensorSpec[],
  defaultFloat: DType,
): TensorSpec[] {
  const sizes = checkArguments(graph.parameters, args);
  try {
    const { specs } = specialize(graph, args, defaultFloat);
    return graph.outputs.map((edge) => specs[edge]);
  } catch (error) {
    if (!(error instanceof StatusError) || sizes.size === 0) throw error;
    const values = [...sizes].map(([name, size]) => `${quote(name)} is ${size}`);
    throw error.within(`where ${values.join(" and ")}`);
  }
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
  interpret: (interpreter, { args, function: graph }) => interpreter.call(graph, args),
  variation: ({ attrs }, inputs) => throughGraph(attrs.function as Graph, inputs),
});

const singleOpGraph = remembered(graphOfOp);

/** For an op whose path or sizes are not known yet. `vjp` is defined beside the tape that it uses. */
export const byRunningAgain: GradientRule = ({ signature, inputs, upstreams, wanted }) => {
  const sources = allAxes(inputs.length).filter((index) => wanted[index]);
  const targets = allAxes(upstreams.length).filter((index) => upstreams[index]);
  const seeds = upstreams.filter((upstream) => upstream !== null);
  const attrs = { function: singleOpGraph(signature), sources, targets };
  const gradients = apply(findOp("vjp"), [...inputs, ...seeds], attrs);
  return inputs.map((_, index) => gradients[sources.indexOf(index)] ?? null);
};

export const cond = defineMultiOp({
  name: "cond",
  namespace: "raw",
  doc: "Calls one of two functions, whose results must have the same dtypes, and the same sizes where those are known.",
  inputs: ["predicate", "...args"],
  standalone: ["predicate", "args"],
  attrs: {
    if_true: attr.graph("Runs if the predicate holds."),
    if_false: attr.graph("Runs if not."),
  },
  outputs: "list",
  checksValues: true,
  firstArgument: 1,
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
    const noun = "the false branch's result";
    const declared = agreed(noun, if_true.outputSpecs(), if_false.outputSpecs());
    agreed("the true branch's result", declared, taken);
    agreed(noun, declared, otherwise);
    if (!args.every(({ shape }) => isKnown(shape)))
      return declared.map((spec, at) => ({
        dtype: spec.dtype,
        shape: mergeShapes(spec.shape, commonShape(taken[at].shape, otherwise[at].shape)),
      }));
    // A size that the trace left open may differ between the branches, and so depends on values.
    return taken.map(({ dtype, shape }, at) => ({
      dtype,
      shape: commonShape(shape, otherwise[at].shape),
    }));
  },
  async interpret(interpreter, { predicate, args, if_true, if_false }) {
    const [holds] = await interpreter.read(predicate);
    return interpreter.call(holds ? if_true : if_false, args);
  },
  variation(signature, [predicate, ...args]) {
    const [taken, otherwise] = graphsOf(signature).map((graph) => throughGraph(graph, args));
    return taken.map((result, at) => steered(result | otherwise[at], predicate.variation));
  },
  gradient: byRunningAgain,
});

export const whileLoop = defineMultiOp({
  name: "while_loop",
  namespace: "raw",
  doc: "While `condition(args)` holds, replaces the leading `args` with `body(args)`. Only sizes that the body leaves unknown may change.",
  inputs: ["...args"],
  standalone: ["args"],
  attrs: {
    condition: attr.graph("Gives a bool scalar."),
    body: attr.graph("Gives the next values."),
  },
  outputs: "list",
  checksValues: true,
  infer({ args, condition, body, defaultFloat }) {
    const count = body.outputs.length;
    // Each pass forgets the sizes that a turn has changed, until a turn changes no more.
    for (let carried = args.slice(0, count); ; ) {
      const current = [...carried, ...args.slice(count)];
      const [predicate, ...updates] = resultSpecs(condition, current, defaultFloat);
      requirePredicate("the condition's result", predicate);
      const updated = carried.slice(Math.max(0, count - updates.length));
      agreed("update of the condition", updated, updates);
      const next = resultSpecs(body, current, defaultFloat);
      const common = agreed("loop value", body.parameters.slice(0, count), next).map(
        ({ dtype, shape }, at) => ({ dtype, shape: commonShape(shape, carried[at].shape) }),
      );
      if (common.every((spec, at) => sameSpec(spec, carried[at]))) return common;
      carried = common;
    }
  },
  async interpret(interpreter, { args, condition, body }) {
    const state = args.slice(0, body.outputs.length).map((arg) => arg.retain());
    const fixed = args.slice(state.length);
    const replaceLast = (values: Tensor[]) =>
      releaseAll(state.splice(state.length - values.length, values.length, ...values));
    try {
      for (;;) {
        const [predicate, ...updates] = await interpreter.call(condition, [...state, ...fixed]);
        replaceLast(updates);
        const [holds] = await interpreter.read(predicate).finally(() => predicate.release());
        if (!holds) return state.map((value) => value.retain());
        replaceLast(await interpreter.call(body, [...state, ...fixed]));
      }
    } finally {
      releaseAll(state);
    }
  },
  variation(signature, args) {
    const [condition, body] = graphsOf(signature);
    const count = body.outputs.length;
    for (let carried = args.slice(0, count).map((arg) => arg.variation); ; ) {
      const current = [...varying(carried), ...args.slice(count)];
      const [predicate, ...updates] = throughGraph(condition, current);
      const next = throughGraph(body, current).map((result, at) =>
        steered(carried[at] | result | (updates[at - count + updates.length] ?? 0), predicate),
      );
      if (next.every((each, at) => each === carried[at])) return next;
      carried = next;
    }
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
  variation: ({ outputs }, inputs) => outputs.map((_, at) => inputs[at].variation),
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
