/** Computes each op on the same inputs once. */

import type { Edge, EditableGraph, Node } from "../editable-graph.ts";

export function shareSubexpressions(graph: EditableGraph): void {
  const numbers = new Map<Edge, number>();
  const numberOf = (edge: Edge) => numbers.get(edge) ?? numbers.set(edge, numbers.size).size - 1;
  const seen = new Map<string, Node>();
  graph.rewrite((node) => {
    const key = `${node.signature.id} ${node.inputs.map(numberOf)}`;
    const twin = seen.get(key);
    if (!twin) seen.set(key, node);
    return twin?.outputs;
  });
}
