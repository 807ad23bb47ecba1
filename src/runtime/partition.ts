/** Cuts a long function into calls of shorter ones, since planning holds up every other session. */

import type { TensorSpec } from "../core/spec.ts";
import { type Edge, Graph, type GraphNode } from "../ir/graph.ts";
import { inlinedSize, mostPlannedOps } from "../ops/dynamic.ts";

interface Part {
  readonly nodes: GraphNode[];
  /** Its nodes make the edges from `first` up to `end`. */
  readonly first: Edge;
  end: Edge;
  size: number;
}

/** A call that is long itself makes a part of its own. */
function partsOf({ parameters, nodes }: Graph): Part[] {
  const parts: Part[] = [];
  for (const node of nodes) {
    const size = inlinedSize(node.signature);
    let part = parts.at(-1);
    if (!part || part.size + size > mostPlannedOps / 2) {
      const first = part?.end ?? parameters.length;
      part = parts[parts.push({ nodes: [], first, end: first, size: 0 }) - 1];
    }
    part.nodes.push(node);
    part.end += node.signature.outputs.length;
    part.size += size;
  }
  return parts;
}

function cut(graph: Graph): Graph {
  const specs = [...graph.parameters, ...graph.nodes.flatMap(({ signature }) => signature.outputs)];
  const specsOf = (edges: readonly Edge[]): TensorSpec[] => edges.map((edge) => specs[edge]);
  const parts = partsOf(graph);
  const taken = parts.map(({ nodes, first }) => [
    ...new Set(nodes.flatMap(({ inputs }) => inputs.filter((edge) => edge < first))),
  ]);
  const shared = new Set([...graph.outputs, ...taken.flat()]);
  const outer = new Map(graph.parameters.map((_, edge) => [edge, edge]));
  const outside = (edge: Edge) => outer.get(edge) as Edge;

  const calls = parts.map(({ nodes, first, end }, at): GraphNode => {
    const made = Array.from({ length: end - first }, (_, offset) => first + offset);
    const given = nodes.length === 1 ? made : made.filter((edge) => shared.has(edge));
    for (const edge of given) outer.set(edge, outer.size);
    if (nodes.length === 1) return { ...nodes[0], inputs: nodes[0].inputs.map(outside) };
    const inner = new Map([...taken[at], ...made].map((edge, number) => [edge, number]));
    const inside = (edge: Edge) => inner.get(edge) as Edge;
    const body = nodes.map((node) => ({ ...node, inputs: node.inputs.map(inside) }));
    const [inputs, outputs] = [specsOf(taken[at]), specsOf(given)];
    const attrs = { function: new Graph(inputs, body, given.map(inside)) };
    const { defaultFloat } = nodes[0].signature;
    // The interpreter checks each call as it runs it, so this one needs no id.
    const signature = { id: -1, op: "call", attrs, inputs, outputs, defaultFloat };
    return { signature, inputs: taken[at].map(outside) };
  });
  return new Graph(graph.parameters, calls, graph.outputs.map(outside));
}

const partitions = new WeakMap<Graph, Graph>();

export function partitioned(graph: Graph): Graph {
  const known = partitions.get(graph) ?? cut(graph);
  partitions.set(graph, known);
  return known;
}
