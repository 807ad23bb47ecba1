/** Aligned buffers outside the JavaScript heap. Freed ones are kept a while for the next step. */

import koffi from "koffi";
import { alignment, staggering } from "../../compiler/memory.ts";
import { formatByteSize } from "../../core/byte-size.ts";
import { StatusError } from "../../core/status.ts";
import type { DeviceBuffer } from "../device.ts";
import { type Block, Blocks } from "./blocks.ts";
import type { NativePool } from "./native/pool.ts";
import { Swap } from "./swap.ts";

const mostIdleBytes = 1 << 30;
/** Under a limit that the server's own code nearly fills, a loop still reuses this much. */
const leastIdleBytes = 64 << 20;
/** An idle block goes back to the system once this many sweeps have passed it. */
const [sweepMs, idleSweeps] = [1000, 5];

/** Rounding may take this much more than the tensors that the limit lets in. */
const withRounding = (limit: number): number => limit + limit / 16 + (16 << 20);

export const addressOf = (bytes: ArrayBufferView): number => Number(koffi.address(bytes));

/** Node 20 has no typed array past 4G. */
const widestWindow = 1 << 30;

export class CpuBuffer implements DeviceBuffer {
  /** V8 counts each new view as an allocation, and a view for each chunk had it collect constantly. */
  private window: { readonly start: number; readonly bytes: Uint8Array } | undefined;

  constructor(
    readonly address: number,
    readonly size: number,
    readonly free: () => void,
  ) {}

  write(offset: number, bytes: Uint8Array): void {
    this.view(offset, bytes.length).set(bytes);
  }

  async read(offset: number, length: number): Promise<Uint8Array> {
    return this.view(offset, length);
  }

  /** The buffer's own bytes, to read or to write. */
  view(offset: number, length: number): Uint8Array {
    if (length === 0) return new Uint8Array();
    let { window } = this;
    if (!window || offset < window.start || offset + length > window.start + window.bytes.length) {
      const size = Math.max(length, Math.min(widestWindow, this.size - offset));
      const bytes = new Uint8Array(koffi.view(BigInt(this.address + offset), size));
      window = this.window = { start: offset, bytes };
    }
    return window.bytes.subarray(offset - window.start, offset - window.start + length);
  }
}

/**
 * Views of many buffers, cut from a few windows on the address space. A window for each buffer of a
 * 1G checkpoint set off over twenty full collections, which took longer than reading it.
 */
export class SharedWindows {
  private readonly windows = new Map<number, Uint8Array>();
  private readonly width: number;

  /** V8 stops everything for a collection once the views come to gigabytes, so they are no wider than needed. */
  constructor(totalBytes: number) {
    this.width = Math.min(widestWindow, 2 ** Math.ceil(Math.log2(Math.max(totalBytes, 16 << 20))));
  }

  view(buffer: CpuBuffer, offset: number, length: number): Uint8Array {
    if (!(offset >= 0 && length >= 0 && offset + length <= buffer.size))
      throw new RangeError(`${length} bytes at ${offset} lie outside a buffer of ${buffer.size}`);
    const address = buffer.address + offset;
    const start = address - (address % this.width);
    if (length > this.width || start === 0) return buffer.view(offset, length);
    const window =
      this.windows.get(start) ?? new Uint8Array(koffi.view(BigInt(start), 2 * this.width));
    this.windows.set(start, window);
    return window.subarray(address - start, address - start + length);
  }
}

/** 32 classes between powers of two, so at most a thirty-second is wasted. */
function sizeClass(bytes: number): number {
  const step = Math.max(alignment, 2 ** (Math.floor(Math.log2(bytes)) - 5));
  return Math.max(alignment, Math.ceil(bytes / step) * step);
}

const refusal = (message: string) => new StatusError("RESOURCE_EXHAUSTED", message, "memory_limit");

interface Idle {
  readonly block: Block;
  readonly sweep: number;
}

const allocators = new WeakMap<NativePool, Allocator>();

export class Allocator {
  readonly swap: Swap;
  private readonly blocks: Blocks;
  /** By size, and oldest first. */
  private readonly idle = new Map<number, Idle[]>();
  private readonly limits: (() => number)[] = [];
  private idleBytes = 0;
  /** The rest of the process: the most seen since a sweep, as unwritten blocks make it seem less. */
  private otherBytes = 0;
  private stagger = 0;
  private sweeps = 0;
  private sweeper: NodeJS.Timeout | undefined;

  private constructor(private readonly native: NativePool) {
    this.blocks = new Blocks(native);
    this.swap = new Swap(native);
  }

