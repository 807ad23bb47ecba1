/** Lays a plan's intermediates out in one arena, where a dead buffer's space is used again. */

import type { PrimitiveNode } from "../ir/primitives.ts";
import { type Kernel, nodeBytes, readsOf, writesOf } from "./kernel.ts";

/** A cache line, and the widest vector. */
export const alignment = 64;

export const aligned = (bytes: number): number => Math.ceil(bytes / alignment) * alignment;

/**
 * Large buffers often have power-of-two sizes. If they all began at one offset in a page, a kernel
 * that walks several together would crowd a few cache sets, so each is moved on by some lines.
 */
export const staggering = { fromBytes: 1 << 16, step: 11 * alignment, period: 4096 };

function footprint(node: PrimitiveNode): number {
  const bytes = aligned(nodeBytes(node));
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

/** Nodes with one owner share a buffer, whose offset is found under that owner. */
export function planArena(
  kernels: readonly Kernel[],
  ownerOf: (node: PrimitiveNode) => PrimitiveNode,
  isIntermediate: (node: PrimitiveNode) => boolean,
): { offsets: Map<PrimitiveNode, number>; bytes: number } {
  const touched = kernels.map((kernel) =>
    [...new Set([...writesOf(kernel), ...readsOf(kernel)].map(ownerOf))].filter(isIntermediate),
  );
  const lastUse = new Map(touched.flatMap((nodes, step) => nodes.map((node) => [node, step])));
  const arena = new Arena();
  const offsets = new Map<PrimitiveNode, number>();
  touched.forEach((nodes, step) => {
    for (const node of nodes) {
      if (!offsets.has(node)) offsets.set(node, arena.take(footprint(node)));
    }
    for (const node of nodes) {
      if (lastUse.get(node) === step) arena.giveBack(offsets.get(node) as number, footprint(node));
    }
  });
  return { offsets, bytes: arena.size };
}
