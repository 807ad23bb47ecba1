/**
 * A function with its ops checked again, since sizes that were unknown may now be known. From one
 * call to the next, only the ops that read a changed size are checked.
 */

import type { DType } from "../core/dtype.ts";
import { formatSpec, sameSpec, type TensorSpec } from "../core/spec.ts";
import { Graph, type GraphNode, remembered, type Signature } from "../ir/graph.ts";
import { findOp } from "./registry.ts";
import { prepare } from "./signature.ts";

export interface Specialization {
  /** It shares the nodes that did not change with the function's previous specialization. */
  readonly graph: Graph;
  /** The spec of each edge. */
  readonly specs: readonly TensorSpec[];
  readonly defaultFloat: DType;
}

const latest = new WeakMap<Graph, Specialization>();

interface Wiring {
  /** For each node. */
  readonly firstOutputs: Int32Array;
  /** For each edge, the nodes that read it. */
  readonly readers: readonly (readonly number[] | undefined)[];
}

const wiringOf = remembered(({ parameters, nodes }: Graph): Wiring => {
  const [firstOutputs, readers] = [new Int32Array(nodes.length), [] as number[][]];
  let edge = parameters.length;
  for (const [at, { signature, inputs }] of nodes.entries()) {
    firstOutputs[at] = edge;
    edge += signature.outputs.length;
    for (const input of inputs) {
      readers[input] ??= [];
      readers[input].push(at);
    }
  }
  return { firstOutputs, readers };
});

/** A tree of the ops that have been checked, by their traced signature and then each input's spec. */
interface Checked extends Map<object, Checked> {
  signature?: Signature;
}

const branch = (tree: Checked, step: object): Checked =>
  tree.get(step) ?? (tree.set(step, new Map()).get(step) as Checked);

/** The function itself serves for the specs that it was traced with. */
function asTraced(graph: Graph, defaultFloat: DType): Specialization | undefined {
  const specs = graph.parameters.map(({ dtype, shape }): TensorSpec => ({ dtype, shape }));
  for (const { signature } of graph.nodes) {
    if (signature.defaultFloat !== defaultFloat) return undefined;
    for (const output of signature.outputs) specs.push(output);
  }
  return { graph, specs, defaultFloat };
}

export function specialize(
  graph: Graph,
  args: readonly TensorSpec[],
  defaultFloat: DType,
): Specialization {
  const known = latest.get(graph);
  const previous = known?.defaultFloat === defaultFloat ? known : asTraced(graph, defaultFloat);
  const changed = [...args.keys()].filter(
    (at) => !previous || !sameSpec(previous.specs[at], args[at]),
  );
  if (previous && changed.length === 0) {
    latest.set(graph, previous);
    return previous;
  }

  const specs = previous?.specs.slice() ?? [];
  const nodes: GraphNode[] = previous?.graph.nodes.slice() ?? [];
  const isStale = new Uint8Array(graph.nodes.length).fill(previous ? 0 : 1);
  const wiring = previous && wiringOf(graph);
  const change = (edge: number, spec: TensorSpec): void => {
    specs[edge] = spec;
    for (const reader of wiring?.readers[edge] ?? []) isStale[reader] = 1;
  };
  // Equal specs become one object, so that a model's layers, which repeat, are checked only once.
  const distinct = new Map<string, TensorSpec>();
  for (const at of changed) {
    const [{ dtype, shape }, name] = [args[at], formatSpec(args[at])];
    if (!distinct.has(name)) distinct.set(name, { dtype, shape });
    change(at, distinct.get(name) as TensorSpec);
  }
  const root: Checked = new Map();
  for (let at = isStale.indexOf(1); at >= 0; at = isStale.indexOf(1, at + 1)) {
    const { signature, inputs, origin } = graph.nodes[at];
    const given = inputs.map((edge) => specs[edge]);
    const leaf = given.reduce(branch, branch(root, signature));
    leaf.signature ??= prepare(findOp(signature.op), signature.attrs, given, defaultFloat);
    nodes[at] = { signature: leaf.signature, inputs, origin };
    let edge = wiring ? wiring.firstOutputs[at] : specs.length;
    for (const output of leaf.signature.outputs) {
      if (!previous || !sameSpec(specs[edge], output)) change(edge, output);
      edge++;
    }
  }
  const parameters = specs.slice(0, args.length);
  const made = { graph: new Graph(parameters, nodes, graph.outputs), specs, defaultFloat };
  latest.set(graph, made);
  return made;
}
