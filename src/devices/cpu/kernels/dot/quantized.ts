/**
 * Products of rounded rows with quantised weights. Each span is summed in integers, and the spans
 * in order in float32, so a row's result does not depend on the other rows.
 */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { panelColumns, type Quantization, sectionsOf } from "../../../../core/encoding.ts";
import { allAxes } from "../../../../core/shape.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import {
  type ProductOptions,
  sizesOfQuantized,
  spanOf,
  spanWords,
  wordsInSpan,
} from "../../../../ir/quantized-product.ts";
import { lanesFor } from "../fused.ts";
import { prefetchPanels } from "../matmul/packed.ts";
import { widened } from "../matmul/right.ts";
import { placesOf, type Step, type StepContext } from "../step.ts";
import {
  type ByteMethod,
  byteMethodOf,
  dotBytes,
  dotSignedBytes,
  dotSmallBytes,
  flipped,
  prefersSigned,
} from "./bytes.ts";
import { type Block, dotStep, type Operands, type Summation } from "./frame.ts";

interface Shape extends Omit<Quantization, "block"> {
  readonly span: number;
  readonly method: ByteMethod;
}

type Sizes = Record<"blocks" | "spansInBlock" | "offsetsAt" | "codesAt" | "columnWords", Expr>;

class QuantizedSums implements Summation {
  /** The codes less their zero are multiplied, so no correction is added. */
  private readonly isCentred: boolean;

  constructor(
    private readonly code: LoopBuilder,
    private readonly shape: Shape,
    private readonly block: Block,
    private readonly sizes: Sizes,
  ) {
    this.isCentred = shape.bits === 8 && !shape.hasOffsets && prefersSigned(shape.method);
  }

  sums({ rows, vectors }: Operands): Expr[][] {
    const { code, shape, block } = this;
    const { blocks, spansInBlock, offsetsAt, codesAt } = this.sizes;
    const sums = rows.map(() => vectors.map(() => code.mutable(code.literal(0, block))));
    code.for(0, blocks, 1, (at) =>
      code.for(at.mul(spansInBlock), at.add(1).mul(spansInBlock), 1, (span) => {
        const records = rows.map((row) => row.plus(span.mul(wordsInSpan(shape.span))));
        const word = codesAt.add(span.mul((shape.span * shape.bits) / 32));
        // With more rows, the arithmetic hides the memory.
        if (block.rows < 4) this.prefetch(vectors, span);
        const dots = this.dots(records, vectors, word);
        const scales = vectors.map((start) => this.scale(start, at));
        const offsets =
          shape.hasOffsets && vectors.map((start) => this.floats(start, offsetsAt.add(at)));
        for (const [row, record] of records.entries()) {
          const field = (word: number) => record.load(word, 1).widen(block.lanes).bitsAs("float32");
          const own = field(spanWords.scale);
          for (const [vector, sum] of sums[row].entries()) {
            sum.set(dots[row][vector].to("float32").mulAdd(scales[vector].mul(own), sum));
            if (offsets) sum.set(field(spanWords.correction).mulAdd(offsets[vector], sum));
          }
        }
      }),
    );
    return sums;
  }

  /** A span's share of its panels, scales and all. */
  private prefetch(vectors: readonly Pointer[], span: Expr): void {
    const [{ shape, sizes }, { columnWords: columnLength }] = [this, this.sizes];
    const length = columnLength.mul(panelColumns);
    const position = span.mul(length.div(sizes.blocks.mul(sizes.spansInBlock)));
    const lines = (shape.span * shape.bits) / 32 + (shape.hasOffsets ? 2 : 1);
    prefetchPanels(vectors, this.block.lanes, { position, length, columnLength }, lines);
  }

  private dots(records: readonly Pointer[], vectors: readonly Pointer[], first: Expr): Expr[][] {
    const { code, shape, isCentred } = this;
    const { lanes } = this.block;
    const start = (record: Pointer) =>
      isCentred || shape.hasOffsets
        ? code.literal(0, { dtype: "int32", lanes })
        : record.load(spanWords.correction).widen(lanes);
    const dots = records.map(start).map((value) => vectors.map(() => value));
    const codes = vectors.map((vector) => vector.plus(first.mul(panelColumns)));
    const quadsInWord = 8 / shape.bits;
    for (const word of allAxes(shape.span / 4 / quadsInWord)) {
      const words = codes.map((each) => each.load(word * panelColumns, lanes));
      for (const quad of allAxes(quadsInWord)) {
        const weights = words.map((each) => this.quad(each, quad));
        for (const [row, record] of records.entries()) {
          const four = record.load(spanWords.codes + word * quadsInWord + quad).widen(lanes);
          dots[row] = dots[row].map((sum, vector) => this.dot(sum, weights[vector], four));
        }
      }
    }
    return dots;
  }

  /** Four codes of each column, as bytes. */
  private quad(words: Expr, quad: number): Expr {
    if (this.shape.bits === 4) return (quad ? words.shr(4) : words).and(0x0f0f0f0f);
    return this.isCentred ? flipped(words) : words;
  }

  private dot(sums: Expr, weights: Expr, four: Expr): Expr {
    const { bits, hasOffsets, method } = this.shape;
    if (this.isCentred) return dotSignedBytes(method, sums, weights, four);
    return (bits === 4 || hasOffsets ? dotSmallBytes : dotBytes)(method, sums, weights, four);
  }

  private scale(start: Pointer, block: Expr): Expr {
    const { scale } = this.shape;
    if (scale === "float32") return this.floats(start, block);
    const words = start.load(block.shr(1).mul(panelColumns), this.block.lanes).bitsAs("uint32");
    return widened(words.shr(block.and(1).mul(16).to("uint32")), { dtype: "float32", half: scale });
  }

  private floats(start: Pointer, word: Expr): Expr {
    return start.load(word.mul(panelColumns), this.block.lanes).bitsAs("float32");
  }
}

export function quantizedStep(
  node: PrimitiveNode,
  format: ProductOptions,
  context: StepContext,
): Step {
  const { target } = context;
  const [m, n, depth] = sizesOfQuantized(node);
  const { block: blockLength, ...rest } = format;
  const shape = { ...rest, span: spanOf(format), method: byteMethodOf(target) };
  const rowWords = (depth / shape.span) * wordsInSpan(shape.span);
  const { offsets, codes, end } = sectionsOf(depth, format);
  // Each sum has an integer and a float in registers.
  const [lanes, mostRows] = [lanesFor(["float32"], target), (3 * target.vectorRegisters) / 16];
  const rows = [1, 3].find((count) => m <= count) ?? mostRows;
  const vectors = rows === 1 ? Math.min(4, (2 * panelColumns) / lanes) : 2;
  const block = { dtype: "float32", lanes, rows, vectors } as const;
  const [a, b] = placesOf(node, context).map((place) => ({ place, strides: [] }));
  const nanoseconds = depth * Math.max((0.005 * (format.bits + 1)) / m, 0.06 / lanes);
  const step = dotStep(
    node,
    undefined,
    { batch: [], m, n, rowWords, columnWords: end, a, b, nanoseconds },
    {
      key: `quantized ${JSON.stringify(shape)}`,
      block,
      sizes: {
        blocks: depth / blockLength,
        spansInBlock: blockLength / shape.span,
        offsetsAt: offsets,
        codesAt: codes,
      },
      begin: (code, sizes) => new QuantizedSums(code, shape, block, sizes),
    },
    context,
  );
  return { ...step, isUnproven: shape.method === "dotprod" };
}
