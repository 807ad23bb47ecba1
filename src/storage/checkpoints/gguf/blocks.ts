/**
 * GGML's quantised blocks, each restated exactly in one of our own quantisations. The layouts are
 * those of `ggml-common.h` in llama.cpp. Codes are moved four at a time, as the bytes of a word.
 */

import type { Quantization } from "../../../core/encoding.ts";
import { decodeHalf } from "../../../core/half.ts";

/** One of GGML's blocks, which may be several of ours. */
export interface Parts {
  readonly quads: Uint32Array;
  readonly scales: Float32Array;
  readonly offsets: Float32Array;
}

export interface BlockType {
  readonly elements: number;
  readonly bytes: number;
  /** With a float16 scale, that is the block's first two bytes. */
  readonly quantization: Quantization;
  read(from: DataView, at: number, into: Parts): void;
}

const everyByte = 0x01010101;

const half = (from: DataView, at: number): number =>
  decodeHalf(from.getUint16(at, true), "float16");

/** `bits` bits of each of four bytes, from bit `shift` on. */
const fields = (from: DataView, at: number, shift: number, bits: number): number =>
  (from.getUint32(at, true) >>> shift) & (everyByte * (2 ** bits - 1));

/** Of 32 codes in 16 bytes, whose low nibbles are the first half. */
const nibbles = (from: DataView, at: number, quad: number): number =>
  fields(from, at + 4 * (quad & 3), quad & 4, 4);

/** The fifth bits of 32 codes lie in one word. The product moves each of four to its own byte. */
const fifthBits = (from: DataView, at: number, quad: number): number =>
  ((((from.getUint32(at, true) >>> (4 * quad)) & 15) * 0x00204081) & everyByte) << 4;

function ofThirtyTwo(
  bytes: number,
  format: Pick<Quantization, "bits" | "hasOffsets">,
  quadAt: (from: DataView, at: number, quad: number) => number,
): BlockType {
  return {
    elements: 32,
    bytes,
    quantization: { ...format, block: 32, scale: "float16" },
    read(from, at, { quads, scales, offsets }) {
      scales[0] = half(from, at);
      if (format.hasOffsets) offsets[0] = half(from, at + 2);
      for (let quad = 0; quad < 8; quad++) quads[quad] = quadAt(from, at, quad);
    },
  };
}

/** Eight blocks, with a 6-bit scale and minimum each in 12 bytes, and two floats that multiply those. */
function withMinimums(hasFifthBits: boolean): BlockType {
  const codesAt = hasFifthBits ? 48 : 16;
  return {
    elements: 256,
    bytes: codesAt + 128,
    quantization: { bits: hasFifthBits ? 8 : 4, block: 32, scale: "float32", hasOffsets: true },
    read(from, at, { quads, scales, offsets }) {
      const sixBits = (block: number, which: 0 | 1): number => {
        const first = from.getUint8(at + 4 + 4 * which + (block & 3));
        if (block < 4) return first & 63;
        return ((from.getUint8(at + 8 + block) >> (4 * which)) & 15) | ((first >> 6) << 4);
      };
      for (let block = 0; block < 8; block++) {
        scales[block] = half(from, at) * sixBits(block, 0);
        offsets[block] = -half(from, at + 2) * sixBits(block, 1);
        for (let quad = 0; quad < 8; quad++) {
          const low = fields(from, at + codesAt + 32 * (block >> 1) + 4 * quad, 4 * (block & 1), 4);
          const high = hasFifthBits ? fields(from, at + 16 + 4 * quad, block, 1) : 0;
          quads[8 * block + quad] = low | (high << 4);
        }
      }
    },
  };
}

/** Low nibbles, high pairs of bits, an int8 scale for each 16 codes, and a float that multiplies those. */
const sixBitCodes: BlockType = {
  elements: 256,
  bytes: 210,
  quantization: { bits: 8, block: 16, scale: "float32", hasOffsets: false },
  read(from, at, { quads, scales }) {
    for (let block = 0; block < 16; block++)
      scales[block] = half(from, at + 208) * from.getInt8(at + 192 + block);
    for (let quad = 0; quad < 64; quad++) {
      const [side, quarter, place] = [quad >> 5, (quad >> 3) & 3, 4 * (quad & 7)];
      const low = fields(from, at + 64 * side + 32 * (quarter & 1) + place, 4 * (quarter >> 1), 4);
      const high = fields(from, at + 128 + 32 * side + place, 2 * quarter, 2);
      quads[quad] = (low | (high << 4)) + (128 - 32) * everyByte;
    }
  },
};

export const blockTypes: Readonly<Partial<Record<string, BlockType>>> = {
  Q4_0: ofThirtyTwo(18, { bits: 4, hasOffsets: false }, (from, at, quad) =>
    nibbles(from, at + 2, quad),
  ),
  Q4_1: ofThirtyTwo(20, { bits: 4, hasOffsets: true }, (from, at, quad) =>
    nibbles(from, at + 4, quad),
  ),
  Q5_0: ofThirtyTwo(
    22,
    { bits: 8, hasOffsets: false },
    (from, at, quad) =>
      (nibbles(from, at + 6, quad) | fifthBits(from, at + 2, quad)) + (128 - 16) * everyByte,
  ),
  Q5_1: ofThirtyTwo(
    24,
    { bits: 8, hasOffsets: true },
    (from, at, quad) => nibbles(from, at + 8, quad) | fifthBits(from, at + 4, quad),
  ),
  Q8_0: ofThirtyTwo(
    34,
    { bits: 8, hasOffsets: false },
    (from, at, quad) => from.getUint32(at + 2 + 4 * quad, true) ^ (128 * everyByte),
  ),
  Q4_K: withMinimums(false),
  Q5_K: withMinimums(true),
  Q6_K: sixBitCodes,
};
