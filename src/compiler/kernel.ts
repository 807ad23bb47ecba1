/** Describes each group as a kernel, in terms that hold for any device. */

import { bytesOf, type DType } from "../core/dtype.ts";
import type { Operand, PrimitiveNode, Reducer, ScalarFunction } from "../ir/primitives.ts";
import { ceilDivide, product, times } from "../ir/sizes/arithmetic.ts";
import type { Dim } from "../ir/sizes/expression.ts";
import { denseView, reshapeView, type View } from "../ir/view.ts";
import { type Domain, domainOfViews, extentsOf, reducedLoop } from "./domain.ts";
import type { Group } from "./fusion.ts";

/** One step of a fused kernel's arithmetic. Operands are indices of earlier terms. */
export type Term = { readonly dtype: DType } & (
  | { readonly kind: "load"; readonly load: number }
  | { readonly kind: "map"; readonly fn: ScalarFunction; readonly operands: readonly number[] }
  | { readonly kind: "reduce"; readonly fn: Reducer; readonly operands: readonly [number] }
);

/** Elementwise work and reductions in one nest of loops. Every view has one stride per loop. */
export interface FusedKernel<D extends Dim = number> {
  readonly kind: "fused";
  /** What it computes. A kernel that fills one part of an `assemble` names that node. */
  readonly nodes: readonly PrimitiveNode<D>[];
  readonly extents: readonly (D | number)[];
  /** In the store of a reduce term, the stride of this loop counts blocks, not elements. */
  readonly reduction: { readonly loop: number; readonly block: D } | null;
  readonly terms: readonly Term[];
  readonly loads: readonly Operand<D>[];
  readonly stores: readonly (Operand<D> & { readonly term: number })[];
}

/** A primitive that each device implements as a whole. */
export interface RoutineKernel<D extends Dim = number> {
  readonly kind: "routine";
  readonly node: PrimitiveNode<D>;
  /** For a matmul: its first reader. Its buffer holds at most partial sums, unless this stores it. */
  readonly epilogue?: FusedKernel<D>;
}

export type Kernel<D extends Dim = number> = FusedKernel<D> | RoutineKernel<D>;

export const nodeBytes = <D extends Dim>({ count, dtype }: PrimitiveNode<D>): D | number =>
  times<D>(count, bytesOf(dtype));

/**
 * For each term, the first pass over the row in which its value can be used. In each pass, a device
 * must load what it needs of an element before it stores that element, as the two may be one.
 */
export function passesOf(terms: readonly Term[]): number[] {
  const passes: number[] = [];
  for (const term of terms) {
    const ready = term.kind === "load" ? 0 : Math.max(...term.operands.map((at) => passes[at]));
    passes.push(term.kind === "reduce" ? ready + 1 : ready);
  }
  return passes;
}

export function readsOf<D extends Dim>(kernel: Kernel<D>): PrimitiveNode<D>[] {
  const reads =
    kernel.kind === "fused"
      ? kernel.loads
      : [...kernel.node.operands, ...(kernel.epilogue?.loads ?? [])];
  return reads.map(({ node }) => node);
}

export function writesOf<D extends Dim>(kernel: Kernel<D>): PrimitiveNode<D>[] {
  if (kernel.kind === "fused") return kernel.stores.map(({ node }) => node);
  return [kernel.node, ...(kernel.epilogue ? writesOf(kernel.epilogue) : [])];
}

export function kernelsOf(
  groups: readonly Group[],
  outputs: readonly PrimitiveNode<Dim>[],
): Kernel<Dim>[] {
  const stored = new Set(outputs);
  for (const { nodes } of groups) {
    for (const { node } of nodes.flatMap(({ operands }) => operands)) {
      if (!nodes.includes(node)) stored.add(node);
    }
  }
  return groups.flatMap(({ nodes, domain, borrowed }): Kernel<Dim>[] => {
    const isStored = (node: PrimitiveNode<Dim>) => stored.has(node) && !borrowed?.has(node);
    if (domain) return nodes.some(isStored) ? [fusedKernel(nodes, domain, isStored)] : [];
    const [node] = nodes;
    if (node.primitive.kind !== "assemble") return [{ kind: "routine", node }];
    return node.primitive.places.map((view, index) =>
      copyKernel(node.operands[index], { node, view }),
    );
  });
}

/** A view with one value per row repeats along the innermost loop. */
function alongLoops({ node, view }: Operand<Dim>, extents: readonly Dim[]): Operand<Dim> {
  const whole = product(view.shape) === product(extents);
  return { node, view: reshapeView(view, whole ? extents : extents.with(-1, 1)) as View<Dim> };
}

function copyKernel(from: Operand<Dim>, to: Operand<Dim>): FusedKernel<Dim> {
  const { dtype } = to.node;
  const extents = extentsOf(domainOfViews(product(to.view.shape), [from.view, to.view]));
  return {
    kind: "fused",
    nodes: [to.node],
    extents,
    reduction: null,
    terms: [
      { kind: "load", load: 0, dtype },
      { kind: "map", fn: "cast", operands: [0], dtype },
    ],
    loads: [alongLoops(from, extents)],
    stores: [{ ...alongLoops(to, extents), term: 1 }],
  };
}

function fusedKernel(
  nodes: readonly PrimitiveNode<Dim>[],
  domain: Domain,
  isStored: (node: PrimitiveNode<Dim>) => boolean,
): FusedKernel<Dim> {
  const extents = extentsOf(domain);
  const reduction = domain.reduction && {
    loop: reducedLoop(domain, domain.reduction),
    block: domain.reduction.block,
  };
  const terms: Term[] = [];
  const loads: Operand<Dim>[] = [];
  const stores: FusedKernel<Dim>["stores"][number][] = [];
  const known = new Map<PrimitiveNode<Dim> | string, number>();

  function termFor(operand: Operand<Dim>): number {
    const inner = known.get(operand.node);
    if (inner !== undefined) return inner;
    const load = alongLoops(operand, extents);
    const key = `${load.node.id} ${load.view.offset} ${load.view.strides}`;
    if (!known.has(key)) {
      known.set(key, terms.length);
      terms.push({ kind: "load", load: loads.push(load) - 1, dtype: load.node.dtype });
    }
    return known.get(key) as number;
  }

  for (const node of nodes) {
    const { primitive, dtype } = node;
    const operands = node.operands.map(termFor);
    const term = terms.length;
    known.set(node, term);
    let place: Operand<Dim> = { node, view: denseView([node.count]) };
    if (primitive.kind === "reduce" && reduction) {
      terms.push({ kind: "reduce", fn: primitive.fn, operands: [operands[0]], dtype });
      const blocks = ceilDivide(extents[reduction.loop], reduction.block);
      place = { node, view: denseView(extents.with(reduction.loop, blocks)) };
    } else if (primitive.kind === "map") {
      terms.push({ kind: "map", fn: primitive.fn, operands, dtype });
      place = alongLoops(place, extents);
    }
    if (isStored(node)) stores.push({ ...place, term });
  }
  return { kind: "fused", nodes, extents, reduction, terms, loads, stores };
}
