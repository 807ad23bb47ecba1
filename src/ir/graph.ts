/** Graphs of ops. They hold no tensors, so they can be cached, shared and run on any device. */

import type { DType } from "../core/dtype.ts";
import type { TensorSpec } from "../core/spec.ts";
import type { Dim } from "./sizes/expression.ts";

export type Attrs = Readonly<Record<string, unknown>>;

/** An op with its attrs, checked against the specs of its inputs. */
export interface Signature {
  /** Equal ids mean equal signatures, which makes a graph's structure cheap to compare. */
  readonly id: number;
  readonly op: string;
  readonly attrs: Attrs;
  readonly inputs: readonly TensorSpec[];
  readonly outputs: readonly TensorSpec[];
  /** The dtype that integer division and float scalars give. */
  readonly defaultFloat: DType;
  /** The full name of the device that a scope chose. It has no part in `id`. */
  readonly device?: string;
}

/** Numbers a graph's tensors: first the parameters, then each node's outputs in order. */
export type Edge = number;

export interface GraphNode {
  readonly signature: Signature;
  readonly inputs: readonly Edge[];
  /** The line of the user's program that ran the op, for errors that appear later. */
  readonly origin?: string;
  /** In an optimised graph, the index of the node that this one came from. */
  readonly source?: number;
  /** In an optimised graph, the sizes of the op's form, if some of them are open. */
  readonly dims?: readonly Dim[];
}

let graphsMade = 0;

/** A pure function. Its nodes are in an order in which they can run. */
export class Graph {
  readonly id = graphsMade++;

  constructor(
    readonly parameters: readonly TensorSpec[],
    readonly nodes: readonly GraphNode[],
    readonly outputs: readonly Edge[],
  ) {}

  /** Walks the graph with any kind of value on its edges, and returns those of the outputs. */
  evaluate<T>(
    parameters: readonly T[],
    visit: (node: GraphNode, inputs: T[], index: number) => readonly T[],
  ): T[] {
    const edges = [...parameters];
    this.nodes.forEach((node, index) => {
      const inputs = node.inputs.map((edge) => edges[edge]);
      for (const output of visit(node, inputs, index)) edges.push(output);
    });
    return this.outputs.map((edge) => edges[edge]);
  }

  outputSpecs(): TensorSpec[] {
    return this.evaluate(this.parameters, (node) => node.signature.outputs);
  }
}

export function graphOfOp(signature: Signature): Graph {
  const { inputs, outputs } = signature;
  const node = { signature, inputs: inputs.map((_, edge) => edge) };
  return new Graph(
    inputs,
    [node],
    outputs.map((_, at) => inputs.length + at),
  );
}

/** The functions that the op runs. */
export const graphsOf = ({ attrs }: Signature): Graph[] =>
  Object.values(attrs).filter((value) => value instanceof Graph);

/** Graphs and signatures never change, so what is found out about one is found once. */
export function remembered<Key extends Graph | Signature, T>(
  find: (key: Key) => T,
): (key: Key) => T {
  const known = new WeakMap<Key, T>();
  return (key) => {
    if (!known.has(key)) known.set(key, find(key));
    return known.get(key) as T;
  };
}
