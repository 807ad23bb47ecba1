/** Walks, makes and renames nodes. */

import { invalid, quote } from "../../core/status.ts";
import type { AttributeProto, GraphProto, NodeProto, ValueInfoProto } from "../messages.ts";

export const graphsIn = ({ attribute }: NodeProto): GraphProto[] =>
  attribute.flatMap(({ g }) => g ?? []);

/** The nodes, and those of their graphs. */
export function* allNodes(nodes: readonly NodeProto[]): Generator<NodeProto> {
  for (const node of nodes) {
    yield node;
    for (const graph of graphsIn(node)) yield* allNodes(graph.node);
  }
}

export const namesOf = (values: readonly { readonly name: string }[]): string[] =>
  values.map(({ name }) => name);

/** The names that a node reads, also inside its graphs. */
export function namesRead(node: NodeProto): string[] {
  const inner = graphsIn(node).flatMap((graph) => [
    ...graph.node.flatMap(namesRead),
    ...namesOf(graph.output),
  ]);
  return [...node.input, ...inner].filter(Boolean);
}

/** The names that the nodes give, also inside their graphs. */
export const namesDefined = (nodes: readonly NodeProto[]): string[] =>
  [...allNodes(nodes)].flatMap((node) => [
    ...node.output,
    ...graphsIn(node).flatMap(({ input }) => namesOf(input)),
  ]);

const domainOf = (domain: string): string => (domain === "ai.onnx" ? "" : domain);

/** As `Relu` or `com.microsoft.Gelu`. */
export const qualified = (domain: string, name: string): string =>
  domainOf(domain) ? `${domain}.${name}` : name;

export const opOf = ({ domain, op_type }: NodeProto): string => qualified(domain, op_type);

/** No exporter writes this in a name, so names that we make cannot meet the file's. */
export const separator = "\0";

export const ownName = (name: string): string => name.slice(name.lastIndexOf(separator) + 1);

export const labelOf = (node: NodeProto): string =>
  `the ${quote(opOf(node)).slice(1, -1)} node ${quote(node.name || ownName(node.output[0] ?? ""))}`;

/** A name that only this node's parts have. */
export const partOf = (node: NodeProto, part: string | number): string =>
  `${node.output.find(Boolean)}${separator}${part}`;

const noBytes = new Uint8Array();

export const intAttribute = (name: string, value: number): AttributeProto => ({
  ...{ name, type: 2, ref_attr_name: "", f: 0, i: BigInt(value), s: noBytes, t: null, g: null },
  ...{ floats: [], ints: [], strings: [] },
});

export const makeNode = (
  op_type: string,
  input: readonly string[],
  output: readonly string[],
  attribute: readonly AttributeProto[] = [],
): NodeProto => ({
  name: "",
  op_type,
  domain: "",
  overload: "",
  input,
  output,
  attribute,
  opset: 21,
});

export const identities = (from: readonly string[], to: readonly string[]): NodeProto[] =>
  to.flatMap((name, at) => (name && from[at] ? [makeNode("Identity", [from[at]], [name])] : []));

/** A copy of a graph whose own names begin with `prefix`, but for the inputs that are `given` other names. */
export function renamed(
  graph: GraphProto,
  prefix: string,
  given: readonly string[] = [],
  outer: (name: string) => string = (name) => name,
): GraphProto {
  const defined = [
    ...namesOf(graph.input),
    ...namesOf(graph.initializer),
    ...graph.node.flatMap(({ output }) => output),
  ];
  const names = new Map(defined.map((name) => [name, `${prefix}${separator}${name}`]));
  for (const [at, name] of given.entries())
    if (graph.input[at]) names.set(graph.input[at].name, name);
  const rename = (name: string): string => name && (names.get(name) ?? outer(name));
  const relabel = <T extends Pick<ValueInfoProto, "name">>(value: T): T => ({
    ...value,
    name: rename(value.name),
  });
  return {
    ...graph,
    input: graph.input.map(relabel),
    output: graph.output.map(relabel),
    initializer: graph.initializer.map(relabel),
    node: graph.node.map((node) => ({
      ...node,
      input: node.input.map(rename),
      output: node.output.map(rename),
      attribute: node.attribute.map((each) =>
        each.g ? { ...each, g: renamed(each.g, prefix, [], rename) } : each,
      ),
    })),
  };
}

/** In an order in which they can run. Files usually have one already. */
export function sorted(nodes: readonly NodeProto[]): NodeProto[] {
  const makers = new Map<string, NodeProto>();
  for (const node of nodes) {
    for (const name of node.output.filter(Boolean)) {
      if (makers.has(name)) throw invalid(`two nodes give ${quote(ownName(name))}`);
      makers.set(name, node);
    }
  }
  const [done, waiting] = [new Set<NodeProto>(), new Map<NodeProto, string[]>()];
  const stack = nodes.toReversed();
  for (let node = stack.at(-1); node; node = stack.at(-1)) {
    const unmet = waiting.get(node) ?? (done.has(node) ? [] : namesRead(node));
    waiting.set(node, unmet);
    const name = unmet.pop();
    const maker = name === undefined ? undefined : makers.get(name);
    if (name === undefined) {
      done.add(node);
      waiting.delete(node);
      stack.pop();
    } else if (maker && waiting.has(maker)) {
      throw invalid(`the graph has a cycle through ${labelOf(maker)}`);
    } else if (maker && !done.has(maker)) stack.push(maker);
  }
  return [...done];
}
