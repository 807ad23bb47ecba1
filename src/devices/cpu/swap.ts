/**
 * Moves buffers to a file, which is then mapped where they were. Their addresses and values stay,
 * so nothing else need know, and the system can drop their pages.
 */

import { randomUUID } from "node:crypto";
import { close, openSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import type { NativePool } from "./native/pool.ts";

interface Span {
  readonly address: number;
  readonly size: number;
}

/** Each one splits a mapping in three, and Linux gives a process about 65,000. */
const mostPagedOut = 16_384;

export class Swap {
  bytes = 0;
  /** The whole pages inside each buffer. */
  private readonly pagedOut = new Map<Span, Span>();
  private file: { readonly descriptor: number; size: number } | undefined;

  constructor(private readonly native: NativePool) {}

  /** Gives the bytes that it moved: none if the disk is full, or if a kernel has the buffer now. */
  pageOut(buffer: Span, folder: string): number {
    const { native, pagedOut } = this;
    const address = Math.ceil(buffer.address / native.pageBytes) * native.pageBytes;
    const end = buffer.address + buffer.size;
    const size = end - (end % native.pageBytes) - address;
    if (size <= 0 || pagedOut.size >= mostPagedOut || native.isUsing(buffer.address)) return 0;
    this.file ??= unnamedFile(folder);
    const { file } = this;
    if (!file || native.pageOut(address, size, file.descriptor, file.size) !== 0) return 0;
    pagedOut.set(buffer, { address, size });
    file.size += size;
    this.bytes += size;
    return size;
  }

  /** False if it stays in the file. */
  pageIn(buffer: Span): boolean {
    return !this.native.isUsing(buffer.address) && this.restore(buffer, true);
  }

  /** For a buffer that is being freed. False if its pages cannot be used again. */
  forget(buffer: Span): boolean {
    return this.bytes === 0 || this.restore(buffer, false);
  }

  private restore(buffer: Span, keepsValues: boolean): boolean {
    const pages = this.pagedOut.get(buffer);
    if (!pages) return true;
    if (this.native.pageIn(pages.address, pages.size, Number(keepsValues)) !== 0) return false;
    this.pagedOut.delete(buffer);
    this.bytes -= pages.size;
    if (this.bytes === 0 && this.file) {
      close(this.file.descriptor, () => {});
      this.file = undefined;
    }
    return true;
  }
}

/** It goes with the process, however that ends. */
function unnamedFile(folder: string): { descriptor: number; size: number } | undefined {
  const path = join(folder, `swap-${randomUUID()}`);
  try {
    const descriptor = openSync(path, "wx+", 0o600);
    unlinkSync(path);
    return { descriptor, size: 0 };
  } catch {
    return undefined;
  }
}
