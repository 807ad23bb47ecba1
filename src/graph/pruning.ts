/** A function without the ops and captures that no result needs. Their checks go with them. */

import { type Edge, Graph } from "../ir/graph.ts";
import { Environment, TracedFunction } from "../ops/function.ts";

export function pruned({ graph, arity, environment }: TracedFunction): TracedFunction {
  const { parameters, nodes, outputs } = graph;
  const { variables, assigned } = environment;
  const fixed = arity + variables.length;
  let edge = parameters.length;
  const made = nodes.map(({ signature }) => signature.outputs.map(() => edge++));
  const [needed, kept] = [new Set(outputs), [] as number[]];
  for (let at = nodes.length - 1; at >= 0; at--) {
    if (!made[at].some((output) => needed.has(output))) continue;
    kept.push(at);
    for (const input of nodes[at].inputs) needed.add(input);
  }
  kept.reverse();
  const given = [...parameters.keys()].filter((at) => at < fixed || needed.has(at));
  const numbers = new Map(
    [...given, ...kept.flatMap((at) => made[at])].map((old, at) => [old, at]),
  );
  const moved = (old: Edge) => numbers.get(old) as Edge;
  return new TracedFunction(
    new Graph(
      given.map((at) => parameters[at]),
      kept.map((at) => ({ ...nodes[at], inputs: nodes[at].inputs.map(moved) })),
      outputs.map(moved),
    ),
    new Environment(
      variables.map((variable) => variable.retain()),
      assigned,
      given.slice(fixed).map((at) => environment.captures[at - fixed].retain()),
    ),
  );
}
