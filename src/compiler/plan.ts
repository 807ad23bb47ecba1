/** A plan: kernels in order, and where each buffer that they touch lies. Devices run plans. */

import type { DType } from "../core/dtype.ts";
import type { PrimitiveGraph, PrimitiveNode } from "../ir/primitives.ts";
import { withEpilogues } from "./epilogues.ts";
import { groupNodes, isGiven } from "./fusion.ts";
import { isIdle, shareBuffers } from "./in-place.ts";
import { type Kernel, kernelsOf, nodeBytes, readsOf } from "./kernel.ts";
import { aligned, planArena } from "./memory.ts";
import { withRecomputing } from "./recompute.ts";

export type Location =
  | { readonly space: "parameter" | "result"; readonly index: number }
  | { readonly space: "constants" | "arena"; readonly offset: number };

export interface Plan {
  readonly fused: boolean;
  readonly kernels: readonly Kernel[];
  /** A kernel may write a node at the very place of one that it reads; see `in-place.ts`. */
  readonly locations: ReadonlyMap<PrimitiveNode, Location>;
  readonly parameterDTypes: readonly DType[];
  readonly constants: Uint8Array;
  readonly arenaBytes: number;
  /** The buffers that a run fills and that outlive it. */
  readonly resultBytes: readonly number[];
  /** For each output of the graph, a result or a parameter. Outputs may share one. */
  readonly outputs: readonly (Location & { readonly index: number })[];
  /** The nodes that can report a fault. */
  readonly checks: readonly PrimitiveNode[];
}

export interface PlanOptions {
  readonly fuse: boolean;
  /** The parameters whose buffers nothing else will read again, so that the plan may write them. */
  readonly donated?: readonly number[];
}

export function makePlan(graph: PrimitiveGraph, { fuse, donated = [] }: PlanOptions): Plan {
  const groups = groupNodes(graph, fuse);
  const separate = kernelsOf(fuse ? groups.map(withRecomputing) : groups, graph.outputs);
  const all = fuse ? withEpilogues(separate, graph.outputs) : separate;
  const parameters = graph.nodes.filter(({ primitive }) => primitive.kind === "parameter");
  const outputs = new Set(graph.outputs);
  const spare = new Set(donated.map((index) => parameters[index]));
  const owners = shareBuffers(
    all,
    (node) => !outputs.has(node) && (!isGiven(node) || spare.has(node)),
  );
  const ownerOf = (node: PrimitiveNode) => owners.get(node) ?? node;
  const kernels = all.filter((kernel) => !isIdle(kernel, ownerOf));
  const results = [...outputs].map(ownerOf).filter((node) => !isGiven(node));

  const locations = new Map<PrimitiveNode, Location>();
  for (const [index, node] of parameters.entries())
    locations.set(node, { space: "parameter", index });
  for (const [index, node] of results.entries()) locations.set(node, { space: "result", index });
  const constants = packConstants(new Set(kernels.flatMap(readsOf)), locations);
  const arena = planArena(kernels, ownerOf, (node) => !locations.has(node));
  for (const [node, offset] of arena.offsets) locations.set(node, { space: "arena", offset });
  for (const [node, owner] of owners) locations.set(node, locations.get(owner) as Location);
  return {
    fused: fuse,
    kernels,
    locations,
    parameterDTypes: graph.nodes.flatMap(({ primitive }) =>
      primitive.kind === "parameter" ? [primitive.dtype] : [],
    ),
    constants,
    arenaBytes: arena.bytes,
    resultBytes: results.map(nodeBytes),
    outputs: graph.outputs.map((node) => locations.get(node) as Plan["outputs"][number]),
    checks: [...graph.checks.keys()],
  };
}

function packConstants(
  nodes: Iterable<PrimitiveNode>,
  locations: Map<PrimitiveNode, Location>,
): Uint8Array {
  const pieces: [offset: number, bytes: Uint8Array][] = [];
  let offset = 0;
  for (const node of nodes) {
    if (node.primitive.kind !== "constant") continue;
    locations.set(node, { space: "constants", offset });
    pieces.push([offset, node.primitive.bytes]);
    offset += aligned(nodeBytes(node));
  }
  const packed = new Uint8Array(offset);
  for (const [at, bytes] of pieces) packed.set(bytes, at);
  return packed;
}
