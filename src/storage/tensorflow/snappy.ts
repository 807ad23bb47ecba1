/** Raw Snappy, with no framing. */

import protobuf from "protobufjs";
import { compressSync, uncompressSync } from "snappy";
import { damaged, parsing } from "../damage.ts";

/** The best that the format can do is to copy 64 bytes with a tag of three. */
const greatestRatio = 22;

export const compress = (bytes: Uint8Array): Buffer => compressSync(bytes);

/** What the block claims to hold, if that is possible. */
export function uncompressedLength(block: Uint8Array, mostBytes = Infinity): number {
  const claimed = parsing("a Snappy block", () => protobuf.Reader.create(block).uint32());
  if (claimed > Math.min(mostBytes, greatestRatio * block.length))
    throw damaged(`a Snappy block of ${block.length} bytes claims to hold ${claimed}`);
  return claimed;
}

/** The length that the block claims is checked before any memory is taken for it. */
export function uncompress(block: Uint8Array, mostBytes = Infinity): Buffer {
  uncompressedLength(block, mostBytes);
  return parsing("a Snappy block", () => uncompressSync(block, { asBuffer: true }) as Buffer);
}
