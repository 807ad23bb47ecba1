/** Fits a product of a few rows to the CPU: its kernel, and how its columns are cut into tiles. */

import { bytesOf } from "../../../../core/dtype.ts";
import { elementCount } from "../../../../core/shape.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { productOf } from "../../../../ir/product.ts";
import { lanesFor } from "../fused.ts";
import { placesOf, type Step, type StepContext, tiled } from "../step.ts";
import { blockDepthOf, thinRowsFor } from "./shape.ts";
import { type ThinShape, thinLayout, thinSource, widestTileBytes } from "./thin.ts";

/** No two tiles share a cache line of B, if its rows start on a line. */
const columnUnit = 32;

export function thinStep(node: PrimitiveNode, context: StepContext): Step {
  const { dtype, operands } = node;
  const [a, b] = operands;
  const { batch, m, n, k, rows, depth, half } = productOf(node);
  const [aRow, aColumn] = [rows.strides[0], depth.strides[0]];
  const [bRow, bColumn] = b.view.strides.slice(-2);
  const shape: ThinShape = {
    dtype,
    half,
    lanes: lanesFor([dtype], context.target),
    rows: thinRowsFor(m),
    transposed: bRow === 1 && bColumn !== 1,
  };
  // A deep product comes cut into parts, which are best read together if they share dense columns.
  const parts = shape.transposed && batch.length > 0 && b.view.strides[0] === k ? batch[0] : 1;
  const [aPart, cPart] = [a.view.strides[0], node.count / parts];
  // Memory is fastest in long runs, so dense rows are cut into as few tiles as keep all threads busy.
  const perRound = Math.ceil((context.threads * parts) / elementCount(batch));
  const tiles = perRound * Math.ceil((n * bytesOf(dtype)) / widestTileBytes / perRound);
  const tileColumns = Math.ceil(n / tiles / columnUnit) * columnUnit;
  const [left, right, result] = placesOf(node, context);
  const blockDepth = blockDepthOf(k);
  const alongBatch = (extent: number, axis: number) => ({
    extent: axis === 0 ? extent / parts : extent,
    strides: {
      aOffset: a.view.strides[axis],
      bOffset: b.view.strides[axis],
      cOffset: elementCount(batch.slice(axis + 1)) * m * n,
    },
  });
  return {
    ...thinLayout.write({
      sizes: {
        m,
        n,
        k,
        tileColumns,
        blockDepth,
        aRow,
        aColumn,
        bRow,
        bColumn,
        parts,
        aPart,
        cPart,
      },
      places: { a: left, b: right, c: result },
      grid: [
        tiled({
          extent: n,
          size: tileColumns,
          strides: { firstColumn: 1, bOffset: bColumn, cOffset: 1 },
        }),
        ...batch.map(alongBatch).reverse().map(tiled),
      ],
    }),
    source: thinSource(shape),
    nanoseconds: elementCount(batch) * (n * k * 0.2 + 30),
  };
}
