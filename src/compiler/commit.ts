/**
 * Lets a variable's new value be written over its old one. Such writes, and all that follows from
 * them, go after every check, so a step that fails has not yet changed anything.
 */

import type { PrimitiveGraph, PrimitiveNode } from "../ir/primitives.ts";
import type { Dim } from "../ir/sizes/expression.ts";
import { isGiven } from "./fusion.ts";
import { type Kernel, nodeBytes, readsOf, writesOf } from "./kernel.ts";

type Node = PrimitiveNode<Dim>;

/** The indices of a parameter that holds a variable, and of the output that is assigned to it. */
export type Assignment = readonly [parameter: number, output: number];

export interface Phases {
  /** The kernels before the commit, and from it on. */
  readonly early: readonly Kernel<Dim>[];
  readonly late: readonly Kernel<Dim>[];
  /** For each new value that is written late, the parameter that it may replace. */
  readonly replaced: ReadonlyMap<Node, Node>;
}

/** It costs no more than the memory that it writes, so nothing heavy is put off. */
export const isUpdate = (kernel: Kernel<Dim>): boolean =>
  kernel.kind === "fused" || kernel.node.primitive.kind === "scatterSet";

function neededByChecks(kernels: readonly Kernel<Dim>[], checks: Iterable<Node>): Set<Node> {
  const needed = new Set(checks);
  for (const kernel of kernels.toReversed()) {
    const writes = writesOf(kernel);
    if (writes.some((node) => needed.has(node)))
      for (const node of [...writes, ...readsOf(kernel)]) needed.add(node);
  }
  return needed;
}

/** Unfused, an update is many kernels, whose results would otherwise all wait for the commit. */
function addOwnProducers(kernels: readonly Kernel<Dim>[], late: Set<Kernel<Dim>>): void {
  const [readEarly, readLate] = [new Set<Node>(), new Set<Node>()];
  for (const kernel of kernels.toReversed()) {
    const isMap = kernel.kind === "fused" && !kernel.reduction;
    if (isMap && writesOf(kernel).every((node) => readLate.has(node) && !readEarly.has(node)))
      late.add(kernel);
    for (const node of readsOf(kernel)) (late.has(kernel) ? readLate : readEarly).add(node);
  }
}

/** Of several assignments to slices, the first. Each later one takes over the buffer of the one before. */
function firstUpdate(fresh: Node, old: Node): Node {
  for (let node = fresh; node.primitive.kind === "scatterSet"; node = node.operands[2].node)
    if (node.operands[2].node === old) return node;
  return fresh;
}

export function phasesOf(
  kernels: readonly Kernel<Dim>[],
  { nodes, outputs, checks }: PrimitiveGraph<Dim>,
  assignments: readonly Assignment[],
  isFused: boolean,
): Phases {
  const replaced = new Map<Node, Node>();
  if (assignments.length === 0) return { early: kernels, late: [], replaced };
  const parameters = nodes.filter(({ primitive }) => primitive.kind === "parameter");
  const barred = neededByChecks(kernels, checks.keys());
  for (const kernel of kernels)
    if (!isUpdate(kernel)) for (const x of writesOf(kernel)) barred.add(x);
  const results = new Set(outputs);
  for (const [parameter, output] of assignments) {
    const old = parameters[parameter];
    const fresh = firstUpdate(outputs[output], old);
    const fits = nodeBytes(old) === nodeBytes(fresh) && !results.has(old);
    if (fits && !isGiven(fresh) && !barred.has(fresh)) replaced.set(fresh, old);
  }
  const [late, written] = [new Set<Kernel<Dim>>(), new Set(replaced.keys())];
  for (const kernel of kernels) {
    if (![...readsOf(kernel), ...writesOf(kernel)].some((node) => written.has(node))) continue;
    late.add(kernel);
    for (const node of writesOf(kernel)) written.add(node);
  }
  if (!isFused) addOwnProducers(kernels, late);
  return {
    early: kernels.filter((kernel) => !late.has(kernel)),
    late: kernels.filter((kernel) => late.has(kernel)),
    replaced,
  };
}
