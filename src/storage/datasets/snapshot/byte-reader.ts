/** Reads exact lengths from a stream of chunks. */

import { damaged } from "../../damage.ts";

export type Chunks = AsyncIterable<Uint8Array>;

export class ByteReader {
  position = 0;
  private readonly chunks: AsyncIterator<Uint8Array>;
  private chunk: Uint8Array = new Uint8Array();
  private at = 0;

  constructor(chunks: Chunks) {
    this.chunks = chunks[Symbol.asyncIterator]();
  }

  /** The next bytes if they are all at hand, as a view that is good until the next call. */
  view(length: number): Uint8Array | undefined {
    if (this.at + length > this.chunk.length) return undefined;
    this.at += length;
    this.position += length;
    return this.chunk.subarray(this.at - length, this.at);
  }

  async hasMore(): Promise<boolean> {
    while (this.at === this.chunk.length) {
      const { done, value } = await this.chunks.next();
      if (done) return false;
      // A Buffer's own `subarray` is several times slower, and its `slice` does not copy.
      [this.chunk, this.at] = [new Uint8Array(value.buffer, value.byteOffset, value.length), 0];
    }
    return true;
  }

  /** Fills `into`, and shows `each` the pieces as they come. */
  async read<T extends Uint8Array>(into: T, each?: (piece: Uint8Array) => void): Promise<T> {
    for (let filled = 0; filled < into.length; ) {
      if (!(await this.hasMore())) throw damaged("it is cut short");
      const length = Math.min(into.length - filled, this.chunk.length - this.at);
      const piece = this.view(length) as Uint8Array;
      each?.(piece);
      into.set(piece, filled);
      filled += length;
    }
    return into;
  }

  close(): void {
    this.chunks.return?.().catch(() => {});
  }
}
