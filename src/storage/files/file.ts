/** An open file, as the formats read it. */

import { foreignError, StatusError } from "../../core/status.ts";
import type { BlockCache } from "./block-cache.ts";
import type { FileReader } from "./file-system.ts";

/** A longer read gains nothing from the cache, and would push headers and indices out of it. */
const longestCachedRead = 4 << 20;

/** Rethrows an error with the file's name before it. */
export const naming =
  (uri: string) =>
  (error: unknown): never => {
    if (error instanceof StatusError) throw error.within(uri);
    throw foreignError(uri, error, "UNAVAILABLE");
  };

export class OpenFile {
  readonly size: number;
  readonly signature: string;

  constructor(
    readonly uri: string,
    private readonly reader: FileReader,
    private readonly cache: BlockCache | undefined,
  ) {
    this.size = reader.size;
    this.signature = reader.signature;
  }

  /** Fills `into`. Past the end that is OUT_OF_RANGE, and nothing is read. */
  async readInto(offset: number, into: Uint8Array): Promise<void> {
    const { uri, reader, cache } = this;
    this.requireRange(offset, into.length);
    if (into.length === 0) return;
    // With no signature, nothing would tell the cache of a new version.
    const reading =
      cache && reader.signature && into.length <= longestCachedRead
        ? cache.read(uri, `${reader.size} ${reader.signature}`, offset, into, (at, length) =>
            this.fetch(at, length),
          )
        : reader.read(offset, into);
    await reading.catch(naming(uri));
  }

  /** The range is checked before any memory is taken for it. */
  async read(offset = 0, length = this.size - offset): Promise<Buffer> {
    this.requireRange(offset, length);
    const bytes = Buffer.allocUnsafeSlow(length);
    await this.readInto(offset, bytes);
    return bytes;
  }

  async *chunks(chunkBytes = 8 << 20): AsyncGenerator<Buffer> {
    for (let at = 0; at < this.size; at += chunkBytes)
      yield this.read(at, Math.min(chunkBytes, this.size - at));
  }

  close(): Promise<void> {
    return this.reader.close();
  }

  private async fetch(offset: number, most: number): Promise<Uint8Array> {
    const bytes = new Uint8Array(Math.max(0, Math.min(most, this.size - offset)));
    if (bytes.length > 0) await this.reader.read(offset, bytes);
    return bytes;
  }

  private requireRange(offset: number, length: number): void {
    const isWhole = Number.isSafeInteger(offset) && Number.isSafeInteger(length);
    if (isWhole && offset >= 0 && length >= 0 && offset + length <= this.size) return;
    const message = `${this.uri}: has ${this.size} bytes, so ${length} cannot be read at ${offset}`;
    throw new StatusError("OUT_OF_RANGE", message);
  }
}
