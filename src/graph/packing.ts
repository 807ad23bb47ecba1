/** A graph as a few flat arrays, which cross to another thread far faster than its objects would. */

import type { DType } from "../core/dtype.ts";
import type { TensorSpec } from "../core/spec.ts";
import { type Attrs, Graph, type GraphNode, type Signature } from "../ir/graph.ts";
import { readAttrs, writeAttrs } from "../ops/attr-text.ts";
import { findOp } from "../ops/registry.ts";
import { prepare } from "../ops/signature.ts";

type Call = [op: string, attrs: Attrs, inputs: readonly TensorSpec[], defaultFloat: DType];

interface PackedBody {
  readonly parameters: readonly TensorSpec[];
  /** For each node: its signature, its origin or -1, and then its inputs. */
  readonly nodes: Int32Array;
  readonly outputs: readonly number[];
}

export interface PackedGraph {
  /** The distinct ones, as JSON. */
  readonly signatures: readonly string[];
  readonly origins: readonly string[];
  /** The graph comes last, after the functions that it runs. */
  readonly bodies: readonly PackedBody[];
}

/** It pauses now and then, so that the caller can let other work in. */
export function* pack(whole: Graph): Generator<void, PackedGraph> {
  const [signatures, bodies] = [[] as string[], [] as PackedBody[]];
  const [numbers, origins] = [new Map<number | Graph, number>(), new Map<string, number>()];
  function* add(graph: Graph): Generator<void> {
    const nodes: number[] = [];
    for (const [at, { signature, inputs, origin }] of graph.nodes.entries()) {
      if (!numbers.has(signature.id)) {
        for (const value of Object.values(signature.attrs))
          if (value instanceof Graph && !numbers.has(value)) yield* add(value);
        const attrs = writeAttrs(signature.attrs, (inner) => numbers.get(inner) as number);
        const call: Call = [signature.op, attrs, signature.inputs, signature.defaultFloat];
        numbers.set(signature.id, signatures.push(JSON.stringify(call)) - 1);
      }
      if (origin !== undefined && !origins.has(origin)) origins.set(origin, origins.size);
      nodes.push(numbers.get(signature.id) as number, origins.get(origin as string) ?? -1);
      for (const edge of inputs) nodes.push(edge);
      if (at % 256 === 255) yield;
    }
    const { parameters, outputs } = graph;
    numbers.set(graph, bodies.push({ parameters, nodes: Int32Array.from(nodes), outputs }) - 1);
  }
  yield* add(whole);
  return { signatures, origins: [...origins.keys()], bodies };
}

export function unpack({ signatures, origins, bodies }: PackedGraph): Graph {
  const [graphs, checked] = [[] as Graph[], [] as Signature[]];
  const check = (at: number): Signature => {
    const [op, written, inputs, defaultFloat] = JSON.parse(signatures[at]) as Call;
    const attrs = readAttrs(written, (inner) => graphs[inner as number]);
    return prepare(findOp(op), attrs, inputs, defaultFloat);
  };
  for (const { parameters, nodes: flat, outputs } of bodies) {
    const nodes: GraphNode[] = [];
    for (let at = 0; at < flat.length; ) {
      checked[flat[at]] ??= check(flat[at]);
      const [signature, origin] = [checked[flat[at]], origins[flat[at + 1]]];
      const end = at + 2 + signature.inputs.length;
      nodes.push({ signature, inputs: [...flat.subarray(at + 2, end)], origin });
      at = end;
    }
    graphs.push(new Graph(parameters, nodes, outputs));
  }
  return graphs[graphs.length - 1];
}
