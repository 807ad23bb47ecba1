/**
 * Follows how a tensor may vary between the components of a parallel device, and which tensors are
 * random states. Both come from the ops that made a tensor, never from its spec or its values.
 */

import { Graph, type Signature } from "../ir/graph.ts";
import { findOp, type Variation, type Varying } from "./registry.ts";

export const variation = {
  /** A random state, which some components may have advanced further than others. */
  state: 1,
  /** It follows from random numbers, of which each component draws its own. */
  drawn: 2,
  /** It follows from values that the program gave to each component. */
  own: 4,
  /** It follows from shards of different sizes. */
  uneven: 8,
  /** It follows from a variable that a function assigned draws to, and has yet to make replicas. */
  unsettled: 16,
  /** It carries unsettled values into a collective, or mixes them with a component's own. */
  stale: 32,
} as const;

const { state, drawn, own, unsettled, stale } = variation;

/** The ops that a variable's reads and assignments are made of. Each gives its first input. */
const copyingOps = new Set(["identity", "ensure_shape", "read_assigned", "conform"]);

const union = (inputs: readonly Varying[]): Variation =>
  inputs.reduce((all, input) => all | input.variation, 0);

const varying = (flags: readonly Variation[]): Varying[] =>
  flags.map((each) => ({ variation: each }));

const graphsOf = ({ attrs }: Signature): Graph[] =>
  Object.values(attrs).filter((value) => value instanceof Graph);

function remembered<T>(find: (graph: Graph) => T): (graph: Graph) => T {
  const known = new WeakMap<Graph, T>();
  return (graph) => {
    if (!known.has(graph)) known.set(graph, find(graph));
    return known.get(graph) as T;
  };
}

/** Whether the op draws random numbers, itself or in its functions. */
export const draws = (signature: Signature): boolean =>
  findOp(signature.op).draws ?? graphsOf(signature).some(graphDraws);

const graphDraws = remembered((graph) => graph.nodes.some(({ signature }) => draws(signature)));

/** Whether the op draws from its input `at`, itself or in its functions. */
export function takesState(signature: Signature, at: number): boolean {
  if (findOp(signature.op).draws) return at === 0;
  const parameter = signature.op === "cond" ? at - 1 : at;
  return graphsOf(signature).some((graph) => stateParameters(graph).has(parameter));
}

/** The parameters that the graph draws from. */
export const stateParameters = remembered((graph): ReadonlySet<number> => {
  const found = new Set<number>();
  if (!graphDraws(graph)) return found;
  const parameters = graph.parameters.map((_, at) => [at]);
  graph.evaluate(parameters, ({ signature }, inputs) => {
    for (const [at, sources] of inputs.entries())
      if (takesState(signature, at)) for (const source of sources) found.add(source);
    const copied = copyingOps.has(signature.op) ? [...new Set(inputs.flat())] : [];
    return signature.outputs.map(() => copied);
  });
  return found;
});

const mostRemembered = 64;
const resultsFor = remembered(() => new Map<string, Variation[]>());

function throughGraph(graph: Graph, args: readonly Varying[]): Variation[] {
  const [known, key] = [resultsFor(graph), args.map((arg) => arg.variation).join()];
  const results =
    known.get(key) ??
    graph
      .evaluate(varying(args.map((arg) => arg.variation)), ({ signature }, inputs) =>
        varying(variationsOf(signature, inputs)),
      )
      .map((result) => result.variation);
  if (known.size >= mostRemembered) known.clear();
  known.set(key, results);
  return results;
}

/** The path taken changes how far a state has gone, and no more. */
const steered = (result: Variation, predicate: Variation): Variation =>
  result & state ? result : result | predicate;

function throughLoop(condition: Graph, body: Graph, args: readonly Varying[]): Variation[] {
  const count = body.outputs.length;
  let carried = args.slice(0, count).map((arg) => arg.variation);
  for (;;) {
    const current = [...varying(carried), ...args.slice(count)];
    const [predicate, ...updates] = throughGraph(condition, current);
    const next = throughGraph(body, current).map((result, at) =>
      steered(carried[at] | result | (updates[at - count + updates.length] ?? 0), predicate),
    );
    if (next.every((each, at) => each === carried[at])) return next;
    carried = next;
  }
}

/** For each output. An op that would give a wrong result for such inputs refuses them. */
export function variationsOf(signature: Signature, inputs: readonly Varying[]): Variation[] {
  const outputs = throughOp(signature, inputs);
  if (signature.op === "read_assigned" && outputs[0] === drawn) return [drawn | unsettled];
  const all = union(inputs);
  if (!(all & (unsettled | stale)) || graphsOf(signature).length > 0) return outputs;
  const settles = signature.op === "broadcast" && signature.attrs.root === 0;
  const spreads = findOp(signature.op).variation && !settles;
  return outputs.map((each) => (spreads || all & stale || each & own ? each | stale : each));
}

function throughOp(signature: Signature, inputs: readonly Varying[]): Variation[] {
  const { op, attrs, outputs } = signature;
  const record = findOp(op);
  const graph = (name: string) => attrs[name] as Graph;
  if (record.variation) return record.variation(signature, inputs);
  if (copyingOps.has(op)) return [inputs[0].variation];
  if (record.inlined) return throughGraph(graph("function"), inputs);
  if (op === "while_loop") return throughLoop(graph("condition"), graph("body"), inputs);
  if (op === "cond") {
    const [predicate, ...args] = inputs;
    const [taken, otherwise] = ["if_true", "if_false"].map((at) => throughGraph(graph(at), args));
    return taken.map((result, at) => steered(result | otherwise[at], predicate.variation));
  }
  if (op === "custom_gradient") return outputs.map((_, at) => inputs[at].variation);
  let all = union(inputs) & ~state;
  if (record.draws) return [all | drawn, state | (inputs[0].variation & own)];
  for (const inner of graphsOf(signature))
    all |= union(varying(throughGraph(inner, inputs.slice(0, inner.parameters.length)))) & ~state;
  return outputs.map(() => all);
}
