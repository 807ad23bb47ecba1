/**
 * How a matrix of weights lies when it is not dense. Each column, meaning the numbers that one
 * result of a product sums over, is a run of 32-bit words. A panel holds 16 columns, word by word,
 * so one vector has the same word of each. Columns past the last are zero.
 *
 * A packed column is its own elements. A quantised one has the scales of its blocks, then their
 * offsets if it has any, and then its codes. Files hold this layout, so it must not change.
 */

import { bytesOf, isFloat } from "./dtype.ts";
import { elementCount, type Shape } from "./shape.ts";
import { formatSpec, type KnownSpec } from "./spec.ts";
import { invalid, quote } from "./status.ts";

export const panelColumns = 16;

/** Every block is a multiple of this. */
export const leastBlock = 16;

const scaleDTypes = ["bfloat16", "float16", "float32"] as const;

/** A value is `scale * (code - zeroOf(this))`, plus its block's float32 offset if there are any. */
export interface Quantization {
  readonly bits: 4 | 8;
  readonly block: number;
  readonly scale: (typeof scaleDTypes)[number];
  /** Codes are then under 128. */
  readonly hasOffsets: boolean;
}

export interface Encoding {
  /** The axis that columns run along. A convolution's packed filters have 0, for all but their last. */
  readonly axis: 0 | 1;
  /** Absent if the matrix is only packed. */
  readonly quantization?: Quantization;
}

export const zeroOf = ({ bits, hasOffsets }: Quantization): number =>
  hasOffsets ? 0 : 2 ** (bits - 1);

/** Where a word holds each of its codes. Masking every other nibble gives four that are in a row. */
export const codeShifts = { 4: [0, 8, 16, 24, 4, 12, 20, 28], 8: [0, 8, 16, 24] } as const;

/** Where the parts of a quantised column begin, and where it ends, in words. */
export function sectionsOf(depth: number, { bits, block, scale, hasOffsets }: Quantization) {
  const offsets = Math.ceil(((depth / block) * bytesOf(scale)) / 4);
  const codes = offsets + (hasOffsets ? depth / block : 0);
  return { offsets, codes, end: codes + (depth * bits) / 32 };
}

export const sidesOf = (shape: Shape, { axis }: Encoding): [depth: number, columns: number] =>
  axis === 0 ? [elementCount(shape.slice(0, -1)), shape[shape.length - 1]] : [shape[1], shape[0]];

/** As `[panels, words, 16, elements in a word]`. Without an encoding, it is the tensor's own. */
export function bufferSpec(spec: KnownSpec, encoding: Encoding | undefined): KnownSpec {
  if (!encoding) return spec;
  const [[depth, columns], { quantization }] = [sidesOf(spec.shape, encoding), encoding];
  const dtype = quantization ? "uint32" : spec.dtype;
  const inWord = 4 / bytesOf(dtype);
  const words = quantization ? sectionsOf(depth, quantization).end : depth / inWord;
  return { dtype, shape: [Math.ceil(columns / panelColumns), words, panelColumns, inWord] };
}

export function requireBlocks(size: number | null, block: number, subject: string): void {
  if (block % leastBlock !== 0)
    throw invalid(`a block must be a multiple of ${leastBlock}, got ${block} for ${subject}`);
  if (size !== null && size % block !== 0)
    throw invalid(`blocks of ${block} do not fit the axis of size ${size} in ${subject}`);
}

/** From a file, so nothing is taken on trust. */
export function parseQuantized(given: unknown, spec: KnownSpec): Encoding {
  const { axis, quantization } = Object(given);
  const { bits, block, scale, hasOffsets } = Object(quantization);
  const isKnown =
    [0, 1].includes(axis) &&
    [4, 8].includes(bits) &&
    Number.isSafeInteger(block) &&
    block > 0 &&
    scaleDTypes.includes(scale) &&
    typeof hasOffsets === "boolean";
  if (!isKnown) throw invalid(`${quote(given)} is no known quantisation`);
  const { dtype, shape } = spec;
  if (shape.length !== 2 || shape.includes(0) || !isFloat(dtype) || bytesOf(dtype) > 4)
    throw invalid(`${formatSpec(spec)} cannot be quantised`);
  requireBlocks(shape[axis], block, formatSpec(spec));
  return { axis, quantization: { bits, block, scale, hasOffsets } };
}
