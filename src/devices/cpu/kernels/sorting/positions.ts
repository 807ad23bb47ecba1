/**
 * The positions at which a mask is true, cut or padded with zeros to the result's length.
 *
 *     for (each tile) counts[tile] = sum(mask[tile]);
 *     starts = the running sums of counts;
 *     for (each tile) for (i in it) if (mask[i]) result[starts[tile]++] = i;
 */

import type { ExprLike, LoopBuilder } from "../../../../compiler/loop/builder.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import type { KernelSource } from "../../kernel-library.ts";
import { Layout, placesOf, routine, type Step, type StepContext, tiled } from "../step.ts";

const tileElements = 4096;

const layout = new Layout({
  sizes: ["length", "size", "tiles"],
  buffers: ["mask", "result", "starts"],
  cursors: ["tile"],
});

const argumentsOf = (code: LoopBuilder) => ({
  ...layout.sizes(code),
  ...layout.pointers(code, { mask: "bool", result: "int64", starts: "int64" }),
});

const countSource = routine("countTrue", (code) => {
  const { length, mask, starts } = argumentsOf(code);
  layout.forEachTile(code, ({ tile }) => {
    const first = tile.mul(tileElements);
    const own = mask.plus(first);
    const count = code.mutable(code.literal(0, { dtype: "int32", lanes: 1 }));
    const countTo = (end: ExprLike) =>
      code.for(0, end, 1, (at) => count.set(count.add(own.load(at).to("int32"))));
    // The C compiler vectorises a loop of known length.
    const rest = length.sub(first);
    code.if(
      rest.ge(tileElements),
      () => countTo(tileElements),
      () => countTo(rest),
    );
    starts.store(tile.add(1), count);
  });
});

const sumSource = routine("sumCounts", (code) => {
  const { tiles, starts } = argumentsOf(code);
  starts.store(0, code.index(0));
  code.for(0, tiles, 1, (tile) =>
    starts.store(tile.add(1), starts.load(tile.add(1)).add(starts.load(tile))),
  );
});

const placeSource = routine("placeTrue", (code) => {
  const { length, size, tiles, mask, result, starts } = argumentsOf(code);
  layout.forEachTile(code, ({ tile }) => {
    const first = tile.mul(tileElements);
    const next = first.add(tileElements);
    code.if(tile.lt(tiles), () => {
      const [found, end] = [code.mutable(starts.load(tile)), starts.load(tile.add(1)).min(size)];
      // Every position is stored, and only a true one is kept, so that no branch is guessed wrongly.
      code.for(first, next.min(length), 1, (at) => {
        code.if(found.ge(end), () => code.break());
        result.store(found, at);
        found.set(found.add(mask.load(at).to("int64")));
      });
    });
    const zero = code.index(0);
    code.for(first.max(starts.load(tiles)), next.min(size), 1, (at) => result.store(at, zero));
  });
});

export function truePositionsSteps(node: PrimitiveNode, context: StepContext): Step[] {
  const [[length], size] = [node.operands[0].view.shape, node.count];
  const tiles = Math.ceil(length / tileElements);
  const [mask, result] = placesOf(node, context);
  const step = (source: KernelSource, extent: number, nanoseconds: number): Step => ({
    ...layout.write({
      sizes: { length, size, tiles },
      places: { mask, result, starts: context.workspace },
      grid: [tiled({ extent, strides: { tile: 1 } })],
    }),
    source,
    nanoseconds,
    workspaceBytes: 8 * (tiles + 1),
  });
  const longer = Math.max(length, size);
  return [
    step(countSource, tiles, length / 8),
    step(sumSource, 1, tiles),
    step(placeSource, Math.ceil(longer / tileElements), longer / 2),
  ];
}
