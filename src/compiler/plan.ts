/** A plan: kernels in order, and where each buffer that they touch lies. Devices run plans. */

import type { DType } from "../core/dtype.ts";
import type { PrimitiveGraph, PrimitiveNode } from "../ir/primitives.ts";
import { withEpilogues } from "./epilogues.ts";
import { groupNodes, isGiven } from "./fusion.ts";
import { type Kernel, kernelsOf, readsOf } from "./kernel.ts";
import { aligned, nodeBytes, planArena } from "./memory.ts";

export type Location =
  | { readonly space: "parameter" | "result"; readonly index: number }
  | { readonly space: "constants" | "arena"; readonly offset: number };

export interface Plan {
  readonly fused: boolean;
  readonly kernels: readonly Kernel[];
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

export function makePlan(graph: PrimitiveGraph, { fuse }: { fuse: boolean }): Plan {
  const separate = kernelsOf(groupNodes(graph, fuse), graph.outputs);
  const kernels = fuse ? withEpilogues(separate, graph.outputs) : separate;
  const locations = new Map<PrimitiveNode, Location>();
  const parameters = graph.nodes.filter(({ primitive }) => primitive.kind === "parameter");
  const results = [...new Set(graph.outputs)].filter((node) => !isGiven(node));
  for (const [index, node] of parameters.entries())
    locations.set(node, { space: "parameter", index });
  for (const [index, node] of results.entries()) locations.set(node, { space: "result", index });
  const constants = packConstants(new Set(kernels.flatMap(readsOf)), locations);
  const arena = planArena(kernels, (node) => !locations.has(node));
  for (const [node, offset] of arena.offsets) locations.set(node, { space: "arena", offset });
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
