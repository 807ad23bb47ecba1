/**
 * The gradient of such a convolution's filters, as a partial sum for each patch of positions.
 *
 *     for (each row of the patch, a few vectors of outputs, and each tap)
 *       for (each column, i < inputs) sums[tap][i][:] += image[position + tap][group(:), i] * upstream[position][:];
 */

import type { LoopBuilder } from "../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../core/shape.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { patch, type WindowOptions } from "../../../../ir/window-routines.ts";
import { Layout, placesOf, routine, type Step, type StepContext, tiled } from "../step.ts";
import { type GroupShape, Groups, groupShapeOf } from "./groups.ts";
import { patchCursors, patchGrid, slidingOf, slidingSizes, Windows } from "./sliding.ts";

/** So that one small image with many channels is shared between threads too. */
const tileChannels = 256;

const layout = new Layout({
  sizes: [...slidingSizes, "groups", "tileGroups"],
  buffers: ["image", "upstream", "result"],
  cursors: [...patchCursors, "firstGroup"],
});

function write(code: LoopBuilder, shape: GroupShape): void {
  const { dtype, inputs, outputs } = shape;
  const args = layout.sizes(code);
  const { image, upstream, result } = layout.pointers(code, {
    image: dtype,
    upstream: dtype,
    result: dtype,
  });
  const [windows, allOutputs] = [new Windows(code, args), args.groups.mul(outputs)];
  const filterCount = args.rowTaps.mul(args.columnTaps).mul(inputs).mul(allOutputs);
  const down = args.rowCount.add(patch.rows - 1).div(patch.rows);
  const across = args.columnCount.add(patch.columns - 1).div(patch.columns);
  layout.forEachTile(code, ({ item, firstRow, firstColumn, firstGroup }) => {
    const number = item
      .mul(down)
      .add(firstRow.div(patch.rows))
      .mul(across)
      .add(firstColumn.div(patch.columns));
    const partial = result.plus(number.mul(filterCount));
    const endColumn = firstColumn.add(patch.columns).min(args.columnCount);
    const endGroup = firstGroup.add(args.tileGroups).min(args.groups);
    code.for(firstRow, firstRow.add(patch.rows).min(args.rowCount), 1, (row) =>
      Groups.forEach(code, shape, firstGroup, endGroup, (groups) =>
        windows.forEachTap(item, row, (tap, reach) => {
          const sums = groups.vectors.map(() =>
            allAxes(inputs).map(() => code.mutable(groups.zero)),
          );
          code.for(firstColumn, endColumn, 1, (column) => {
            const from = upstream.plus(windows.numberOf(item, row, column).mul(allOutputs));
            const slopes = groups.vectors.map((vector) => groups.load(from, vector));
            reach([column], (_, cell) => {
              for (const [vector, own] of sums.entries()) {
                for (const [input, value] of groups
                  .inputs(cell && image.plus(cell), vector)
                  .entries())
                  own[input].set(value.mulAdd(slopes[vector], own[input]));
              }
            });
          });
          for (const [vector, own] of sums.entries()) {
            for (const [input, sum] of own.entries()) {
              const to = partial.plus(tap.mul(inputs).add(input).mul(allOutputs));
              code.if(row.gt(firstRow), () => sum.set(sum.add(groups.load(to, vector))));
              groups.store(to, vector, sum);
            }
          }
        }),
      ),
    );
  });
}

export function groupedFiltersStep(
  node: PrimitiveNode,
  options: WindowOptions,
  context: StepContext,
): Step {
  const sliding = slidingOf(node, options);
  const { batch, rowCount, columnCount, rowTaps, columnTaps, inputs, outputs } = sliding;
  const [groups, tileGroups] = [
    sliding.channels / inputs,
    Math.floor(tileChannels / Math.max(inputs, outputs)),
  ];
  const shape = groupShapeOf(node.dtype, options, groups, context.target);
  const [image, upstream, result] = placesOf(node, context);
  const vectors = inputs * Math.ceil((groups * outputs) / shape.lanes);
  return {
    ...layout.write({
      sizes: { ...sliding, groups, tileGroups },
      places: { image, upstream, result },
      grid: [
        tiled({ extent: groups, size: tileGroups, strides: { firstGroup: 1 } }),
        ...patchGrid(sliding, patch.rows),
      ],
    }),
    source: routine(`grouped filters ${JSON.stringify(shape)}`, (code) => write(code, shape)),
    nanoseconds: batch * rowCount * columnCount * rowTaps * columnTaps * (1 + vectors / 2) + 50,
  };
}
