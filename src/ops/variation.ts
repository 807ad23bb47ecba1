/**
 * Follows how a tensor may vary between the components of a parallel device, and which tensors are
 * random states. Both come from the ops that made a tensor, never from its spec or its values.
 */

import { type Graph, graphsOf, remembered, type Signature } from "../ir/graph.ts";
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

const union = (inputs: readonly Varying[]): Variation =>
  inputs.reduce((all, input) => all | input.variation, 0);

export const varying = (flags: readonly Variation[]): Varying[] =>
  flags.map((each) => ({ variation: each }));

/** Whether its first input is a random state, and its outputs are values and the next state. */
export function isDraw({ op, attrs }: Signature): boolean {
  const record = findOp(op);
  return (record.wraps?.(attrs) ?? record).draws ?? false;
}

/** Whether the op draws random numbers, itself or in its functions. */
export const draws = (signature: Signature): boolean =>
  isDraw(signature) || graphsOf(signature).some(graphDraws);

const graphDraws = remembered((graph: Graph) =>
  graph.nodes.some(({ signature }) => draws(signature)),
);

/** Whether the op draws from its input `at`, itself or in its functions. */
export function takesState(signature: Signature, at: number): boolean {
  if (isDraw(signature)) return at === 0;
  const parameter = at - (findOp(signature.op).firstArgument ?? 0);
  return graphsOf(signature).some((graph) => stateParameters(graph).has(parameter));
}

/** The parameters that the graph draws from. */
export const stateParameters = remembered((graph: Graph): ReadonlySet<number> => {
  const found = new Set<number>();
  if (!graphDraws(graph)) return found;
  const parameters = graph.parameters.map((_, at) => [at]);
  graph.evaluate(parameters, ({ signature }, inputs) => {
    for (const [at, sources] of inputs.entries())
      if (takesState(signature, at)) for (const source of sources) found.add(source);
    const copied = findOp(signature.op).passesThrough ? [...new Set(inputs.flat())] : [];
    return signature.outputs.map(() => copied);
  });
  return found;
});

const mostRemembered = 64;
const resultsFor = remembered((_: Graph) => new Map<string, Variation[]>());

export function throughGraph(graph: Graph, args: readonly Varying[]): Variation[] {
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
export const steered = (result: Variation, predicate: Variation): Variation =>
  result & state ? result : result | predicate;

/** For each output. An op that would give a wrong result for such inputs refuses them. */
export function variationsOf(signature: Signature, inputs: readonly Varying[]): Variation[] {
  const outputs = throughOp(signature, inputs);
  const all = union(inputs);
  if (!(all & (unsettled | stale)) || graphsOf(signature).length > 0) return outputs;
  const { hasEffects, settlesReplicas } = findOp(signature.op);
  const spreads = hasEffects && !settlesReplicas?.(signature.attrs);
  return outputs.map((each) => (spreads || all & stale || each & own ? each | stale : each));
}

function throughOp(signature: Signature, inputs: readonly Varying[]): Variation[] {
  const record = findOp(signature.op);
  if (record.variation) return record.variation(signature, inputs);
  if (record.passesThrough) return [inputs[0].variation];
  let all = union(inputs) & ~state;
  if (isDraw(signature)) return [all | drawn, state | (inputs[0].variation & own)];
  for (const inner of graphsOf(signature))
    all |= union(varying(throughGraph(inner, inputs.slice(0, inner.parameters.length)))) & ~state;
  return signature.outputs.map(() => all);
}
