/** Lays a plan's intermediates out in one arena, where a dead buffer's space is used again. */

import type { Launches } from "./plan.ts";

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

/** In order, the moments at which buffers are taken, as `buffer`, and given back, as `~buffer`. */
export function lifetimesOf(
  { starts, buffers }: Launches,
  isWanted: (buffer: number) => boolean,
): Int32Array {
  const lastUses = new Map<number, number>();
  for (const [at, buffer] of buffers.entries()) if (isWanted(buffer)) lastUses.set(buffer, at);
  const [moments, taken] = [[] as number[], new Set<number>()];
  for (const [launch, start] of starts.entries()) {
    const end = starts[launch + 1] ?? buffers.length;
    for (const buffer of buffers.subarray(start, end)) {
      if (lastUses.has(buffer) && !taken.has(buffer)) moments.push(buffer);
      taken.add(buffer);
    }
    for (let at = start; at < end; at++)
      if (lastUses.get(buffers[at]) === at) moments.push(~buffers[at]);
  }
  return Int32Array.from(moments);
}

/** Sets each buffer's position, from `start` on, and gives where they end. */
export function layOut(
  lifetimes: Int32Array,
  bytes: Float64Array,
  start: number,
  positions: Float64Array,
): number {
  const arena = new Arena();
  for (const moment of lifetimes) {
    if (moment >= 0) positions[moment] = start + arena.take(footprint(bytes[moment]));
    else arena.giveBack(positions[~moment] - start, footprint(bytes[~moment]));
  }
  return start + arena.size;
}
