/** Turns primitives into kernels in order, and decides which nodes share a buffer. */

import type { PrimitiveGraph, PrimitiveNode } from "../ir/primitives.ts";
import type { Dim } from "../ir/sizes/expression.ts";
import { type Assignment, phasesOf } from "./commit.ts";
import { withEpilogues } from "./epilogues.ts";
import { groupNodes, isGiven } from "./fusion.ts";
import { isIdle, shareBuffers } from "./in-place.ts";
import { type Kernel, kernelsOf, readsOf } from "./kernel.ts";
import type { Encodings } from "./lower.ts";
import { withRecomputing } from "./recompute.ts";

type Node = PrimitiveNode<Dim>;

/** How the parameters lie, and which of their buffers a plan may write. */
export interface Aliasing {
  /** Those that nothing else will read again. */
  readonly donated?: readonly number[];
  /** Those that only a variable holds, and only if the step succeeds. */
  readonly assignments?: readonly Assignment[];
  /** An output that extends a donated parameter may be given room to grow. */
  readonly appends?: boolean;
  readonly encodings?: Encodings;
}

export interface Schedule {
  readonly kernels: readonly Kernel<Dim>[];
  readonly parameters: readonly Node[];
  /** The first node that had this one's buffer. */
  ownerOf(node: Node): Node;
  /** As in a plan. */
  readonly commitAt: number;
  readonly overwritten: readonly number[];
}

export function scheduleOf(
  graph: PrimitiveGraph<Dim>,
  { donated = [], assignments = [] }: Aliasing,
  fuse: boolean,
): Schedule {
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
  const overwritten = [...replaced].flatMap(([fresh, old]) =>
    ownerOf(fresh) === old && old.primitive.kind === "parameter" ? [old.primitive.index] : [],
  );
  return {
    kernels: [...before, ...after],
    parameters,
    ownerOf,
    commitAt: before.length,
    overwritten,
  };
}
