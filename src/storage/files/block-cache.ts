/** Keeps aligned blocks of remote files in memory, so that small reads do not each cost a request. */

import { LRUCache } from "lru-cache";
import { StatusError } from "../../core/status.ts";

export interface BlockCacheOptions {
  readonly blockBytes: number;
  readonly mostBytes: number;
  /** A file is fetched again once a block of it is older than this. 0 is never. */
  readonly staleSeconds?: number;
  readonly seconds?: () => number;
}

/** Gives fewer bytes only at the end of the file. */
export type Fetcher = (offset: number, length: number) => Promise<Uint8Array>;

/** A new record starts each time that a file is dropped, so a late fetch cannot bring old bytes back. */
interface CachedFile {
  readonly name: string;
  readonly id: number;
  readonly signature: string;
  readonly offsets: Set<number>;
  readonly fetches: Map<number, Promise<Uint8Array>>;
}

interface Block {
  readonly file: CachedFile;
  readonly offset: number;
  readonly bytes: Uint8Array;
  readonly fetchedAt: number;
}

const keyOf = ({ id }: CachedFile, offset: number): string => `${id} ${offset}`;

export class BlockCache {
  private readonly files = new Map<string, CachedFile>();
  private readonly blocks: LRUCache<string, Block>;
  private readonly seconds: () => number;
  private filesSeen = 0;

  constructor(private readonly options: BlockCacheOptions) {
    this.seconds = options.seconds ?? (() => performance.now() / 1000);
    this.blocks = new LRUCache({
      max: 65_536,
      maxSize: Math.max(1, options.mostBytes),
      sizeCalculation: ({ bytes }) => Math.max(1, bytes.length),
      dispose: ({ file, offset }) => {
        file.offsets.delete(offset);
        this.forgetIfEmpty(file);
      },
    });
    if (options.staleSeconds) setInterval(() => this.sweep(), 1000).unref();
  }

  get bytes(): number {
    return this.blocks.calculatedSize;
  }

  /** Gives how many bytes were read, which is fewer across the end. Another `signature` drops the file. */
  async read(
    name: string,
    signature: string,
    offset: number,
    into: Uint8Array,
    fetch: Fetcher,
  ): Promise<number> {
    const { blockBytes, mostBytes } = this.options;
    if (into.length === 0) return 0;
    if (blockBytes === 0 || into.length > mostBytes) {
      const bytes = await fetch(offset, into.length);
      into.set(bytes);
      return bytes.length;
    }
    const first = offset - (offset % blockBytes);
    const starts = Array.from(
      { length: Math.ceil((offset + into.length - first) / blockBytes) },
      (_, at) => first + at * blockBytes,
    );
    const blocks = await Promise.all(
      starts.map((start) => this.block(name, signature, start, fetch)),
    );
    if (offset >= first + blocks[0].length)
      throw new StatusError("OUT_OF_RANGE", `offset ${offset} is past its end`);
    let filled = 0;
    for (const [at, bytes] of blocks.entries()) {
      const start = offset + filled - starts[at];
      const part = bytes.subarray(start, start + into.length - filled);
      into.set(part, filled);
      filled += part.length;
      if (bytes.length < blockBytes) break;
    }
    return filled;
  }

  remove(name: string): void {
    const file = this.files.get(name);
    this.files.delete(name);
    for (const offset of [...(file?.offsets ?? [])])
      this.blocks.delete(keyOf(file as CachedFile, offset));
  }

  /** Drops each file that has a stale block. */
  sweep(): void {
    for (const block of [...this.blocks.values()]) {
      if (this.isStale(block)) this.remove(block.file.name);
    }
  }

  private block(
    name: string,
    signature: string,
    offset: number,
    fetch: Fetcher,
  ): Uint8Array | Promise<Uint8Array> {
    const known = this.files.get(name);
    const cached = known && this.blocks.get(keyOf(known, offset));
    if (known && (known.signature !== signature || (cached && this.isStale(cached))))
      this.remove(name);
    else if (cached) return cached.bytes;
    const file = this.files.get(name) ?? {
      name,
      id: this.filesSeen++,
      signature,
      offsets: new Set(),
      fetches: new Map(),
    };
    this.files.set(name, file);
    const fetching =
      file.fetches.get(offset) ??
      fetch(offset, this.options.blockBytes)
        .then((bytes) => this.keep({ file, offset, bytes, fetchedAt: this.seconds() }))
        .finally(() => {
          file.fetches.delete(offset);
          this.forgetIfEmpty(file);
        });
    file.fetches.set(offset, fetching);
    return fetching;
  }

  private keep(block: Block): Uint8Array {
    const { file, offset, bytes } = block;
    if (bytes.length < this.options.blockBytes && [...file.offsets].some((other) => other > offset))
      throw new StatusError("INTERNAL", "it ends before a block that was read from it");
    if (this.files.get(file.name) !== file || bytes.length === 0) return bytes;
    this.blocks.set(keyOf(file, offset), block);
    if (this.blocks.has(keyOf(file, offset))) file.offsets.add(offset);
    return bytes;
  }

  private isStale({ fetchedAt }: Block): boolean {
    const { staleSeconds = 0 } = this.options;
    return staleSeconds > 0 && this.seconds() - fetchedAt > staleSeconds;
  }

  private forgetIfEmpty(file: CachedFile): void {
    const isEmpty = file.offsets.size === 0 && file.fetches.size === 0;
    if (isEmpty && this.files.get(file.name) === file) this.files.delete(file.name);
  }
}
