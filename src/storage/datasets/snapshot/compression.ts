/** The compression around a file of records. TensorFlow does not record which it used. */

import { pipeline, type Transform } from "node:stream";
import { createGzip, createUnzip } from "node:zlib";
import { StatusError } from "../../../core/status.ts";
import { damaged } from "../../damage.ts";
import * as snappy from "../../tensorflow/snappy.ts";
import type { Allowance } from "../allowance.ts";
import { ByteReader, type Chunks } from "./byte-reader.ts";
import { isRecordHeader } from "./records.ts";

export const compressions = ["GZIP", "SNAPPY"] as const;
export type Compression = (typeof compressions)[number];

/** TensorFlow cannot read a Snappy block that is over 256K, compressed or not. */
const snappyBlockBytes = 128 << 10;
const zlibOptions = { chunkSize: 128 << 10 };
/** What a stream of either kind holds while it works. */
export const workingBytes = 768 << 10;

const greatestRatios = { none: 1, deflate: 1032, snappy: 22 };

/**
 * A plain file starts with a checksummed length, which another matches once in 2^32 times. A Snappy
 * file could start as a deflated one does only if its first block were over 500M.
 */
function kindOf(head: Uint8Array): keyof typeof greatestRatios {
  if (head.length === 0 || isRecordHeader(head)) return "none";
  const magic = (head[0] << 8) | head[1];
  const isZlib = head[0] === 0x78 && magic % 31 === 0;
  return magic === 0x1f8b || isZlib ? "deflate" : "snappy";
}

function through(chunks: Chunks, stream: Transform): Chunks {
  // An error anywhere destroys the stream with it, and so reaches whoever reads that.
  return pipeline(chunks, stream, () => {});
}

async function* inflated(chunks: Chunks): Chunks {
  try {
    yield* through(chunks, createUnzip(zlibOptions));
  } catch (error) {
    if (error instanceof StatusError) throw error;
    throw damaged(`its compressed data is damaged (${(error as Error).message})`);
  }
}

async function* unsnapped(chunks: Chunks, size: number, allowance: Allowance): Chunks {
  const input = new ByteReader(chunks);
  const header = Buffer.alloc(4);
  try {
    while (await input.hasMore()) {
      await input.read(header);
      const length = header.readUInt32BE();
      if (length === 0 || length > size - input.position)
        throw damaged(
          input.position === header.length
            ? "it starts with neither a record nor a whole block of compressed ones"
            : "it is cut short, or the size of a Snappy block is damaged",
        );
      allowance.charge(length);
      let charged = length;
      try {
        const block = Buffer.allocUnsafeSlow(length);
        await input.read(block);
        const claimed = snappy.uncompressedLength(block);
        allowance.charge(claimed);
        charged += claimed;
        yield snappy.uncompress(block);
      } finally {
        allowance.refund(charged);
      }
    }
  } finally {
    input.close();
  }
}

/** `head` is the first 12 bytes of a file of `size`. `mostBytes` bounds what it can hold. */
export function decompressed(
  chunks: Chunks,
  head: Uint8Array,
  size: number,
  allowance: Allowance,
): { chunks: Chunks; mostBytes: number } {
  const kind = kindOf(head);
  const mostBytes = size * greatestRatios[kind];
  if (kind === "none") return { chunks, mostBytes };
  return {
    chunks: kind === "deflate" ? inflated(chunks) : unsnapped(chunks, size, allowance),
    mostBytes,
  };
}

async function* snapped(chunks: Chunks): Chunks {
  for await (const chunk of chunks) {
    const framed = [];
    for (let at = 0; at < chunk.length; at += snappyBlockBytes) {
      const block = snappy.compress(chunk.subarray(at, at + snappyBlockBytes));
      const header = Buffer.alloc(4);
      header.writeUInt32BE(block.length);
      framed.push(header, block);
    }
    yield Buffer.concat(framed);
  }
}

export function compressed(chunks: Chunks, compression: Compression | null): Chunks {
  if (compression === null) return chunks;
  return compression === "GZIP" ? through(chunks, createGzip(zlibOptions)) : snapped(chunks);
}
