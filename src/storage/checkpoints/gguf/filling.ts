/** Brings rows of GGML's blocks into memory: as a quantised matrix, or else as float32. */

import { panelColumns, sectionsOf, zeroOf } from "../../../core/encoding.ts";
import { elementCount, type Shape } from "../../../core/shape.ts";
import type { OpenFile } from "../../files/file.ts";
import type { Memory } from "../checkpoint.ts";
import { chunksIn, type Job } from "../job.ts";
import type { BlockType, Parts } from "./blocks.ts";

/** Of the file, in one piece of work on the event loop. */
const pieceBytes = 1 << 20;

export interface Blocks {
  readonly file: OpenFile;
  readonly start: number;
  readonly type: BlockType;
  readonly shape: Shape;
}

function partsFor({ elements, quantization }: BlockType): Parts {
  const floats = () => new Float32Array(elements / quantization.block);
  return { quads: new Uint32Array(elements / 4), scales: floats(), offsets: floats() };
}

async function read(
  { file, start, type }: Blocks,
  first: number,
  count: number,
): Promise<DataView> {
  const { buffer, byteOffset, length } = await file.read(
    start + first * type.bytes,
    count * type.bytes,
  );
  return new DataView(buffer, byteOffset, length);
}

/** Each row becomes a column of a panel; see `core/encoding.ts`. */
export async function fillQuantized(blocks: Blocks, memory: Memory, job: Job): Promise<void> {
  const {
    type,
    shape: [rows, depth],
  } = blocks;
  const [{ bits, scale, hasOffsets }, inRow] = [type.quantization, depth / type.elements];
  const [sections, parts] = [sectionsOf(depth, type.quantization), partsFor(type)];
  const { quads, scales, offsets } = parts;
  const rowsAtOnce = panelColumns * Math.ceil(pieceBytes / (panelColumns * inRow * type.bytes));
  const codeWords = (quads.length * bits) / 8;
  for (const [first, count] of chunksIn(rows, rowsAtOnce)) {
    const from = await read(blocks, first * inRow, count * inRow);
    const padded = panelColumns * Math.ceil(count / panelColumns);
    const { buffer, byteOffset, length } = memory
      .view(4 * first * sections.end, 4 * padded * sections.end)
      .fill(0);
    const words = new Uint32Array(buffer, byteOffset, length / 4);
    const floats = new Float32Array(buffer, byteOffset, length / 4);
    for (let row = 0; row < count; row++) {
      const lane = row % panelColumns;
      const wordAt = (word: number) => (row - lane) * sections.end + word * panelColumns + lane;
      for (let block = 0; block < inRow; block++) {
        const at = (row * inRow + block) * type.bytes;
        type.read(from, at, parts);
        if (scale === "float16")
          words[wordAt(block >> 1)] |= from.getUint16(at, true) << (16 * (block & 1));
        for (let own = 0; own < scales.length; own++) {
          const place = block * scales.length + own;
          if (scale === "float32") floats[wordAt(place)] = scales[own];
          if (hasOffsets) floats[wordAt(sections.offsets + place)] = offsets[own];
        }
        const codes = wordAt(sections.codes + block * codeWords);
        for (let word = 0; word < codeWords; word++)
          words[codes + word * panelColumns] =
            bits === 8 ? quads[word] : quads[2 * word] | (quads[2 * word + 1] << 4);
      }
    }
    await job.step(length);
  }
}

export async function fillFloats(blocks: Blocks, memory: Memory, job: Job): Promise<void> {
  const { type, shape } = blocks;
  const { elements, quantization } = type;
  const parts = partsFor(type);
  const [codes, zero] = [new Uint8Array(parts.quads.buffer), zeroOf(quantization)];
  const atOnce = Math.ceil(pieceBytes / type.bytes);
  for (const [first, count] of chunksIn(elementCount(shape) / elements, atOnce)) {
    const from = await read(blocks, first, count);
    const { buffer, byteOffset, length } = memory.view(4 * first * elements, 4 * count * elements);
    const floats = new Float32Array(buffer, byteOffset, length / 4);
    for (let block = 0; block < count; block++) {
      type.read(from, block * type.bytes, parts);
      for (let at = 0; at < elements; at++) {
        const own = Math.floor(at / quantization.block);
        floats[block * elements + at] =
          Math.fround(parts.scales[own] * (codes[at] - zero)) + parts.offsets[own];
      }
    }
    await job.step(length);
  }
}
