/** Finds the nodes that can be written over one that has just died, which saves memory and cache. */

import type { Operand, PrimitiveNode } from "../ir/primitives.ts";
import { sameDims } from "../ir/sizes/arithmetic.ts";
import type { Dim } from "../ir/sizes/expression.ts";
import { isWhole } from "../ir/view.ts";
import { type FusedKernel, type Kernel, nodeBytes, passesOf, readsOf, writesOf } from "./kernel.ts";

type Overwrite = readonly [written: PrimitiveNode<Dim>, read: PrimitiveNode<Dim>];

const covers = ({ node, view }: Operand<Dim>): boolean => isWhole(view, node.count);

/** An element is then stored only after all that is computed from it has been loaded. */
function elementwiseOverwrites({ terms, loads, stores }: FusedKernel<Dim>): Overwrite[] {
  const passes = passesOf(terms);
  const lastPass = Math.max(
    ...terms.map(({ kind }, at) => passes[at] - (kind === "reduce" ? 1 : 0)),
  );
  const readOnce = loads.filter(
    (load) => covers(load) && loads.every((other) => other === load || other.node !== load.node),
  );
  return stores
    .filter((store) => terms[store.term].kind === "map" && passes[store.term] === lastPass)
    .flatMap((store) =>
      readOnce
        .filter((load) => covers(store) && sameDims(load.view.strides, store.view.strides))
        .map((load): Overwrite => [store.node, load.node]),
    );
}

function overwritesOf(kernel: Kernel<Dim>): Overwrite[] {
  if (kernel.kind === "fused") return elementwiseOverwrites(kernel);
  const { node, epilogue } = kernel;
  const isOperand = (read: PrimitiveNode<Dim>, operands = node.operands) =>
    operands.some((operand) => operand.node === read);
  if (epilogue) return elementwiseOverwrites(epilogue).filter(([, read]) => !isOperand(read));
  if (node.primitive.kind !== "scatterSet") return [];
  const [updates, indices, base] = node.operands;
  return covers(base) && !isOperand(base.node, [updates, indices]) ? [[node, base.node]] : [];
}

/**
 * For each node that takes over a buffer, the first node that had it. `isSpare` says whose buffers
 * may be written once nothing reads them. `replaced` has the old value of each variable's new one.
 */
export function shareBuffers(
  kernels: readonly Kernel<Dim>[],
  isSpare: (node: PrimitiveNode<Dim>) => boolean,
  replaced: ReadonlyMap<PrimitiveNode<Dim>, PrimitiveNode<Dim>>,
): Map<PrimitiveNode<Dim>, PrimitiveNode<Dim>> {
  const lastRead = new Map(kernels.flatMap((kernel) => readsOf(kernel).map((n) => [n, kernel])));
  const firstOwners = new Map<PrimitiveNode<Dim>, PrimitiveNode<Dim>>();
  const placed = new Set<PrimitiveNode<Dim>>();
  const isParameter = (node: PrimitiveNode<Dim>) =>
    Number((firstOwners.get(node) ?? node).primitive.kind === "parameter");
  const passed = new Set<Kernel<Dim> | undefined>([undefined]);
  for (const kernel of kernels) {
    // A parameter's buffer is there anyway, so taking it saves the most.
    const choices = overwritesOf(kernel).sort(([, a], [, b]) => isParameter(b) - isParameter(a));
    for (const written of writesOf(kernel)) {
      const old = replaced.get(written);
      if (!old || placed.has(written)) continue;
      const isSafeHere = () => choices.some(([node, read]) => node === written && read === old);
      if (!passed.has(lastRead.get(old)) && !(lastRead.get(old) === kernel && isSafeHere()))
        continue;
      firstOwners.set(written, old);
      placed.add(written);
    }
    passed.add(kernel);
    for (const [written, read] of choices) {
      const fits = nodeBytes(written) === nodeBytes(read) && written.count === read.count;
      if (!fits || placed.has(written) || !isSpare(read) || lastRead.get(read) !== kernel) continue;
      firstOwners.set(written, firstOwners.get(read) ?? read);
      placed.add(written);
      lastRead.delete(read);
    }
    for (const node of writesOf(kernel)) placed.add(node);
  }
  return firstOwners;
}

/** Whether the kernel only copies a node onto itself, as `t[i] = v` does once it works in place. */
export function isIdle(
  kernel: Kernel<Dim>,
  ownerOf: (node: PrimitiveNode<Dim>) => PrimitiveNode<Dim>,
): boolean {
  if (kernel.kind !== "fused" || kernel.terms.length !== 2) return false;
  const [[load], [store], [, term]] = [kernel.loads, kernel.stores, kernel.terms];
  return (
    term.kind === "map" &&
    term.fn === "cast" &&
    load.node.dtype === store.node.dtype &&
    ownerOf(load.node) === ownerOf(store.node)
  );
}
