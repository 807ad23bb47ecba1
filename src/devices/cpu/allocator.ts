/** Aligned buffers outside the JavaScript heap. Freed ones are kept a while for the next step. */

import koffi from "koffi";
import { alignment, staggering } from "../../compiler/memory.ts";
import { formatByteSize } from "../../core/byte-size.ts";
import { StatusError } from "../../core/status.ts";
import type { DeviceBuffer } from "../device.ts";
import type { NativePool } from "./native/pool.ts";

const mostIdleBytes = 1 << 30;
const trimAfterMs = 5000;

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

  view(buffer: CpuBuffer, offset: number, length: number): Uint8Array {
    if (!(offset >= 0 && length >= 0 && offset + length <= buffer.size))
      throw new RangeError(`${length} bytes at ${offset} lie outside a buffer of ${buffer.size}`);
    const address = buffer.address + offset;
    const start = address - (address % widestWindow);
    if (length > widestWindow || start === 0) return buffer.view(offset, length);
    const window =
      this.windows.get(start) ?? new Uint8Array(koffi.view(BigInt(start), 2 * widestWindow));
    this.windows.set(start, window);
    return window.subarray(address - start, address - start + length);
  }
}

/** Eight classes between powers of two, so at most an eighth is wasted. */
function sizeClass(bytes: number): number {
  const step = Math.max(alignment, 2 ** (Math.floor(Math.log2(bytes)) - 3));
  return Math.max(alignment, Math.ceil(bytes / step) * step);
}

export class Allocator {
  private readonly idle = new Map<number, number[]>();
  private idleBytes = 0;
  private stagger = 0;
  private trimTimer: NodeJS.Timeout | undefined;

  constructor(private readonly native: NativePool) {}

  allocate(bytes: number): CpuBuffer {
    const staggered = bytes >= staggering.fromBytes;
    if (staggered) this.stagger = (this.stagger + staggering.step) % staggering.period;
    const size = sizeClass(staggered ? bytes + staggering.period : bytes);
    const address = this.reuse(size) || this.native.allocate(size) || this.allocateAfterTrim(size);
    const offset = staggered ? this.stagger : 0;
    this.native.fence?.(address, size, offset, bytes);
    return new CpuBuffer(address + offset, bytes, () => this.giveBack(address, size));
  }

  private reuse(size: number): number | undefined {
    const address = this.idle.get(size)?.pop();
    if (address) this.idleBytes -= size;
    return address;
  }

  private allocateAfterTrim(size: number): number {
    this.trim();
    const address = this.native.allocate(size);
    if (address) return address;
    const message = `the system refused ${formatByteSize(size)} of memory`;
    throw new StatusError("RESOURCE_EXHAUSTED", message, "memory_limit");
  }

  private giveBack(address: number, size: number): void {
    this.native.fence?.(address, size, 0, 0);
    if (size > mostIdleBytes) {
      this.native.free(address, size);
      return;
    }
    if (this.idleBytes + size > mostIdleBytes) this.trim();
    const addresses = this.idle.get(size) ?? [];
    addresses.push(address);
    this.idle.set(size, addresses);
    this.idleBytes += size;
    this.trimTimer =
      this.trimTimer?.refresh() ?? setTimeout(() => this.trim(), trimAfterMs).unref();
  }

  private trim(): void {
    for (const [size, addresses] of this.idle) {
      for (const address of addresses) this.native.free(address, size);
    }
    this.idle.clear();
    this.idleBytes = 0;
  }
}
