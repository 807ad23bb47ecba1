/** Tells the ops that no fixed plan can run, looking inside the functions that they call. */

import { Graph, type Signature } from "../ir/graph.ts";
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

const { inOp: dependsOnValues, inGraph } = throughCalls(
  (signature) => findOp(signature.op).interpreted || lacksSize(signature),
);

export const hasDynamicOps = inGraph;

/** Planning this many holds the event loop for some tenths of a second. */
export const mostPlannedOps = 8192;

const sizes = new WeakMap<Graph, number>();

function sizeOfGraph(graph: Graph): number {
  const size =
    sizes.get(graph) ?? graph.nodes.reduce((sum, node) => sum + inlinedSize(node.signature), 0);
  sizes.set(graph, size);
  return size;
}

/** How many ops it stands for. */
export function inlinedSize({ op, attrs }: Signature): number {
  return findOp(op).inlined ? 1 + sizeOfGraph(attrs.function as Graph) : 1;
}

export const isLong = (graph: Graph): boolean => sizeOfGraph(graph) >= mostPlannedOps;

export const isDynamic = (signature: Signature): boolean =>
  dependsOnValues(signature) || inlinedSize(signature) > mostPlannedOps;

const hasEffects = new WeakMap<Graph, readonly Signature[]>();

/** The op itself, or those in its functions, that have effects. */
export function effectsIn(signature: Signature): readonly Signature[] {
  if (findOp(signature.op).hasEffects) return [signature];
  return Object.values(signature.attrs).flatMap((graph) => {
    if (!(graph instanceof Graph)) return [];
    const found = hasEffects.get(graph) ?? [
      ...new Set(graph.nodes.flatMap((node) => effectsIn(node.signature))),
    ];
    hasEffects.set(graph, found);
    return found;
  });
}
