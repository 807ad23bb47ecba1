/** A call of which a tape keeps only the inputs. Its gradient runs the function again. */

import type { Graph } from "../ir/graph.ts";
import { defineMultiOp, defineOp } from "../ops/define.ts";
import { findOp, type GradientRule } from "../ops/registry.ts";
import { prepare } from "../ops/signature.ts";
import { byRunningAgain, call, resultSpecs } from "../ops/table/control.ts";
import { throughGraph } from "../ops/variation.ts";
import { functionAttr, runsFunctions } from "./transform.ts";

const barrier = defineOp({
  name: "barrier",
  namespace: "raw",
  doc: "The same values. What follows from them shares no work with earlier ops, and runs after those.",
  inputs: ["x"],
  elementwise: true,
  passesThrough: true,
  infer: ({ x }) => x,
  lower: ({ p, x }) => p.barrier(x),
  gradient: { x: ({ upstream }) => upstream },
});

/** A random state is one of the inputs, so draws are the same again. */
const gradient: GradientRule = ({ signature: { attrs, defaultFloat }, inputs, ...rest }) =>
  byRunningAgain({
    ...rest,
    signature: prepare(findOp("call"), attrs, inputs, defaultFloat),
    inputs: inputs.map((x) => barrier(x)),
  });

defineMultiOp({
  ...runsFunctions,
  name: "checkpoint",
  doc: "Calls a function. A tape keeps only its inputs, and its gradient computes the rest again.",
  attrs: { function: functionAttr("The function to call.") },
  infer: ({ args, function: graph, defaultFloat }) => resultSpecs(graph, args, defaultFloat),
  compose: ({ args, function: graph }) => call(args, { function: graph }),
  interpret: (interpreter, { args, function: graph }) => interpreter.call(graph, args),
  variation: ({ attrs }, inputs) => throughGraph(attrs.function as Graph, inputs),
  gradient,
});
