/** Computes once what a function would compute from constants on every call. */

import type { HostTensor } from "../../core/host-tensor.ts";
import { constant } from "../../ops/table/arrays/creation.ts";
import { broadcastTo } from "../../ops/table/arrays/structure.ts";
import type { Edge, EditableGraph } from "../editable-graph.ts";
import {
  constantNodes,
  type Evaluator,
  evaluateEdges,
  isBroadcast,
  staticValue,
} from "../properties.ts";

function asConstant({ shape }: Edge, value: HostTensor) {
  const made = constant({ value });
  return value.shape.length === shape.length ? made : broadcastTo(made, { shape });
}

export async function foldConstants(graph: EditableGraph, evaluate: Evaluator): Promise<void> {
  // Eager ops may well run only once.
  const known = constantNodes(
    graph,
    (node) =>
      node.provenance.inFunction &&
      !graph.isPreserved(node) &&
      (!isBroadcast(node) || staticValue(node.outputs[0]) !== undefined),
  );
  const read = graph.nodes.flatMap((node) => (known.has(node) ? [] : node.inputs));
  const last = new Set(read.flatMap(({ node }) => (node && known.has(node) ? node.outputs : [])));
  const values = await evaluateEdges(graph, [...last], evaluate);
  if (values.size === 0) return;
  graph.rewrite(({ outputs }) =>
    outputs.length > 0 && outputs.every((edge) => values.has(edge))
      ? outputs.map((edge) => asConstant(edge, values.get(edge) as HostTensor))
      : undefined,
  );
}
