/**
 * Products of a few rows with a packed matrix. A tile reads its panels from end to end, with all of
 * its sums in registers. They are in the order of the general kernel, to the bit.
 */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { panelColumns } from "../../../../core/encoding.ts";
import { allAxes, elementCount } from "../../../../core/shape.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { productOf } from "../../../../ir/product.ts";
import { lanesFor } from "../fused.ts";
import { Layout, placesOf, routine, type Step, type StepContext, tiled } from "../step.ts";
import { prefetchPanels, vectorStarts } from "./packed.ts";
import { type Elements, levelsInWord, packedLevels, storedDType } from "./right.ts";
import { blockDepthOf, thinRowsFor } from "./shape.ts";

const tileColumns = 2 * panelColumns;

const layout = new Layout({
  sizes: ["m", "n", "k", "blockDepth", "aRow", "aColumn", "columnLength"],
  buffers: ["a", "b", "c"],
  cursors: ["firstColumn", "aOffset", "bOffset", "cOffset"],
});

interface Shape extends Elements {
  readonly lanes: number;
  readonly vectors: number;
  /** Rows past the end repeat the last one, and are dropped. */
  readonly rows: number;
}

function write(code: LoopBuilder, shape: Shape): void {
  const { dtype, lanes, vectors } = shape;
  const { m, n, k, blockDepth, aRow, aColumn, columnLength } = layout.sizes(code);
  const { a, b, c } = layout.pointers(code, { a: dtype, b: storedDType(shape), c: dtype });

  const sumsOf = (rows: Pointer[], starts: Pointer[], from: Expr): Expr[][] => {
    const sums = rows.map(() => starts.map(() => code.mutable(code.literal(0, shape))));
    const addWord = (level: Expr) => {
      const [position, length] = [level, k].map((each) => each.mul(panelColumns));
      prefetchPanels(starts, lanes, { position, length, columnLength });
      const words = starts.map((start) => packedLevels(start, level, shape));
      for (const step of allAxes(levelsInWord(shape))) {
        const at = level.add(step).mul(aColumn);
        for (const [row, start] of rows.entries()) {
          const element = start.load(at).widen(lanes);
          for (const [vector, sum] of sums[row].entries())
            sum.set(element.mulAdd(words[vector][step], sum));
        }
      }
    };
    code.for(from, from.add(blockDepth).min(k), levelsInWord(shape), addWord);
    return sums;
  };

  layout.forEachTile(code, ({ firstColumn, aOffset, bOffset, cOffset }) => {
    const rows = allAxes(shape.rows).map((row) => a.plus(aOffset.add(m.sub(1).min(row).mul(aRow))));
    const matrix = { start: b.plus(bOffset), columns: n, columnLength };
    const spill = code.scratch(0, dtype);
    code.for(firstColumn, firstColumn.add(tileColumns).min(n), lanes * vectors, (left) => {
      const starts = vectorStarts(matrix, left, shape);
      code.for(0, k, blockDepth, (level) => {
        for (const [at, sum] of sumsOf(rows, starts, level).flat().entries())
          spill.store(at * lanes, sum);
        code.for(0, m, 1, (row) => {
          const to = c.plus(cOffset.add(row.mul(n)).add(left));
          code.for(0, n.sub(left).min(lanes * vectors), lanes, (at) => {
            const sum = code.mutable(spill.load(row.mul(lanes * vectors).add(at), lanes));
            const which = { count: n.sub(left).sub(at) };
            code.if(level.gt(0), () => sum.set(to.load(at, lanes, which).add(sum)));
            to.store(at, sum, which);
          });
        });
      });
    });
  });
}

export function thinPackedStep(node: PrimitiveNode, context: StepContext): Step {
  const { batch, m, n, k, rows, depth, half } = productOf(node);
  const [[a, b], { dtype }] = [node.operands, node];
  const [lanes, height] = [lanesFor([dtype], context.target), thinRowsFor(m)];
  const mostVectors = context.target.vectorRegisters / 2 / height;
  const shape = {
    dtype,
    half,
    lanes,
    rows: height,
    vectors: Math.min(tileColumns / lanes, mostVectors),
  };
  const [left, right, result] = placesOf(node, context);
  const alongBatch = (extent: number, axis: number) => ({
    extent,
    strides: {
      aOffset: a.view.strides[axis],
      bOffset: b.view.strides[axis],
      cOffset: elementCount(batch.slice(axis + 1)) * m * n,
    },
  });
  return {
    ...layout.write({
      sizes: {
        m,
        n,
        k,
        blockDepth: blockDepthOf(k),
        aRow: rows.strides[0],
        aColumn: depth.strides[0],
        columnLength: b.view.strides.at(-1) as number,
      },
      places: { a: left, b: right, c: result },
      grid: [
        tiled({ extent: n, size: tileColumns, strides: { firstColumn: 1 } }),
        ...batch.map(alongBatch).reverse().map(tiled),
      ],
    }),
    source: routine(`thin packed matmul ${JSON.stringify(shape)}`, (code) => write(code, shape)),
    nanoseconds: elementCount(batch) * (n * k * (half ? 0.08 : 0.16) + 30),
  };
}
