/**
 * A convolution in which each channel has its own filter. Lanes are channels, and the image is read
 * where it lies, with no padded copy. Each sum goes through the taps in order.
 *
 *     for (each row of the tile, a few pixels and a few vectors of channels) {
 *       for (each tap) sums[pixel][:] += (is inside ? image[pixel + tap][:] : 0) * filters[tap][:];
 *       result[pixel][:] = sums[pixel][:];
 *     }
 */

import { type Expr, LoopBuilder, type Pointer } from "../../../compiler/loop/builder.ts";
import type { DType } from "../../../core/dtype.ts";
import { allAxes } from "../../../core/shape.ts";
import type { DepthwiseOptions } from "../../../ir/convolution.ts";
import type { PrimitiveNode } from "../../../ir/primitives.ts";
import { lanesFor } from "./fused.ts";
import { Layout, placesOf, type Step, type StepContext, tiled } from "./step.ts";

/** They share each load of a filter. */
const pixelsAtOnce = 4;
const [tallestTile, widestTile] = [16, 256];
const tilesPerThread = 4;

const names = [
  ...["height", "width", "channels", "rowTaps", "columnTaps", "tileRows"],
  ...["rowFirst", "rowCount", "rowStride", "rowDilation"],
  ...["columnFirst", "columnCount", "columnStride", "columnDilation"],
] as const;

const layout = new Layout({
  sizes: names,
  buffers: ["image", "filters", "result"],
  cursors: ["firstRow", "firstColumn", "imageAt", "resultAt"],
});

interface Shape {
  readonly dtype: DType;
  readonly lanes: number;
  /** Of channels, at once. */
  readonly vectors: number;
}

/** Some pixels of one row of the result. The pointers are at their item of the batch. */
interface Pixels extends Record<"image" | "filters" | "result", Pointer> {
  readonly row: Expr;
  readonly columns: readonly Expr[];
}

class DepthwiseCode {
  private readonly args: Record<(typeof names)[number], Expr>;

  constructor(
    private readonly code: LoopBuilder,
    private readonly shape: Shape,
  ) {
    this.args = layout.sizes(code);
  }

  write(): void {
    const { code } = this;
    const { dtype, lanes, vectors } = this.shape;
    const { channels, rowCount, columnCount, tileRows } = this.args;
    const starts = layout.pointers(code, { image: dtype, filters: dtype, result: dtype });
    const whole = channels.and(-vectors * lanes);
    layout.forEachTile(code, ({ firstRow, firstColumn, imageAt, resultAt }) => {
      const [image, result] = [starts.image.plus(imageAt), starts.result.plus(resultAt)];
      const end = firstColumn.add(widestTile).min(columnCount);
      code.for(firstRow, firstRow.add(tileRows).min(rowCount), 1, (row) =>
        code.for(firstColumn, end, pixelsAtOnce, (left) => {
          // Pixels past the end repeat the last one.
          const columns = allAxes(pixelsAtOnce).map((at) => left.add(at).min(end.sub(1)));
          const pixels = { ...starts, image, result, row, columns };
          code.for(0, whole, vectors * lanes, (at) => this.convolve(pixels, at, vectors));
          code.for(whole, channels, lanes, (at) => this.convolve(pixels, at, 1, channels.sub(at)));
        }),
      );
    });
  }

  private convolve(pixels: Pixels, channel: Expr, vectors: number, count?: Expr): void {
    const { code, args } = this;
    const { lanes } = this.shape;
    const { image, filters, result, row, columns } = pixels;
    const zero = code.literal(0, this.shape);
    const cell = (start: Pointer, index: Expr) => start.plus(index.mul(args.channels).add(channel));
    const vectorsAt = (start: Pointer) =>
      allAxes(vectors).map((vector) => start.load(vector * lanes, lanes, { count }));
    const isBelow = (index: Expr, size: Expr) => index.to("uint64").lt(size.to("uint64"));

    const sums = columns.map(() => allAxes(vectors).map(() => code.mutable(zero)));
    const lefts = columns.map((column) => column.mul(args.columnStride).add(args.columnFirst));
    code.for(0, args.rowTaps, 1, (rowTap) => {
      const y = row.mul(args.rowStride).add(args.rowFirst).add(rowTap.mul(args.rowDilation));
      const width = isBelow(y, args.height).select(args.width, 0);
      code.for(0, args.columnTaps, 1, (columnTap) => {
        const weights = vectorsAt(cell(filters, rowTap.mul(args.columnTaps).add(columnTap)));
        for (const [pixel, own] of sums.entries()) {
          const x = lefts[pixel].add(columnTap.mul(args.columnDilation));
          const add = (values: readonly Expr[]) => {
            for (const [at, sum] of own.entries()) sum.set(values[at].mulAdd(weights[at], sum));
          };
          // Padding is multiplied too, as in any other convolution: an infinite weight makes it NaN.
          code.if(
            isBelow(x, width),
            () => add(vectorsAt(cell(image, y.mul(args.width).add(x)))),
            () => add(own.map(() => zero)),
          );
        }
      });
    });
    for (const [pixel, own] of sums.entries()) {
      const to = cell(result, row.mul(args.columnCount).add(columns[pixel]));
      for (const [vector, sum] of own.entries()) to.store(vector * lanes, sum, { count });
    }
  }
}

export function depthwiseStep(
  node: PrimitiveNode,
  options: DepthwiseOptions,
  context: StepContext,
): Step {
  const [batch, height, width, channels] = node.operands[0].view.shape;
  const [rowTaps, columnTaps] = node.operands[1].view.shape;
  const { rowCount, columnCount } = options;
  const { target, threads } = context;
  const lanes = lanesFor([node.dtype], target);
  const shape = { dtype: node.dtype, lanes, vectors: target.vectorRegisters / 2 / pixelsAtOnce };
  const parts = Math.max(rowCount / tallestTile, (tilesPerThread * threads) / batch);
  const tileRows = Math.ceil(rowCount / Math.ceil(parts));
  const [image, filters, result] = placesOf(node, context);
  return {
    ...layout.write({
      sizes: { ...options, height, width, channels, rowTaps, columnTaps, tileRows },
      places: { image, filters, result },
      grid: [
        tiled({ extent: columnCount, size: widestTile, strides: { firstColumn: 1 } }),
        tiled({ extent: rowCount, size: tileRows, strides: { firstRow: 1 } }),
        tiled({
          extent: batch,
          strides: { imageAt: height * width * channels, resultAt: node.count / batch },
        }),
      ],
    }),
    source: {
      key: `depthwise ${JSON.stringify(shape)}`,
      build: () => LoopBuilder.build((code) => new DepthwiseCode(code, shape).write()),
    },
    nanoseconds: node.count * (0.2 + (0.3 * rowTaps * columnTaps) / lanes) + 50,
  };
}
