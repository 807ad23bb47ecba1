/**
 * A plan: kernels in order, and where each buffer that they touch lies. Devices run plans. The
 * compiler makes a template, which becomes a plan when its open sizes are bound to numbers.
 */

import type { DType } from "../core/dtype.ts";
import type { Primitive, PrimitiveGraph, PrimitiveNode } from "../ir/primitives.ts";
import { type Dim, isNumber } from "../ir/sizes/expression.ts";
import { type Assignment, phasesOf } from "./commit.ts";
import { withEpilogues } from "./epilogues.ts";
import { groupNodes, isGiven } from "./fusion.ts";
import { isIdle, shareBuffers } from "./in-place.ts";
import { type Kernel, kernelsOf, nodeBytes, readsOf } from "./kernel.ts";
import { aligned, type Lifetimes, type Location, layOut, lifetimesOf } from "./memory.ts";
import { withRecomputing } from "./recompute.ts";

export interface Plan<D extends Dim = number> {
  readonly fused: boolean;
  readonly kernels: readonly Kernel<D>[];
  /** Those that other plans have too, with the same locations. */
  readonly shared?: ReadonlySet<Kernel>;
  /** By node id. A kernel may write a node at the very place of one that it reads; see `in-place.ts`. */
  readonly locations: readonly (Location<D> | undefined)[];
  readonly parameterDTypes: readonly DType[];
  readonly constants: Uint8Array;
  readonly arenaBytes: number;
  /** The buffers that a run fills and that outlive it. */
  readonly resultBytes: readonly (D | number)[];
  /** For each output of the graph, a result or a parameter. Outputs may share one. */
  readonly outputs: readonly { readonly space: "parameter" | "result"; readonly index: number }[];
  /** The first kernel that may write over a variable. Every check comes before it. */
  readonly commitAt: number;
  /** The parameters that hold those variables. */
  readonly overwritten: readonly number[];
  /** The nodes that can report a fault. */
  readonly checks: readonly PrimitiveNode<D>[];
}

type Constant = Extract<Primitive<Dim>, { kind: "constant" }>;

/** Its arena holds the buffers of fixed size. The others go after those when it is bound. */
export interface Template extends Plan<Dim> {
  readonly openBuffers: Lifetimes;
  /** For each node in one of those, the id of the first node that had the buffer. */
  readonly openOwners: readonly (readonly [node: number, owner: number])[];
  readonly openConstants: readonly (readonly [offset: number, size: Required<Constant>["open"]])[];
}

/** Which parameters' buffers a plan may write. */
export interface Aliasing {
  /** Those that nothing else will read again. */
  readonly donated?: readonly number[];
  /** Those that only a variable holds, and only if the step succeeds. */
  readonly assignments?: readonly Assignment[];
}

export interface PlanOptions extends Aliasing {
  readonly fuse: boolean;
}

type Node = PrimitiveNode<Dim>;

export function makeTemplate(graph: PrimitiveGraph<Dim>, options: PlanOptions): Template {
  const { fuse, donated = [], assignments = [] } = options;
  const groups = groupNodes(graph, fuse);
  const separate = kernelsOf(fuse ? groups.map(withRecomputing) : groups, graph.outputs);
  const { replaced, ...phases } = phasesOf(separate, graph, assignments, fuse);
  const stored = [...graph.outputs, ...phases.late.flatMap(readsOf)];
  const early = fuse ? withEpilogues(phases.early, stored) : phases.early;
  const late = fuse ? withEpilogues(phases.late, graph.outputs) : phases.late;
  const parameters = graph.nodes.filter(({ primitive }) => primitive.kind === "parameter");
  const outputs = new Set(graph.outputs);
  const spare = new Set(donated.map((index) => parameters[index]));
  const owners = shareBuffers(
    [...early, ...late],
    (node) => !outputs.has(node) && (!isGiven(node) || spare.has(node)),
    replaced,
  );
  const ownerOf = (node: Node) => owners.get(node) ?? node;
  const [before, after] = [early, late].map((each) =>
    each.filter((kernel) => !isIdle(kernel, ownerOf)),
  );
  const kernels = [...before, ...after];
  const results = [...outputs].map(ownerOf).filter((node) => !isGiven(node));

  const locations = new Array<Location<Dim> | undefined>(graph.nodes.length).fill(undefined);
  for (const [index, node] of parameters.entries())
    locations[node.id] = { space: "parameter", index, bytes: nodeBytes(node) };
  for (const [index, node] of results.entries())
    locations[node.id] = { space: "result", index, bytes: nodeBytes(node) };
  const constants = packConstants(new Set(kernels.flatMap(readsOf)), locations);
  const lifetimes = lifetimesOf(kernels, ownerOf, (node) => !locations[node.id]);
  const fixedBuffers = lifetimes.filter(({ bytes }) => isNumber(bytes));
  const openBuffers = lifetimes.filter(({ bytes }) => !isNumber(bytes));
  const arenaBytes = layOut(fixedBuffers, Number, 0, locations);
  for (const [node, owner] of owners) locations[node.id] = locations[owner.id];
  return {
    fused: fuse,
    kernels,
    locations,
    parameterDTypes: graph.nodes.flatMap(({ primitive }) =>
      primitive.kind === "parameter" ? [primitive.dtype] : [],
    ),
    ...constants,
    arenaBytes,
    resultBytes: results.map(nodeBytes),
    outputs: graph.outputs.map(({ id }) => locations[id] as Plan["outputs"][number]),
    commitAt: before.length,
    overwritten: [...replaced].flatMap(([fresh, old]) =>
      ownerOf(fresh) === old ? [parameters.indexOf(old)] : [],
    ),
    checks: [...graph.checks.keys()],
    openBuffers,
    openOwners: [...owners].flatMap(([{ id }, owner]) =>
      locations[id] ? [] : [[id, owner.id] as const],
    ),
  };
}

function packConstants(
  nodes: Iterable<Node>,
  locations: (Location<Dim> | undefined)[],
): Pick<Template, "constants" | "openConstants"> {
  const pieces: [offset: number, constant: Constant][] = [];
  let offset = 0;
  for (const { id, primitive } of nodes) {
    if (primitive.kind !== "constant") continue;
    locations[id] = { space: "constants", offset, bytes: primitive.bytes.length };
    pieces.push([offset, primitive]);
    offset += aligned(primitive.bytes.length);
  }
  const constants = new Uint8Array(offset);
  for (const [at, { bytes }] of pieces) constants.set(bytes, at);
  const openConstants = pieces.flatMap(([at, { open }]) => (open ? [[at, open] as const] : []));
  return { constants, openConstants };
}
