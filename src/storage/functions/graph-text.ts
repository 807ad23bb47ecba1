/** Graphs as JSON values. Reading checks every op again, as if a client had traced it. */

import { isFloat } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import type { TensorSpec } from "../../core/spec.ts";
import { invalid, quote } from "../../core/status.ts";
import { Graph, type GraphNode } from "../../ir/graph.ts";
import * as attr from "../../ops/attrs.ts";
import { findOp } from "../../ops/registry.ts";
import { prepare, requireAddressable } from "../../ops/signature.ts";
import { TimeSlice } from "../../runtime/time-slice.ts";

/** An op, its input edges, its attrs, its default float, and perhaps the user's line. */
type StoredNode = readonly [string, readonly number[], Record<string, unknown>, string, string?];

export interface StoredGraph {
  readonly parameters: readonly TensorSpec[];
  readonly nodes: readonly StoredNode[];
  readonly outputs: readonly number[];
}

/** Attrs are never plain objects, so objects are free to stand for what JSON lacks. */
interface Tagged {
  readonly float?: string;
  readonly int?: string;
  readonly tensor?: TensorSpec & { readonly base64: string };
  readonly graph?: number;
}

const plainSpec = ({ dtype, shape }: TensorSpec): TensorSpec => ({ dtype, shape });

/** A graph comes after those that it runs. Device scopes are left out. */
export function writeGraphs(last: Graph, { withOrigins = false } = {}): StoredGraph[] {
  const stored: StoredGraph[] = [];
  const numbers = new Map<Graph, number>();
  const write = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(write);
    if (value instanceof Graph) return { graph: numberOf(value) };
    if (value instanceof HostTensor)
      return {
        tensor: { ...plainSpec(value), base64: Buffer.from(value.bytes).toString("base64") },
      };
    if (typeof value === "bigint") return { int: `${value}` };
    if (Object.is(value, -0)) return { float: "-0" };
    return typeof value === "number" && !Number.isFinite(value) ? { float: `${value}` } : value;
  };
  const numberOf = (graph: Graph): number => {
    if (numbers.has(graph)) return numbers.get(graph) as number;
    const nodes = graph.nodes.map(
      ({ signature: { op, attrs, defaultFloat }, inputs, origin }): StoredNode => {
        const entries = Object.entries(attrs).map(([name, value]) => [name, write(value)]);
        const node = [op, inputs, Object.fromEntries(entries), defaultFloat] as const;
        return withOrigins && origin ? [...node, origin] : node;
      },
    );
    numbers.set(graph, stored.length);
    return (
      stored.push({ parameters: graph.parameters.map(plainSpec), nodes, outputs: graph.outputs }) -
      1
    );
  };
  numberOf(last);
  return stored;
}

export function readSpec({ dtype, shape }: TensorSpec): TensorSpec {
  return requireAddressable({
    dtype: attr.dtype().parse(dtype),
    shape: attr.partialShape().parse(shape),
  });
}

function earlier<T>(items: readonly T[], at: unknown, noun: string): T {
  if (Number.isInteger(at) && (at as number) in items) return items[at as number];
  throw invalid(`it uses ${noun} before it is made`);
}

/** `Buffer.from` would take an object's `length` on trust. */
function text(value: unknown): string {
  if (typeof value === "string") return value;
  throw invalid(`it has ${quote(value)} in the place of a string`);
}

function listed<T extends readonly unknown[]>(value: T): T {
  if (Array.isArray(value)) return value;
  throw invalid(`it has ${quote(value)} in the place of a list`);
}

function readAttr(value: unknown, graphs: readonly Graph[]): unknown {
  if (Array.isArray(value)) return value.map((item) => readAttr(item, graphs));
  if (typeof value !== "object" || value === null) return value;
  const { float, int, tensor, graph } = value as Tagged;
  if (tensor)
    return new HostTensor(
      attr.dtype().parse(tensor.dtype),
      attr.shape().parse(tensor.shape),
      Buffer.from(text(tensor.base64), "base64"),
    );
  if (int !== undefined) return BigInt(text(int).slice(0, 400));
  return float !== undefined ? Number(text(float)) : earlier(graphs, graph, "a function");
}

/** Gives the last. `check` sees each graph before any op can run it. */
export async function readGraphs(
  stored: readonly StoredGraph[],
  check: (graph: Graph) => void,
): Promise<Graph> {
  const graphs: Graph[] = [];
  const timeSlice = new TimeSlice();
  for (const each of listed(stored)) {
    const parameters = listed(each.parameters).map(readSpec);
    const edges = [...parameters];
    const nodes: GraphNode[] = [];
    for (const [op, inputs, written, float, line] of listed(each.nodes)) {
      const attrs = Object.entries(written).map(([name, value]) => [name, readAttr(value, graphs)]);
      const specs = listed(inputs).map((edge) => earlier(edges, edge, "an edge"));
      const defaultFloat = attr.dtype().parse(float);
      if (!isFloat(defaultFloat)) throw invalid(`${defaultFloat} is not a float`);
      const signature = prepare(findOp(op), Object.fromEntries(attrs), specs, defaultFloat);
      for (const output of signature.outputs) edges.push(output);
      const origin = line === undefined ? undefined : text(line).slice(0, 1024);
      if (nodes.push({ signature, inputs, origin }) % 256 === 0) await timeSlice.yieldIfDue();
    }
    for (const edge of listed(each.outputs)) earlier(edges, edge, "an edge");
    graphs.push(new Graph(parameters, nodes, each.outputs));
    check(graphs[graphs.length - 1]);
  }
  return earlier(graphs, graphs.length - 1, "a function");
}
