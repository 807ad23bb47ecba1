/** Pooled buffers. The queue runs in order, so a freed buffer can serve the next plan at once. */

import { formatByteSize } from "../../core/byte-size.ts";
import { StatusError } from "../../core/status.ts";
import type { DeviceBuffer } from "../device.ts";
import { type Connection, roundedUp, usage } from "./connection.ts";

const leastBytes = 256;
const mostIdleBytes = 1 << 30;
const trimAfterMs = 5000;
/** Uploads and downloads pass through a second copy, of at most this size. */
const transferBytes = 1 << 26;

interface Allocation {
  readonly raw: GPUBuffer;
  /** WebGPU says only later whether it had room. */
  readonly verdict: Promise<StatusError | undefined>;
  granted: boolean;
}

export class WebGpuBuffer implements DeviceBuffer {
  readonly raw: GPUBuffer;
  /** The start of the word in which the last write ended. */
  private tail = new Uint8Array();

  constructor(
    private readonly connection: Connection,
    private readonly allocation: Allocation,
    readonly free: () => void,
  ) {
    this.raw = allocation.raw;
  }

  async whenGranted(): Promise<void> {
    const refusal = await this.allocation.verdict;
    if (refusal) throw refusal;
  }

  /** WebGPU writes whole words, so a write that starts inside one must follow the one before it. */
  write(offset: number, bytes: Uint8Array): void {
    const { connection } = this;
    const carried = offset % 4;
    const all = carried > 0 ? Buffer.concat([this.tail.subarray(0, carried), bytes]) : bytes;
    const whole = all.length - (all.length % 4);
    const put = (at: number, part: Uint8Array) =>
      connection.device.queue.writeBuffer(this.raw, offset - carried + at, part);
    this.tail = new Uint8Array(4);
    this.tail.set(all.subarray(whole));
    // A buffer that was refused reports that when it is used.
    connection.attempt(() => {
      for (let at = 0; at < whole; at += transferBytes)
        put(at, all.subarray(at, Math.min(whole, at + transferBytes)));
      if (whole < all.length) put(whole, this.tail);
    });
  }

  async read(offset: number, length: number): Promise<Uint8Array> {
    await this.whenGranted();
    const [start, end] = [offset - (offset % 4), roundedUp(offset + length, 4)];
    const parts: Uint8Array[] = [];
    for (let at = start; at < end; at += transferBytes)
      parts.push(await this.connection.download(this.raw, at, Math.min(transferBytes, end - at)));
    const all = parts.length === 1 ? parts[0] : Buffer.concat(parts);
    return all.subarray(offset - start, offset - start + length);
  }
}

const exhausted = (message: string) =>
  new StatusError("RESOURCE_EXHAUSTED", message, "memory_limit");

export class BufferPool {
  private readonly idle = new Map<number, Allocation[]>();
  private idleBytes = 0;
  private heldBytes = 0;
  private trimTimer: NodeJS.Timeout | undefined;

  constructor(private readonly connection: Connection) {}

  allocate(bytes: number): WebGpuBuffer {
    this.connection.requireAlive();
    const size = this.sizeClass(bytes);
    const reused = this.idle.get(size)?.pop();
    if (reused) this.idleBytes -= size;
    const allocation = reused ?? this.create(size);
    return new WebGpuBuffer(this.connection, allocation, () => this.giveBack(allocation, size));
  }

  /** Four classes between powers of two. */
  private sizeClass(bytes: number): number {
    const largest = this.connection.limits.bufferBytes;
    if (bytes > largest) {
      const [needed, limit] = [bytes, largest].map(formatByteSize);
      throw exhausted(`needs a buffer of ${needed}, but this GPU's largest is ${limit}`);
    }
    const step = Math.max(leastBytes, 2 ** (Math.floor(Math.log2(bytes)) - 2));
    return Math.min(largest, roundedUp(Math.max(1, bytes), step));
  }

  private create(size: number): Allocation {
    const { device, limits } = this.connection;
    if (this.heldBytes + size > limits.memoryBytes) this.trim();
    if (this.heldBytes + size > limits.memoryBytes) {
      const [needed, limit, used] = [size, limits.memoryBytes, this.heldBytes].map(formatByteSize);
      throw exhausted(`needs ${needed} of GPU memory, but there is ${limit}, with ${used} in use`);
    }
    const { value: raw, verdict } = this.connection.attempt(() =>
      device.createBuffer({ size, usage: usage.storage | usage.copySource | usage.copyTarget }),
    );
    this.heldBytes += size;
    const allocation = { raw, verdict, granted: false };
    void verdict.then((refusal) => {
      allocation.granted = !refusal;
      // Makes room for the next try.
      if (refusal) this.trim();
    });
    return allocation;
  }

  private giveBack(allocation: Allocation, size: number): void {
    if (!allocation.granted || size > mostIdleBytes) {
      this.destroy(allocation, size);
      return;
    }
    if (this.idleBytes + size > mostIdleBytes) this.trim();
    const alike = this.idle.get(size) ?? [];
    alike.push(allocation);
    this.idle.set(size, alike);
    this.idleBytes += size;
    this.trimTimer =
      this.trimTimer?.refresh() ?? setTimeout(() => this.trim(), trimAfterMs).unref();
  }

  private destroy({ raw }: Allocation, size: number): void {
    raw.destroy();
    this.heldBytes -= size;
  }

  private trim(): void {
    for (const [size, alike] of this.idle) for (const each of alike) this.destroy(each, size);
    this.idle.clear();
    this.idleBytes = 0;
  }
}
