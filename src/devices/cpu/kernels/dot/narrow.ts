/** Products of bfloat16, summed in float32, and of bytes, summed in int32, by dot instructions. */

import type { FusedKernel } from "../../../../compiler/kernel.ts";
import type { Expr, LoopBuilder } from "../../../../compiler/loop/builder.ts";
import { aligned } from "../../../../compiler/memory.ts";
import { bytesOf } from "../../../../core/dtype.ts";
import { panelColumns } from "../../../../core/encoding.ts";
import { elementCount } from "../../../../core/shape.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { productOf, thinRows } from "../../../../ir/product.ts";
import type { CpuTarget } from "../../toolchain.ts";
import { lanesFor } from "../fused.ts";
import type { Step, StepContext } from "../step.ts";
import { roundUp } from "../step.ts";
import { type ByteMethod, byteMethodOf, dotBytes } from "./bytes.ts";
import { type Block, dotStep, type Summation } from "./frame.ts";
import { groupSide, Tiles, tileSide } from "./tiles.ts";
import { batchStrides, type Lines, panelsStep, rowsStep } from "./words.ts";

interface Shape {
  /** For bytes, B is then of the other kind. */
  readonly left: "bfloat16" | "int8" | "uint8";
  readonly method: ByteMethod;
  readonly hasTiles: boolean;
}

const tileDots = {
  bfloat16: "tileDotBfloat16",
  int8: "tileDotSignedUnsigned",
  uint8: "tileDotUnsignedSigned",
} as const;

function summation(
  code: LoopBuilder,
  { left, method, hasTiles }: Shape,
  block: Block,
  { words, rowWords }: Record<"words" | "rowWords", Expr>,
): Summation {
  const { lanes } = block;
  const tiles = hasTiles ? new Tiles(code, block, tileDots[left]) : undefined;
  const tiled = tiles ? words.and(-tileSide) : code.index(0);
  const dot = (sums: Expr, a: Expr, b: Expr): Expr => {
    if (left === "bfloat16") return code.machine("dotBfloat16", [sums, a, b]);
    return left === "uint8" ? dotBytes(method, sums, a, b) : dotBytes(method, sums, b, a);
  };
  return {
    groupRows: tiles && groupSide,
    prepare: (firstRow, vectors) => tiles?.multiply(firstRow, rowWords, vectors, tiled),
    end: () => tiles?.release(),
    sums({ rows, vectors }, top) {
      const sums = rows.map((_, row) =>
        vectors.map((_, at) =>
          code.mutable(tiles?.sumsAt(top.add(row), at) ?? code.literal(0, block)),
        ),
      );
      code.for(tiled, words, 1, (word) => {
        const bs = vectors.map((start) => start.load(word.mul(panelColumns), lanes));
        for (const [row, start] of rows.entries()) {
          const a = start.load(word).widen(lanes);
          for (const [at, sum] of sums[row].entries()) sum.set(dot(sum, a, bs[at]));
        }
      });
      if (left === "bfloat16") return sums;
      return rows.map((start, row) => sums[row].map((sum) => sum.add(start.load(rowWords.sub(1)))));
    },
  };
}

/** It goes by sizes that a transposed product shares, since its sums have an order of their own. */
export function isNarrow(node: PrimitiveNode, { extensions }: CpuTarget): boolean {
  if (bytesOf(node.operands[0].node.dtype) === 1 && node.dtype === "int32") return true;
  const { m, n, isBfloat16 } = productOf(node);
  return !!isBfloat16 && extensions.includes("avx512bf16") && Math.min(m, n) > thinRows;
}

function blockFor({ left, method, hasTiles }: Shape, m: number, target: CpuTarget): Block {
  const dtype = left === "bfloat16" ? "float32" : "int32";
  const lanes = lanesFor([dtype], target);
  if (hasTiles) return { dtype, lanes, rows: 8, vectors: 2 };
  const vectors = target.vectorRegisters / 8;
  // Without one instruction for a dot, its steps need registers too.
  return {
    dtype,
    lanes,
    rows: m === 1 ? 1 : left === "bfloat16" || method === "vnni" ? 6 : 4,
    vectors,
  };
}

export function narrowSteps(
  node: PrimitiveNode,
  epilogue: FusedKernel | undefined,
  context: StepContext,
): Step[] {
  const { target } = context;
  const { batch, m, n, k, rows, depth, isBfloat16, inPanels } = productOf(node);
  const [a, b] = node.operands;
  const left = isBfloat16 ? "bfloat16" : (a.node.dtype as "int8" | "uint8");
  const words = Math.ceil(k / (isBfloat16 ? 2 : 4));
  const hasTiles =
    target.extensions.includes("amx") && words >= tileSide && Math.min(m, n) > thinRows;
  const shape = { left, method: byteMethodOf(target), hasTiles } as const;
  const block = blockFor(shape, m, target);

  // An odd count of cache lines keeps the rows out of each other's sets, and leaves room at their ends.
  const rowWords = 16 * (Math.ceil(words / 16 + 0.5) | 1);
  const [[slot], [bRow, bColumn]] = [context.workspace, b.view.strides.slice(-2)];
  const rowLines: Lines = {
    ...{ operand: a, batch, lines: m, depth: k, to: [slot, 0], words: rowWords },
    ...{ lineStride: rows.strides[0], levelStride: depth.strides[0] },
    itemWords: (hasTiles ? roundUp(m, groupSide) : m) * rowWords,
  };
  const rowBytes = aligned(4 * elementCount(batch) * rowLines.itemWords);
  const columnLines: Lines = {
    ...{ operand: b, batch, lines: n, depth: k, to: [slot, rowBytes], words },
    ...{ lineStride: bColumn, levelStride: bRow, itemWords: roundUp(n, panelColumns) * words },
  };
  // A dot takes one signed and one unsigned byte. Flipping B moves it by 128, which A's sum makes up for.
  const flips = a.node.dtype === b.node.dtype;
  const product = {
    ...{ batch, m, n, rowWords, groupRows: hasTiles ? groupSide : block.rows },
    a: { place: rowLines.to, strides: batchStrides(rowLines) },
    b: inPanels
      ? { place: context.place(b.node, b.view.offset), strides: b.view.strides.map((x) => x / 2) }
      : { place: columnLines.to, strides: batchStrides(columnLines) },
    columnWords: inPanels ? bColumn / 2 : words,
    nanoseconds: words / block.lanes / (hasTiles ? 16 : 4),
  };
  const kind = {
    key: `narrow ${JSON.stringify(shape)}`,
    block,
    sizes: { words },
    begin: (code: LoopBuilder, sizes: Record<"words" | "rowWords", Expr>) =>
      summation(code, shape, block, sizes),
  };
  return [
    rowsStep(rowLines, flips ? (left === "int8" ? -128 : 128) : 0, context),
    ...(inPanels ? [] : [panelsStep(columnLines, flips, context)]),
    {
      ...dotStep(node, epilogue, product, kind, context),
      workspaceBytes: rowBytes + (inPanels ? 0 : 4 * elementCount(batch) * columnLines.itemWords),
      isUnproven: hasTiles || shape.method === "dotprod",
    },
  ];
}
