/** Graphs as JSON values. Reading checks every op again, as if a client had traced it. */

import { isFloat } from "../../core/dtype.ts";
import { namedShape, type TensorSpec } from "../../core/spec.ts";
import { invalid, quote } from "../../core/status.ts";
import { TimeSlice } from "../../core/time-slice.ts";
import { type Attrs, Graph, type GraphNode } from "../../ir/graph.ts";
import { readAttrs, requireText, writeAttrs } from "../../ops/attr-text.ts";
import * as attr from "../../ops/attrs.ts";
import { placed } from "../../ops/placement.ts";
import { findOp } from "../../ops/registry.ts";
import { prepare, requireAddressable } from "../../ops/signature.ts";

/** An op, its input edges, its attrs, its default float, and perhaps the user's line and its device. */
type StoredNode = readonly [
  string,
  readonly number[],
  Record<string, unknown>,
  string,
  string?,
  string?,
];

interface StoredSpec {
  readonly dtype: unknown;
  readonly shape: unknown;
}

export interface StoredGraph {
  readonly parameters: readonly StoredSpec[];
  readonly nodes: readonly StoredNode[];
  readonly outputs: readonly number[];
}

const plainSpec = (spec: TensorSpec): StoredSpec => ({
  dtype: spec.dtype,
  shape: namedShape(spec),
});

/** A graph comes after those that it runs. By default, device scopes are left out. */
export function writeGraphs(
  last: Graph,
  { withOrigins = false, withDevices = false } = {},
): StoredGraph[] {
  const stored: StoredGraph[] = [];
  const numbers = new Map<Graph, number>();
  const numberOf = (graph: Graph): number => {
    if (numbers.has(graph)) return numbers.get(graph) as number;
    const nodes = graph.nodes.map(
      ({ signature: { op, attrs, defaultFloat, device }, inputs, origin }): StoredNode => {
        const node = [op, inputs, writeAttrs(attrs, numberOf), defaultFloat] as const;
        if (withDevices && device) return [...node, origin, device];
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

export function readSpec({ dtype, shape }: StoredSpec): TensorSpec {
  const spec = { dtype: attr.dtype().parse(dtype), ...attr.parseNamedShape(shape) };
  requireAddressable(spec);
  return spec;
}

function earlier<T>(items: readonly T[], at: unknown, noun: string): T {
  if (Number.isInteger(at) && (at as number) in items) return items[at as number];
  throw invalid(`it uses ${noun} before it is made`);
}

function listed<T extends readonly unknown[]>(value: T): T {
  if (Array.isArray(value)) return value;
  throw invalid(`it has ${quote(value)} in the place of a list`);
}

interface ReadingOptions {
  migrate?(op: string, attrs: Attrs): readonly [string, Attrs];
  /** Gives a device's full name. Without it, device scopes are left out. */
  device?(name: string): Promise<string>;
}

/** Gives the last. `check` sees each graph before any op can run it. */
export async function readGraphs(
  stored: readonly StoredGraph[],
  check: (graph: Graph) => void,
  { migrate = (op, attrs) => [op, attrs], device: findDevice }: ReadingOptions = {},
): Promise<Graph> {
  const graphs: Graph[] = [];
  const timeSlice = new TimeSlice();
  for (const each of listed(stored)) {
    const parameters = listed(each.parameters).map(readSpec);
    const edges = [...parameters];
    const nodes: GraphNode[] = [];
    for (const [name, inputs, written, float, line, scope] of listed(each.nodes)) {
      const given = readAttrs(written, (at) => earlier(graphs, at, "a function"));
      const [op, attrs] = migrate(name, given);
      const specs = listed(inputs).map((edge) => earlier(edges, edge, "an edge"));
      const defaultFloat = attr.dtype().parse(float);
      if (!isFloat(defaultFloat)) throw invalid(`${defaultFloat} is not a float`);
      const device = scope && findDevice ? await findDevice(scope) : undefined;
      const signature = placed(prepare(findOp(op), attrs, specs, defaultFloat), device);
      for (const output of signature.outputs) edges.push(output);
      const origin = line === undefined ? undefined : requireText(line).slice(0, 1024);
      if (nodes.push({ signature, inputs, origin }) % 256 === 0) await timeSlice.yieldIfDue();
    }
    for (const edge of listed(each.outputs)) earlier(edges, edge, "an edge");
    graphs.push(new Graph(parameters, nodes, each.outputs));
    check(graphs[graphs.length - 1]);
  }
  return earlier(graphs, graphs.length - 1, "a function");
}
