/**
 * What the ops that transform a function share. Such an op is checked into a `call` of the
 * transformed graph, so it stays in a trace only while it lacks a size.
 */

import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { DType } from "../core/dtype.ts";
import { isKnown, type Shape } from "../core/shape.ts";
import { formatSpec, type TensorSpec } from "../core/spec.ts";
import { invalid } from "../core/status.ts";
import { TracingContext } from "../graph/tracing-context.ts";
import { type Attrs, type Graph, remembered } from "../ir/graph.ts";
import * as attr from "../ops/attrs.ts";
import { currentScope, runIn, type Tensor } from "../ops/context.ts";
import { findOp, type Interpreter } from "../ops/registry.ts";
import { prepare } from "../ops/signature.ts";
import { byRunningAgain, call } from "../ops/table/control.ts";

/** A transform needs a size that the trace does not know. */
export class Undecided extends Error {}

export function knownShape({ shape }: TensorSpec): Shape {
  if (isKnown(shape)) return shape;
  throw new Undecided();
}

export function knownRank({ shape }: TensorSpec): number {
  if (shape) return shape.length;
  throw new Undecided();
}

type Body = (parameters: Tensor[]) => readonly Tensor[];

/** `body` may use no tensor from outside. */
export function graphOf(
  parameters: readonly TensorSpec[],
  body: Body,
  defaultFloat = currentScope().context.defaultFloat,
): Graph {
  const trace = new TracingContext(defaultFloat);
  const given = parameters.map((spec) => trace.addParameter(spec));
  return trace.finish(runIn(trace, undefined, () => body(given))).graph;
}

export function graphIfDecided(
  parameters: readonly TensorSpec[],
  defaultFloat: DType,
  body: Body,
): Graph | null {
  try {
    return graphOf(parameters, body, defaultFloat);
  } catch (error) {
    if (error instanceof Undecided) return null;
    throw error;
  }
}

const byContent = new LRUCache<string, Graph>({
  maxSize: 200_000,
  sizeCalculation: ({ nodes }) => 1 + nodes.length,
});

const firstAlike = remembered((graph: Graph): Graph => {
  const { parameters, nodes, outputs } = graph;
  const ops = nodes.map(({ signature: s, inputs, origin }) => [s.id, s.device, inputs, origin]);
  const content = JSON.stringify([parameters.map(formatSpec), ops, outputs]);
  const key = createHash("sha256").update(content).digest("base64");
  if (!byContent.has(key)) byContent.set(key, graph);
  return byContent.get(key) ?? graph;
});

/** Eager code traces its function again on each call. Equal graphs become one, to be transformed once. */
export function functionAttr(doc: string): attr.Attr<Graph> {
  const plain = attr.graph(doc);
  return { ...plain, parse: (value) => firstAlike(plain.parse(value)) };
}

/** The graph that the op is a call of, for these inputs. */
export function unfolded(
  name: string,
  args: readonly TensorSpec[],
  attrs: Attrs,
  defaultFloat: DType,
): Graph {
  const signature = prepare(findOp(name), attrs, args, defaultFloat);
  if (signature.op === "call") return signature.attrs.function as Graph;
  throw invalid(`${name} needs sizes that are not known: ${args.map(formatSpec).join(", ")}`);
}

export const runsFunctions = {
  namespace: "raw",
  inputs: ["...args"],
  standalone: ["args"],
  outputs: "list",
  checksValues: true,
} as const;

type Given = { readonly args: readonly Tensor[] };

/** The rules of an op that has waited for its sizes. */
export const waitingForSizes = (name: string) => ({
  compose: ({ args, ...attrs }: Given) =>
    call(args, { function: unfolded(name, args, attrs, currentScope().context.defaultFloat) }),
  interpret: (interpreter: Interpreter, { args, ...attrs }: Given) =>
    interpreter.call(unfolded(name, args, attrs, interpreter.context.defaultFloat), args),
  gradient: byRunningAgain,
});