  get heldBytes(): number {
    return this.blocks.heldBytes - this.swap.bytes;
  }

  /** CPU devices share one, as they share the memory limit. */
  static of(native: NativePool): Allocator {
    const allocator = allocators.get(native) ?? new Allocator(native);
    allocators.set(native, allocator);
    return allocator;
  }

  /** See `Device.bound`. */
  bound(limit: () => number): () => void {
    this.limits.push(limit);
    return () => {
      this.limits.splice(this.limits.indexOf(limit), 1);
      if (this.limits.length === 0) this.trim();
    };
  }

  allocate(bytes: number): CpuBuffer {
    const staggered = bytes >= staggering.fromBytes;
    if (staggered) this.stagger = (this.stagger + staggering.step) % staggering.period;
    const size = sizeClass(staggered ? bytes + staggering.period : bytes);
    const block = this.reuse(size) ?? this.take(size);
    const offset = staggered ? this.stagger : 0;
    this.native.fence?.(block.address, size, offset, bytes);
    const buffer: CpuBuffer = new CpuBuffer(block.address + offset, bytes, () => {
      if (this.swap.forget(buffer)) this.giveBack(block);
    });
    return buffer;
  }

  trim(): void {
    this.releaseWhile(() => true);
    this.native.trimHeap();
    clearInterval(this.sweeper);
    this.sweeper = undefined;
  }

  private reuse(size: number): Block | undefined {
    const idle = this.idle.get(size)?.pop();
    if (idle) this.idleBytes -= size;
    return idle?.block;
  }

  /** A new block is not resident until it is written, so room can be made after taking it. */
  private take(size: number): Block {
    const { blocks, limits } = this;
    let block = blocks.take(size);
    if (!block) {
      this.trim();
      block = blocks.take(size);
    }
    if (!block) throw refusal(`the system refused ${formatByteSize(size)} of memory`);
    if (limits.length === 0) return block;
    const limit = limits.reduce((sum, each) => sum + each(), 0);
    this.makeRoom(limit, size);
    if (this.heldBytes <= withRounding(limit)) return block;
    blocks.release(block);
    const [needed, held, most] = [size, this.heldBytes, limit].map(formatByteSize);
    throw refusal(
      `needs ${needed} of memory, but the memory limit is ${most}, and tensors hold ${held} with the gaps between them`,
    );
  }

  /** Idle blocks give way to the new one, and to the rest of the process. */
  private makeRoom(limit: number, size: number): void {
    const hasSpare = () => this.idleBytes > leastIdleBytes;
    if (hasSpare())
      this.otherBytes = Math.max(
        this.otherBytes,
        process.memoryUsage.rss() + size - this.heldBytes,
      );
    const isOver = () => this.heldBytes + (hasSpare() ? this.otherBytes : 0) > limit;
    if (!isOver()) return;
    // Some more goes, or each of many small blocks would search the lists.
    const goal = this.heldBytes - Math.min(limit / 64, leastIdleBytes);
    const needsMore = () => isOver() || this.heldBytes > goal;
    this.releaseWhile(({ sweep }) => sweep < this.sweeps && needsMore());
    this.releaseWhile(needsMore);
  }

  private giveBack(block: Block): void {
    const { address, size } = block;
    this.native.fence?.(address, size, 0, 0);
    if (size > mostIdleBytes) {
      this.blocks.release(block);
      return;
    }
    if (this.idleBytes + size > mostIdleBytes) this.releaseWhile(() => true);
    const idle = this.idle.get(size) ?? [];
    idle.push({ block, sweep: this.sweeps });
    this.idle.set(size, idle);
    this.idleBytes += size;
    this.sweeper ??= setInterval(() => this.sweep(), sweepMs).unref();
  }

  /** Each block ages by itself, so that one busy session does not keep what others have freed. */
  private sweep(): void {
    this.sweeps++;
    this.otherBytes = Math.max(0, process.memoryUsage.rss() - this.heldBytes);
    this.releaseWhile(({ sweep }) => sweep + idleSweeps <= this.sweeps);
    if (this.idleBytes === 0) this.trim();
  }

  private releaseWhile(test: (idle: Idle) => boolean): void {
    for (const [size, idle] of this.idle) {
      let count = 0;
      for (; count < idle.length && test(idle[count]); count++) {
        this.blocks.release(idle[count].block);
        this.idleBytes -= size;
      }
      idle.splice(0, count);
      if (idle.length === 0) this.idle.delete(size);
    }
  }
}
