/** Lays the operands of a bfloat16 or 8-bit product out as words, with zeros past their depth. */

import type { Expr, LoopBuilder } from "../../../../compiler/loop/builder.ts";
import { bytesOf, type DType } from "../../../../core/dtype.ts";
import { panelColumns } from "../../../../core/encoding.ts";
import { allAxes, elementCount, type Shape } from "../../../../core/shape.ts";
import type { Operand } from "../../../../ir/primitives.ts";
import { denseView } from "../../../../ir/view.ts";
import { lanesFor } from "../fused.ts";
import { transposed } from "../matmul/panels.ts";
import { type BufferRef, Layout, routine, type Step, type StepContext, tiled } from "../step.ts";
import { flipped } from "./bytes.ts";

const layout = new Layout({
  sizes: ["lines", "depth", "words", "lineStride", "levelStride", "factor"],
  buffers: ["from", "to"],
  cursors: ["firstLine", "fromOffset", "toOffset"],
});

/** The rows of A or the columns of B, and where their words go. */
export interface Lines {
  readonly operand: Operand;
  readonly batch: Shape;
  readonly lines: number;
  readonly depth: number;
  readonly lineStride: number;
  readonly levelStride: number;
  readonly to: BufferRef;
  /** In one line, and in one item of the batch. */
  readonly words: number;
  readonly itemWords: number;
}

export const batchStrides = ({ batch, itemWords }: Lines): Shape =>
  denseView([...batch, itemWords]).strides;

function stepOf(lines: Lines, factor: number, source: Step["source"], context: StepContext): Step {
  const { operand, batch, to } = lines;
  const alongBatch = (extent: number, axis: number) => ({
    extent,
    strides: { fromOffset: operand.view.strides[axis], toOffset: batchStrides(lines)[axis] },
  });
  return {
    ...layout.write({
      sizes: { ...lines, factor },
      places: { from: context.place(operand.node, operand.view.offset), to },
      grid: [
        tiled({
          extent: lines.lines,
          size: panelColumns,
          strides: { firstLine: 1, fromOffset: lines.lineStride, toOffset: lines.words },
        }),
        ...batch.map(alongBatch).reverse().map(tiled),
      ],
    }),
    source,
    nanoseconds: elementCount(batch) * lines.lines * lines.depth * 0.15 + 30,
  };
}

/** A row of bytes ends in a word that holds `factor` times their sum. */
function writeRows(code: LoopBuilder, dtype: DType, lanes: number): void {
  const narrow = dtype === "float32" ? "uint16" : dtype;
  const inWord = 4 / bytesOf(narrow);
  const { lines, depth, words, lineStride, levelStride, factor } = layout.sizes(code);
  const { from, to } = layout.pointers(code, { from: dtype, to: narrow });
  const { to: whole } = layout.pointers(code, { from: dtype, to: "int32" });
  layout.forEachTile(code, ({ firstLine, fromOffset, toOffset }) =>
    code.for(0, lines.sub(firstLine).min(panelColumns), 1, (line) => {
      const [row, start] = [
        from.plus(fromOffset.add(line.mul(lineStride))),
        toOffset.add(line.mul(words)),
      ];
      const sums = code.mutable(code.literal(0, { dtype: "int32", lanes }));
      code.for(0, depth, lanes, (level) => {
        const which = { stride: levelStride, count: depth.sub(level) };
        const value = row.load(level.mul(levelStride), lanes, which);
        if (narrow === dtype) sums.set(sums.add(value.to("int32")));
        to.store(
          start.mul(inWord).add(level),
          narrow === dtype ? value : value.bitsAs("uint32").shr(16),
        );
      });
      if (narrow !== dtype) return;
      const sum = allAxes(lanes)
        .map((lane) => sums.shuffle([lane]))
        .reduce((a, b) => a.add(b));
      whole.store(start.add(words).sub(1), sum.mul(factor.to("int32")));
    }),
  );
}

/** A is float32 that holds bfloat16, or bytes. A row needs room for 16 more elements than it has. */
export function rowsStep(rows: Lines, factor: number, context: StepContext): Step {
  const [{ dtype }, lanes] = [rows.operand.node, lanesFor(["float32"], context.target)];
  const source = routine(`rows of words ${dtype} ${lanes}`, (code) =>
    writeRows(code, dtype, lanes),
  );
  return stepOf(rows, factor, source, context);
}

interface PanelShape {
  readonly dtype: "uint8" | "uint16";
  readonly lanes: number;
  readonly hasDenseColumns: boolean;
  readonly flips: boolean;
}

function writePanels(
  code: LoopBuilder,
  { dtype, lanes, hasDenseColumns, flips }: PanelShape,
): void {
  const { lines, depth, words, lineStride, levelStride } = layout.sizes(code);
  const { from, to } = layout.pointers(code, { from: dtype, to: "int32" });
  const inWord = 4 / bytesOf(dtype);
  layout.forEachTile(code, ({ firstLine, fromOffset, toOffset }) =>
    code.for(0, panelColumns, lanes, (lane) => {
      const count = lines.sub(firstLine).sub(lane);
      const store = (word: Expr, value: Expr) =>
        to.store(toOffset.add(word.mul(panelColumns)).add(lane), flips ? flipped(value) : value);
      const bySquares = (word: Expr) => {
        const level = word.mul(inWord);
        const columns = allAxes(lanes).map((at) => {
          const column = count.sub(1).min(at).add(lane).mul(lineStride);
          const which = { count: depth.sub(level) };
          return from
            .load(fromOffset.add(column).add(level), lanes * inWord, which)
            .regrouped("int32");
        });
        for (const [at, value] of transposed(columns).entries())
          code.if(word.add(at).lt(words), () => store(word.add(at), value));
      };
      const byLevels = (word: Expr) => {
        const fields = allAxes(inWord).map((at) => {
          const level = word.mul(inWord).add(at);
          const start = fromOffset.add(lane.mul(lineStride)).add(level.mul(levelStride));
          const which = { stride: lineStride, count: level.lt(depth).select(count, 0) };
          return from
            .load(start, lanes, which)
            .to("uint32")
            .shl((32 / inWord) * at);
        });
        store(word, fields.reduce((a, b) => a.or(b)).bitsAs("int32"));
      };
      if (hasDenseColumns) code.for(0, words, lanes, bySquares);
      else code.for(0, words, 1, byLevels);
    }),
  );
}

/** With `flips`, bytes change between signed and unsigned. */
export function panelsStep(columns: Lines, flips: boolean, context: StepContext): Step {
  const shape = {
    dtype: bytesOf(columns.operand.node.dtype) === 1 ? "uint8" : "uint16",
    lanes: lanesFor(["float32"], context.target),
    hasDenseColumns: columns.levelStride === 1,
    flips,
  } as const;
  const source = routine(`panels of words ${JSON.stringify(shape)}`, (code) =>
    writePanels(code, shape),
  );
  return stepOf(columns, 0, source, context);
}
