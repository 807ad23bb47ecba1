/** How large a function is once the functions that it calls are written out in it. */

import { Graph, type Signature } from "../../ir/graph.ts";
import { weightOf } from "../../ops/signature.ts";
import { deepestNesting, overLimit } from "../limits.ts";

interface Extent {
  readonly ops: number;
  readonly depth: number;
}

const known = new WeakMap<Graph, Extent>();

function extentOfOp(signature: Signature): Extent {
  let [ops, depth] = [0, 0];
  for (const value of Object.values(signature.attrs)) {
    if (!(value instanceof Graph)) continue;
    const inner = extentOf(value);
    [ops, depth] = [ops + inner.ops, Math.max(depth, inner.depth)];
  }
  return { ops: depth > 0 ? 1 + ops : weightOf(signature), depth };
}

function extentOf(graph: Graph): Extent {
  let extent = known.get(graph);
  if (extent) return extent;
  extent = { ops: 0, depth: 1 };
  for (const { signature } of graph.nodes) {
    const { ops, depth } = extentOfOp(signature);
    extent = { ops: extent.ops + ops, depth: Math.max(extent.depth, depth + 1) };
  }
  known.set(graph, extent);
  return extent;
}

/** 1 for a plain op. */
export const expandedOps = (signature: Signature): number => extentOfOp(signature).ops;

export const tooManyOps = (most: number) =>
  overLimit(
    `a function can have at most ${most} ops, counting those of the functions that it calls (--max-graph-ops)`,
  );

export function requireModestGraph(graph: Graph, mostOps: number): void {
  const { ops, depth } = extentOf(graph);
  if (ops > mostOps) throw tooManyOps(mostOps);
  if (depth > deepestNesting)
    throw overLimit(`functions can call each other at most ${deepestNesting} deep`);
}
