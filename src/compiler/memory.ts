/** Lays a plan's intermediates out in one arena, where a dead buffer's space is used again. */

import type { PrimitiveNode } from "../ir/primitives.ts";
import type { Dim } from "../ir/sizes/expression.ts";
import { type Kernel, nodeBytes, readsOf, writesOf } from "./kernel.ts";

export type Location<D extends Dim = number> = { readonly bytes: D | number } & (
  | { readonly space: "parameter" | "result"; readonly index: number }
  | { readonly space: "constants" | "arena"; readonly offset: number }
);

/** A cache line, and the widest vector. */
export const alignment = 64;

export const aligned = (bytes: number): number => Math.ceil(bytes / alignment) * alignment;

/**
 * Large buffers often have power-of-two sizes. If they all began at one offset in a page, a kernel
 * that walks several together would crowd a few cache sets, so each is moved on by some lines.
 */
export const staggering = { fromBytes: 1 << 16, step: 11 * alignment, period: 4096 };

function footprint(exact: number): number {
  const bytes = aligned(exact);
  return bytes < staggering.fromBytes ? bytes : bytes + staggering.step;
}

class Arena {
  size = 0;
  /** Ascending, and never touching each other. */
  private readonly gaps: { start: number; end: number }[] = [];

  take(bytes: number): number {
    const fitting = this.gaps.filter(({ start, end }) => end - start >= bytes);
    if (fitting.length > 0) {
      const gap = fitting.reduce((a, b) => (b.end - b.start < a.end - a.start ? b : a));
      gap.start += bytes;
      if (gap.start === gap.end) this.gaps.splice(this.gaps.indexOf(gap), 1);
      return gap.start - bytes;
    }
    const last = this.gaps.at(-1)?.end === this.size ? this.gaps.pop() : undefined;
    const start = last?.start ?? this.size;
    this.size = start + bytes;
    return start;
  }

  giveBack(start: number, bytes: number): void {
    const { gaps } = this;
    let at = gaps.findLastIndex((gap) => gap.start < start) + 1;
    const freed = { start, end: start + bytes };
    if (gaps[at]?.start === freed.end) freed.end = gaps.splice(at, 1)[0].end;
    if (gaps[at - 1]?.end === start) freed.start = gaps.splice(--at, 1)[0].start;
    gaps.splice(at, 0, freed);
  }
}

/** In order, the moments at which each buffer is taken and given back. `id` is that of its first node. */
export type Lifetimes = readonly {
  readonly id: number;
  readonly bytes: Dim;
  readonly isTaken: boolean;
}[];

/** Nodes with one owner share a buffer. */
export function lifetimesOf(
  kernels: readonly Kernel<Dim>[],
  ownerOf: (node: PrimitiveNode<Dim>) => PrimitiveNode<Dim>,
  isIntermediate: (node: PrimitiveNode<Dim>) => boolean,
): Lifetimes {
  const touched = kernels.map((kernel) =>
    [...new Set([...writesOf(kernel), ...readsOf(kernel)].map(ownerOf))].filter(isIntermediate),
  );
  const uses = touched.flatMap((nodes, step) => nodes.map((node) => [node, step] as const));
  const [firstUse, lastUse] = [new Map(uses.toReversed()), new Map(uses)];
  return touched.flatMap((nodes, step) =>
    [firstUse, lastUse].flatMap((use) =>
      nodes
        .filter((node) => use.get(node) === step)
        .map((node) => ({ id: node.id, bytes: nodeBytes(node), isTaken: use === firstUse })),
    ),
  );
}

/** Gives each buffer a location from `start` on, and gives where they end. */
export function layOut(
  lifetimes: Lifetimes,
  numberOf: (size: Dim) => number,
  start: number,
  locations: (Location<Dim> | undefined)[],
): number {
  const [arena, offsets] = [new Arena(), new Map<number, number>()];
  for (const { id, bytes: size, isTaken } of lifetimes) {
    const bytes = numberOf(size);
    if (isTaken) {
      const offset = arena.take(footprint(bytes));
      offsets.set(id, offset);
      locations[id] = { space: "arena", offset: start + offset, bytes };
    } else arena.giveBack(offsets.get(id) as number, footprint(bytes));
  }
  return start + arena.size;
}
