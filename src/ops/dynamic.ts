/** Tells the ops that no fixed plan can run, looking inside the functions that they call. */

import type { Graph, Signature } from "../ir/graph.ts";
import { findOp, needsMeasuring } from "./registry.ts";

function throughCalls(test: (signature: Signature) => boolean) {
  const known = new WeakMap<Graph, boolean>();
  const inGraph = (graph: Graph): boolean => {
    const found = known.get(graph) ?? graph.nodes.some(({ signature }) => inOp(signature));
    known.set(graph, found);
    return found;
  };
  const inOp = (signature: Signature): boolean =>
    findOp(signature.op).inlined ? inGraph(signature.attrs.function as Graph) : test(signature);
  return { inGraph, inOp };
}

const lacksSize = ({ op, attrs }: Signature): boolean => needsMeasuring(findOp(op), attrs);

export const { inOp: isMeasured } = throughCalls(lacksSize);

export const { inOp: isDynamic, inGraph: hasDynamicOps } = throughCalls(
  (signature) => findOp(signature.op).interpreted || lacksSize(signature),
);
