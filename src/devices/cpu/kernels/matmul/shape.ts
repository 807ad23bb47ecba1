/** What a matmul kernel is specialised on, and the arguments that it takes. */

import type { Expr, Pointer } from "../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../core/shape.ts";
import { mostWalkedAxes, thinRows } from "../../../../ir/product.ts";
import { Layout } from "../step.ts";
import type { EpilogueTemplate } from "./epilogue.ts";
import type { Elements } from "./right.ts";

export const deepestBlock = 256;
export const tallestTile = 1032;
/** Rows of a transposed A that are packed together, so that whole cache lines are used. */
export const stripRows = 48;

/** With fewer sums than this, each multiply-add waits for the one before. */
export const leastSums = 10;

/** Blocks follow from `k` alone, since they decide the order of each sum. Each is whole words of half floats. */
export const blockDepthOf = (k: number): number =>
  2 * Math.ceil(k / Math.ceil(k / deepestBlock) / 2);

/** How many rows the kernel for a thin product holds. */
export const thinRowsFor = (m: number): number =>
  [1, thinRows / 2].find((count) => m <= count) ?? thinRows;

export interface Shape extends Elements {
  readonly lanes: number;
  /** The width of a panel, in vectors. */
  readonly vectors: number;
  /** Rows of sums that the micro-kernel holds. It divides `stripRows`. */
  readonly registerRows: number;
  /** How A lies: in dense rows, at any two strides, or along several axes. */
  readonly left: "rows" | "strided" | "windows";
  /** Whether B lies in dense columns. */
  readonly transposed: boolean;
  readonly inPanels?: boolean;
  readonly epilogue?: EpilogueTemplate;
}

/** A block of a matrix: its first element, and the strides between rows and between columns. */
export interface Matrix {
  readonly start: Pointer;
  readonly row: Expr;
  readonly column: Expr;
}

/** Byte offsets into a thread's scratch. */
export const scratchAt = {
  spill: 0,
  /** Packed rows of A, or the offsets of its rows and levels. */
  left: 4096,
  panels: 4096 + 2 * stripRows * deepestBlock * 8,
};

/** The axes of A's rows and depth count from the innermost. */
const walkNames = ["row", "depth"].flatMap((walk) =>
  allAxes(mostWalkedAxes).flatMap((axis) => [`${walk}Size${axis}`, `${walk}Stride${axis}`]),
);

const sizeNames = ["m", "n", "k", "tileRows", "tileColumns", "blockDepth", "bRow", "bColumn"];

/** The extras are what the epilogue loads and stores. */
export function matmulLayout(extras: number) {
  const extraNames = allAxes(extras).map((at) => `extraRow${at}`);
  return new Layout({
    sizes: [...sizeNames, ...walkNames, ...extraNames],
    buffers: ["a", "b", "c"],
    cursors: ["firstRow", "firstColumn", "aOffset", "bOffset", "cOffset"],
    extras,
  });
}
