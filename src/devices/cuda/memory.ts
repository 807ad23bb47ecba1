/** Buffers from the driver's stream-ordered pool, and copies through pinned memory. */

import koffi from "koffi";
import { formatByteSize } from "../../core/byte-size.ts";
import { asStatus, StatusError } from "../../core/status.ts";
import type { DeviceBuffer } from "../device.ts";
import { constants } from "./native/bindings.ts";
import { word } from "./native/library.ts";
import type { Stream } from "./stream.ts";

const stagingBytes = 32 << 20;
/** Small enough that the GPU fetches one piece while the next is being staged. */
const pieceBytes = 4 << 20;
const trimAfterMs = 5000;

export interface CudaBuffer extends DeviceBuffer {
  readonly address: bigint;
}

export class Memory {
  private readonly pool: bigint;
  private readonly stagingAddress: bigint;
  private readonly staging: Uint8Array;
  /** The GPU may still be using the staging area up to here. */
  private staged = 0;
  private trimTimer: NodeJS.Timeout | undefined;

  constructor(private readonly stream: Stream) {
    const { driver, adapter } = stream;
    this.pool = word((out) => driver.cuDeviceGetDefaultMemPool(out, adapter.handle));
    // The pool keeps what is freed for the next step, until the timer trims it.
    const all = BigUint64Array.of(2n ** 64n - 1n);
    driver.cuMemPoolSetAttribute(this.pool, constants.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, all);
    this.stagingAddress = word((out) => driver.cuMemHostAlloc(out, stagingBytes, 0));
    this.staging = new Uint8Array(koffi.view(this.stagingAddress, stagingBytes));
  }

  allocate(bytes: number): CudaBuffer {
    const { stream } = this;
    const address = this.reserve(bytes);
    /** The last copy that had to wait for its turn, and which the buffer must outlive. */
    let waiting: Promise<unknown> | undefined;
    return {
      address,
      write: (offset, given) => {
        stream.enter();
        const to = address + BigInt(offset);
        if (stream.isIdle && this.fits(given.length)) return this.stage(to, given);
        const copy = new Uint8Array(given);
        waiting = stream.inTurn(() => this.upload(to, copy)).catch((error) => stream.lose(error));
      },
      read: (offset, length) => {
        const read = stream.inTurn(() => this.download(address + BigInt(offset), length));
        waiting = read.catch(() => {});
        return read;
      },
      free: () => {
        if (waiting && !stream.isIdle) void waiting.then(() => this.release(address));
        else this.release(address);
      },
    };
  }

  /** Only for work whose turn it is. */
  async upload(to: bigint, bytes: Uint8Array): Promise<void> {
    for (let done = 0; done < bytes.length; done += pieceBytes) {
      const piece = bytes.subarray(done, done + pieceBytes);
      if (!this.fits(piece.length)) await this.drain();
      this.stage(to + BigInt(done), piece);
    }
  }

  /** Only for work whose turn it is. */
  async download(from: bigint, length: number): Promise<Uint8Array> {
    const { stream } = this;
    const bytes = new Uint8Array(length);
    stream.enter();
    for (let done = 0; done < length; done += stagingBytes) {
      const size = Math.min(stagingBytes, length - done);
      // The stream puts this after the uploads that are still to read the staging area.
      stream.driver.cuMemcpyDtoHAsync_v2(
        this.stagingAddress,
        from + BigInt(done),
        size,
        stream.handle,
      );
      await this.drain();
      bytes.set(this.staging.subarray(0, size), done);
    }
    return bytes;
  }

  /** Only for work whose turn it is, since nothing may be staged meanwhile. */
  async drain(): Promise<void> {
    await this.stream.drain();
    this.staged = 0;
  }

  private fits(length: number): boolean {
    return this.staged + length <= stagingBytes;
  }

  private stage(to: bigint, bytes: Uint8Array): void {
    if (bytes.length === 0) return;
    const { stream, staged } = this;
    this.staging.set(bytes, staged);
    // Small copies count as larger ones, so that too few are queued to fill the driver's queue.
    this.staged += Math.max(bytes.length, stagingBytes / 256);
    stream.driver.cuMemcpyHtoDAsync_v2(
      to,
      this.stagingAddress + BigInt(staged),
      bytes.length,
      stream.handle,
    );
  }

  private reserve(bytes: number): bigint {
    const { driver, handle } = this.stream;
    if (bytes === 0) return 0n;
    try {
      return word((out) => driver.cuMemAllocAsync(out, bytes, handle));
    } catch (error) {
      if (asStatus(error).code !== "RESOURCE_EXHAUSTED") throw error;
      const message = `the driver refused ${formatByteSize(bytes)} of GPU memory`;
      throw new StatusError("RESOURCE_EXHAUSTED", message, "memory_limit");
    }
  }

  private release(address: bigint): void {
    if (address === 0n) return;
    const { stream } = this;
    stream.unattended((driver) => driver.cuMemFreeAsync(address, stream.handle));
    const trim = () => stream.unattended((driver) => driver.cuMemPoolTrimTo(this.pool, 0));
    this.trimTimer = this.trimTimer?.refresh() ?? setTimeout(trim, trimAfterMs).unref();
  }
}
