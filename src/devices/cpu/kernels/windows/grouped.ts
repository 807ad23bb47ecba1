/**
 * A convolution whose groups have few channels, as a depthwise one has. Each sum goes through the
 * taps in order, and through the group's inputs at each.
 *
 *     for (a few positions of a row, and a few vectors of outputs) {
 *       for (each tap, i < inputs) sums[position][:] += image[position + tap][group(:), i] * filters[tap][i][:];
 *       result[position][:] = sums[position][:];
 *     }
 */

import type { LoopBuilder } from "../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../core/shape.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import type { WindowOptions } from "../../../../ir/window-routines.ts";
import { Layout, placesOf, routine, type Step, type StepContext } from "../step.ts";
import { type GroupShape, Groups, groupShapeOf, positionsAtOnce } from "./groups.ts";
import {
  patchCursors,
  patchGrid,
  slidingOf,
  slidingSizes,
  tileRowsFor,
  Windows,
} from "./sliding.ts";

const layout = new Layout({
  sizes: [...slidingSizes, "groups", "tileRows"],
  buffers: ["image", "filters", "result"],
  cursors: patchCursors,
});

/** The positions that go together share each load of a filter. */
function write(code: LoopBuilder, shape: GroupShape, together: number): void {
  const { dtype, inputs, outputs } = shape;
  const args = layout.sizes(code);
  const { image, filters, result } = layout.pointers(code, {
    image: dtype,
    filters: dtype,
    result: dtype,
  });
  const [windows, allOutputs] = [new Windows(code, args), args.groups.mul(outputs)];
  layout.forEachTile(code, (tile) =>
    windows.forEachPositions(tile, args.tileRows, together, (positions) => {
      const { item, row, columns } = positions;
      windows.fetchBelow(image, positions);
      Groups.forEach(code, shape, code.index(0), args.groups, (groups) => {
        const { vectors } = groups;
        const sums = columns.map(() => groups.registers(groups.zero));
        windows.forEachTap(item, row, (tap, reach) => {
          const rows = allAxes(inputs).map((input) =>
            filters.plus(tap.mul(inputs).add(input).mul(allOutputs)),
          );
          const weights = vectors.map((vector) => rows.map((each) => groups.load(each, vector)));
          // Padding is multiplied too, as in any other convolution: an infinite weight makes it NaN.
          reach(columns, (position, cell) => {
            for (const [vector, sum] of sums[position].entries()) {
              for (const [input, value] of groups
                .inputs(cell && image.plus(cell), vector)
                .entries())
                sum.set(value.mulAdd(weights[vector][input], sum));
            }
          });
        });
        for (const [position, own] of sums.entries()) {
          const to = result.plus(windows.numberOf(item, row, columns[position]).mul(allOutputs));
          for (const [vector, sum] of own.entries()) groups.store(to, vector, sum);
        }
      });
    }),
  );
}

export function groupedStep(
  node: PrimitiveNode,
  options: WindowOptions,
  context: StepContext,
): Step {
  const { target, threads } = context;
  const sliding = slidingOf(node, options);
  const groups = sliding.channels / options.inputs;
  const shape = groupShapeOf(node.dtype, options, groups, target);
  const together = positionsAtOnce(shape, target);
  const tileRows = tileRowsFor(sliding, threads);
  const [image, filters, result] = placesOf(node, context);
  const terms = options.rowTaps * options.columnTaps * options.inputs;
  return {
    ...layout.write({
      sizes: { ...sliding, groups, tileRows },
      places: { image, filters, result },
      grid: patchGrid(sliding, tileRows),
    }),
    source: routine(`grouped ${JSON.stringify(shape)}`, (code) => write(code, shape, together)),
    nanoseconds:
      node.count * (0.2 + (0.3 * terms) / Math.min(shape.lanes, groups * options.outputs)) + 50,
  };
}
