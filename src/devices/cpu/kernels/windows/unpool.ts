/**
 * The gradient of max pooling. Windows may overlap, so a tile is some channels of a whole image.
 *
 *     for (each row of positions) {
 *       zero the rows of the result that it is the first to reach;
 *       for (a few positions, and vectors of channels) {
 *         winner[:] = the first greatest tap, or the first NaN;
 *         for (each tap) result[position + tap][:] += winner[:] == tap ? upstream[position][:] : 0;
 *       }
 *     }
 */

import type { Expr, LoopBuilder } from "../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../core/shape.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import type { WindowOptions } from "../../../../ir/window-routines.ts";
import { Layout, placesOf, routine, type Step, type StepContext, tiled } from "../step.ts";
import { type GroupShape, Groups, groupShapeOf, positionsAtOnce } from "./groups.ts";
import { type Positions, slidingOf, slidingSizes, Windows } from "./sliding.ts";

const tilesPerThread = 2;

const layout = new Layout({
  sizes: [...slidingSizes, "tileChannels"],
  buffers: ["image", "upstream", "result"],
  cursors: ["item", "firstChannel"],
});

function write(code: LoopBuilder, shape: GroupShape, together: number): void {
  const { dtype, lanes } = shape;
  const args = layout.sizes(code);
  const { image, upstream, result } = layout.pointers(code, {
    image: dtype,
    upstream: dtype,
    result: dtype,
  });
  const windows = new Windows(code, args);
  const counter = { dtype: dtype === "float32" ? "int32" : "int64", lanes } as const;

  function winnersOf({ item, row, columns }: Positions, channels: Groups): Expr[][] {
    const greatest = columns.map(() => channels.registers(channels.zero.like(-Infinity)));
    const winners = columns.map(() => channels.registers(code.literal(0, counter)));
    windows.forEachTap(item, row, (tap, reach) =>
      reach(columns, (position, cell) => {
        if (!cell) return;
        for (const [vector, best] of greatest[position].entries()) {
          const [winner, value] = [
            winners[position][vector],
            channels.load(image.plus(cell), vector),
          ];
          const stays = value.le(best).or(best.ne(best));
          winner.set(stays.select(winner, tap.to(counter.dtype)));
          best.set(stays.select(best, value));
        }
      }),
    );
    return winners;
  }

  /** Positions past the end add zeros. */
  function spread(positions: Positions, channels: Groups): void {
    const { item, row, columns } = positions;
    const winners = winnersOf(positions, channels);
    const slopes = columns.map((column) => {
      const own = channels.registers(channels.zero);
      code.if(column.lt(args.columnCount), () => {
        const from = upstream.plus(windows.numberOf(item, row, column).mul(args.channels));
        for (const [vector, slope] of own.entries()) slope.set(channels.load(from, vector));
      });
      return own;
    });
    windows.forEachTap(item, row, (tap, reach) =>
      reach(columns, (position, cell) => {
        if (!cell) return;
        const to = result.plus(cell);
        for (const [vector, slope] of slopes[position].entries()) {
          const share = winners[position][vector].eq(tap.to(counter.dtype)).select(slope, 0);
          channels.store(to, vector, channels.load(to, vector).add(share));
        }
      }),
    );
  }

  layout.forEachTile(code, ({ item, firstChannel }) => {
    const endChannel = firstChannel.add(args.tileChannels).min(args.channels);
    const zeroed = code.mutable(code.index(0));
    const zeroUpTo = (end: Expr) => {
      const cellAt = (row: Expr) => item.mul(args.height).add(row).mul(args.width);
      code.for(cellAt(zeroed), cellAt(end), 1, (cell) =>
        Groups.forEach(code, shape, firstChannel, endChannel, (channels) => {
          for (const vector of channels.vectors)
            channels.store(result.plus(cell.mul(args.channels)), vector, channels.zero);
        }),
      );
      zeroed.set(end.max(zeroed));
    };
    code.for(0, args.rowCount, 1, (row) => {
      zeroUpTo(row.mul(args.rowStride).add(args.rowFirst).add(args.rowTaps).min(args.height));
      code.for(0, args.columnCount, together, (left) => {
        const positions = { item, row, columns: allAxes(together).map((at) => left.add(at)) };
        windows.fetchBelow(image, positions);
        Groups.forEach(code, shape, firstChannel, endChannel, (channels) =>
          spread(positions, channels),
        );
      });
    });
    zeroUpTo(args.height);
  });
}

export function unpoolStep(
  node: PrimitiveNode,
  options: WindowOptions,
  context: StepContext,
): Step {
  const sliding = slidingOf(node, options);
  const { batch, channels, rowCount, columnCount, rowTaps, columnTaps } = sliding;
  const shape = groupShapeOf(node.dtype, options, sliding.channels, context.target);
  const together = positionsAtOnce(shape, context.target) / 2;
  const vectors = Math.ceil(channels / shape.lanes);
  const tileChannels =
    shape.lanes * Math.ceil(vectors / Math.ceil((tilesPerThread * context.threads) / batch));
  const [image, upstream, result] = placesOf(node, context);
  return {
    ...layout.write({
      sizes: { ...sliding, tileChannels },
      places: { image, upstream, result },
      grid: [
        tiled({ extent: channels, size: tileChannels, strides: { firstChannel: 1 } }),
        tiled({ extent: batch, strides: { item: 1 } }),
      ],
    }),
    source: routine(`unpool ${JSON.stringify(shape)}`, (code) => write(code, shape, together)),
    nanoseconds:
      0.2 * node.count + 2 * batch * rowCount * columnCount * rowTaps * columnTaps * vectors,
  };
}
