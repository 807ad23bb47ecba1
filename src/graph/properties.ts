/** What is known of each edge before a graph runs. */

import type { DType } from "../core/dtype.ts";
import { HostTensor } from "../core/host-tensor.ts";
import { elementCount, type Shape } from "../core/shape.ts";
import { byteSize } from "../core/spec.ts";
import { StatusError } from "../core/status.ts";
import type { Graph } from "../ir/graph.ts";
import { findOp } from "../ops/registry.ts";
import type { Edge, EditableGraph, Node } from "./editable-graph.ts";

/** Runs a graph that has no parameters. */
export type Evaluator = (graph: Graph) => Promise<HostTensor[]>;

export interface EdgeProperties {
  readonly dtype: DType;
  readonly shape: Shape;
  /** If known. Of rank 0 when every element is the same. */
  readonly value: HostTensor | undefined;
}

/** Known values stay in memory for as long as their plan is cached. */
const mostBytesOfOne = 1 << 20;
const mostBytesInAll = 8 << 20;

export const isBroadcast = ({ op }: Node): boolean => findOp(op).broadcasts ?? false;

/** The value of an edge that no kernel has to compute. */
export function staticValue({ node, dtype }: Edge): HostTensor | undefined {
  if (!node) return undefined;
  const value = findOp(node.op).staticValue?.(node.attrs);
  if (typeof value === "number") return HostTensor.of(dtype, [], [value]);
  if (value) return value;
  const [source] = node.inputs;
  const repeats = isBroadcast(node) && source.dtype === dtype && source.shape.length === 0;
  return repeats ? staticValue(source) : undefined;
}

/** The nodes, among those that pass `test`, that depend on no feed and are small enough to evaluate. */
export function constantNodes(graph: EditableGraph, test: (node: Node) => boolean): Set<Node> {
  const found = new Set<Node>();
  const isKnown = ({ node }: Edge) => node !== null && found.has(node);
  for (const node of graph.nodes) {
    const isSmall = node.outputs.every((edge) => byteSize(edge) <= mostBytesOfOne);
    if (node.inputs.every(isKnown) && isSmall && !node.stateful && test(node)) found.add(node);
  }
  return found;
}

/** A broadcast costs nothing to run, and more to store. */
function uniformAsScalar(value: HostTensor): HostTensor {
  const { dtype, bytes } = value;
  const size = bytes.length / elementCount(value.shape);
  const isUniform = Buffer.compare(bytes.subarray(size), bytes.subarray(0, -size)) === 0;
  return bytes.length > 0 && isUniform ? new HostTensor(dtype, [], bytes.slice(0, size)) : value;
}

/** The values of as many of `edges` as the limit on memory allows. */
export async function evaluateEdges(
  graph: EditableGraph,
  edges: readonly Edge[],
  evaluate: Evaluator,
): Promise<Map<Edge, HostTensor>> {
  let bytes = 0;
  const wanted = edges.filter((edge) => {
    if (staticValue(edge)) return false;
    bytes += byteSize(edge);
    return bytes <= mostBytesInAll;
  });
  const values = wanted.length > 0 ? await evaluate(graph.closedGraph(wanted)) : [];
  return new Map(wanted.map((edge, at) => [edge, uniformAsScalar(values[at])]));
}

export class GraphProperties {
  private readonly version: number;

  private constructor(
    private readonly graph: EditableGraph,
    private readonly evaluated: ReadonlyMap<Edge, HostTensor>,
  ) {
    this.version = graph.version;
  }

  /** With an evaluator, it also runs what depends on no feed. */
  static async infer(graph: EditableGraph, evaluate?: Evaluator): Promise<GraphProperties> {
    if (!evaluate) return new GraphProperties(graph, new Map());
    const edges = [...constantNodes(graph, () => true)].flatMap(({ outputs }) => outputs);
    return new GraphProperties(graph, await evaluateEdges(graph, edges, evaluate));
  }

  of(edge: Edge): EdgeProperties {
    if (this.version !== this.graph.version) {
      const message = "the graph has been rewritten since its properties were inferred";
      throw new StatusError("FAILED_PRECONDITION", message);
    }
    const { dtype, shape } = edge;
    return { dtype, shape, value: this.evaluated.get(edge) ?? staticValue(edge) };
  }
}
