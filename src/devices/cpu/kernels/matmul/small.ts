/** A batch of products so small that each is one block of sums in registers, with a vector for a row. */

import type { LoopBuilder } from "../../../../compiler/loop/builder.ts";
import type { DType } from "../../../../core/dtype.ts";
import { allAxes, elementCount } from "../../../../core/shape.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { productOf } from "../../../../ir/product.ts";
import type { CpuTarget } from "../../toolchain.ts";
import { lanesFor } from "../fused.ts";
import { Layout, placesOf, routine, type Step, type StepContext, tiled } from "../step.ts";
import { deepestBlock, thinRowsFor } from "./shape.ts";

const itemsInTile = 64;

const layout = new Layout({
  sizes: ["items", "m", "n", "k", "aRow", "aColumn", "bRow", "aItem", "bItem"],
  buffers: ["a", "b", "c"],
  cursors: ["firstItem", "aOffset", "bOffset", "cOffset"],
});

interface Shape {
  readonly dtype: DType;
  readonly lanes: number;
  /** Rows past the end repeat the last one. */
  readonly rows: number;
}

function write(code: LoopBuilder, shape: Shape): void {
  const { dtype, lanes } = shape;
  const { items, m, n, k, aRow, aColumn, bRow, aItem, bItem } = layout.sizes(code);
  const { a, b, c } = layout.pointers(code, { a: dtype, b: dtype, c: dtype });
  const [rows, which] = [allAxes(shape.rows).map((row) => m.sub(1).min(row)), { count: n }];
  layout.forEachTile(code, ({ firstItem, aOffset, bOffset, cOffset }) =>
    code.for(0, items.sub(firstItem).min(itemsInTile), 1, (item) => {
      const sums = rows.map(() => code.mutable(code.literal(0, shape)));
      code.for(0, k, 1, (level) => {
        const right = b.load(bOffset.add(item.mul(bItem)).add(level.mul(bRow)), lanes, which);
        const left = a.plus(aOffset.add(item.mul(aItem)).add(level.mul(aColumn)));
        for (const [at, sum] of sums.entries())
          sum.set(left.load(rows[at].mul(aRow)).mulAdd(right, sum));
      });
      for (const [at, sum] of sums.entries())
        c.store(cOffset.add(item.mul(m).add(rows[at]).mul(n)), sum, which);
    }),
  );
}

/** For a product that is thin. */
export function isSmall(node: PrimitiveNode, target: CpuTarget): boolean {
  const { batch, n, k, half, inPanels } = productOf(node);
  const hasDenseRows = !half && !inPanels && node.operands[1].view.strides.at(-1) === 1;
  const fits = n <= lanesFor([node.dtype], target) && k <= deepestBlock;
  return hasDenseRows && fits && (batch.at(-1) ?? 1) >= itemsInTile;
}

export function smallStep(node: PrimitiveNode, context: StepContext): Step {
  const { batch, m, n, k, rows, depth } = productOf(node);
  const [as, bs] = node.operands.map(({ view }) => view.strides);
  const { dtype } = node;
  const shape = { dtype, lanes: lanesFor([dtype], context.target), rows: thinRowsFor(m) };
  const [[a, b, c], last] = [placesOf(node, context), batch.length - 1];
  const alongBatch = (extent: number, axis: number) => ({
    extent,
    size: axis === last ? itemsInTile : 1,
    strides: {
      firstItem: Number(axis === last),
      aOffset: as[axis],
      bOffset: bs[axis],
      cOffset: elementCount(batch.slice(axis + 1)) * m * n,
    },
  });
  const strides = { aRow: rows.strides[0], aColumn: depth.strides[0], bRow: bs[last + 1] };
  return {
    ...layout.write({
      sizes: { items: batch[last], m, n, k, ...strides, aItem: as[last], bItem: bs[last] },
      places: { a, b, c },
      grid: batch.map(alongBatch).reverse().map(tiled),
    }),
    source: routine(`small matmul ${JSON.stringify(shape)}`, (code) => write(code, shape)),
    nanoseconds: elementCount(batch) * (shape.rows * k * 0.5 + 10),
  };
}
