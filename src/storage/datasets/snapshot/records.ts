/** TensorFlow's records: a 64-bit length, its checksum, the payload, and its checksum. */

import { damaged } from "../../damage.ts";
import { crc32c, masked, maskedCrc } from "../../tensorflow/checksum.ts";
import type { Allowance } from "../allowance.ts";
import { ByteReader, type Chunks } from "./byte-reader.ts";
import { mostRecordBytes } from "./tensor-proto.ts";

export const headerBytes = 12;
const footerBytes = 4;

const wordAt = (bytes: Uint8Array, at: number): number =>
  (bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24)) >>> 0;

export const isRecordHeader = (bytes: Uint8Array): boolean =>
  bytes.length >= headerBytes && maskedCrc(bytes.subarray(0, 8)) === wordAt(bytes, 8);

export class RecordReader {
  private readonly input: ByteReader;

  /** `mostBytes` is the most that the chunks can come to. */
  constructor(
    chunks: Chunks,
    private readonly mostBytes: number,
    private readonly allowance: Allowance,
  ) {
    this.input = new ByteReader(chunks);
  }

  hasMore(): Promise<boolean> {
    return this.input.hasMore();
  }

  /** The payload is the caller's own, and its length has been charged. */
  async read(): Promise<Uint8Array> {
    const { input } = this;
    const header = input.view(headerBytes) ?? (await input.read(new Uint8Array(headerBytes)));
    if (!isRecordHeader(header)) throw damaged("a record's length does not match its checksum");
    const length = wordAt(header, 0) + wordAt(header, 4) * 2 ** 32;
    if (length > Math.min(mostRecordBytes, this.mostBytes - input.position))
      throw damaged(`it is cut short, or a record wrongly claims ${length} bytes`);
    this.allowance.charge(length);
    const whole = input.view(length);
    let crc = whole ? crc32c(whole) : 0;
    const payload =
      whole?.slice() ??
      (await input.read(new Uint8Array(length), (piece) => {
        crc = crc32c(piece, crc);
      }));
    const footer = input.view(footerBytes) ?? (await input.read(new Uint8Array(footerBytes)));
    if (masked(crc) !== wordAt(footer, 0)) throw damaged("its bytes do not match their checksum");
    return payload;
  }

  close(): void {
    this.input.close();
  }
}

export const writtenChunkBytes = 512 << 10;

/** Packs records into chunks. */
export class RecordWriter {
  private chunk = Buffer.allocUnsafeSlow(writtenChunkBytes);
  private filled = 0;
  private readonly frame = Buffer.alloc(headerBytes);

  /** Gives the chunks that the record fills. */
  *add(prefix: Uint8Array, pieces: Iterable<Uint8Array>, pieceBytes: number): Iterable<Uint8Array> {
    const { frame } = this;
    frame.writeUInt32LE(prefix.length + pieceBytes);
    frame.writeUInt32LE(maskedCrc(frame.subarray(0, 8)), 8);
    yield* this.copy(frame);
    yield* this.copy(prefix);
    let crc = crc32c(prefix);
    for (const piece of pieces) {
      for (let at = 0; at < piece.length; at += writtenChunkBytes) {
        const part = piece.subarray(at, at + writtenChunkBytes);
        crc = crc32c(part, crc);
        yield* this.copy(part);
      }
    }
    frame.writeUInt32LE(masked(crc));
    yield* this.copy(frame.subarray(0, footerBytes));
  }

  /** What is left after the last record. */
  rest(): Uint8Array {
    return this.chunk.subarray(0, this.filled);
  }

  /** Of no more than a chunk. Gives the chunk that it has filled, if any. */
  private copy(bytes: Uint8Array): Uint8Array[] {
    const { chunk, filled } = this;
    const room = chunk.length - filled;
    if (bytes.length <= room) {
      chunk.set(bytes, filled);
      this.filled += bytes.length;
      return [];
    }
    chunk.set(bytes.subarray(0, room), filled);
    this.chunk = Buffer.allocUnsafeSlow(writtenChunkBytes);
    this.chunk.set(bytes.subarray(room));
    this.filled = bytes.length - room;
    return [chunk];
  }
}
