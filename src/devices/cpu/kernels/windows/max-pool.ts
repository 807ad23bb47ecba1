/** The greatest cell of each window, a few positions and vectors of channels at a time. */

import type { LoopBuilder } from "../../../../compiler/loop/builder.ts";
import { scalarCode } from "../../../../compiler/maths/scalar-functions.ts";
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
  sizes: [...slidingSizes, "tileRows"],
  buffers: ["image", "result"],
  cursors: patchCursors,
});

function write(code: LoopBuilder, shape: GroupShape, together: number): void {
  const { dtype } = shape;
  const args = layout.sizes(code);
  const { image, result } = layout.pointers(code, { image: dtype, result: dtype });
  const windows = new Windows(code, args);
  layout.forEachTile(code, (tile) =>
    windows.forEachPositions(tile, args.tileRows, together, (positions) => {
      const { item, row, columns } = positions;
      windows.fetchBelow(image, positions);
      Groups.forEach(code, shape, code.index(0), args.channels, (channels) => {
        const greatest = columns.map(() => channels.registers(channels.zero.like(-Infinity)));
        windows.forEachTap(item, row, (_, reach) =>
          reach(columns, (position, cell) => {
            if (!cell) return;
            for (const [vector, best] of greatest[position].entries())
              best.set(scalarCode.maximum([best, channels.load(image.plus(cell), vector)], dtype));
          }),
        );
        for (const [position, own] of greatest.entries()) {
          const to = result.plus(windows.numberOf(item, row, columns[position]).mul(args.channels));
          for (const [vector, best] of own.entries()) channels.store(to, vector, best);
        }
      });
    }),
  );
}

export function maxPoolStep(
  node: PrimitiveNode,
  options: WindowOptions,
  context: StepContext,
): Step {
  const sliding = slidingOf(node, options);
  const shape = groupShapeOf(node.dtype, options, sliding.channels, context.target);
  const together = positionsAtOnce(shape, context.target);
  const tileRows = tileRowsFor(sliding, context.threads);
  const [image, result] = placesOf(node, context);
  const taps = options.rowTaps * options.columnTaps;
  return {
    ...layout.write({
      sizes: { ...sliding, tileRows },
      places: { image, result },
      grid: patchGrid(sliding, tileRows),
    }),
    source: routine(`maxPool ${JSON.stringify(shape)}`, (code) => write(code, shape, together)),
    nanoseconds: node.count * (0.2 + taps / Math.min(shape.lanes, sliding.channels)) + 50,
  };
}
