/**
 * Random words, a vector of counters at a time.
 *
 *     for (i = 0; i < count; i++)
 *       (result[i], result[count + i]) = threefry(state[0], state[1] + i);
 */

import type { LoopBuilder } from "../../../compiler/loop/builder.ts";
import { encrypt, halves } from "../../../compiler/maths/threefry.ts";
import type { PrimitiveNode } from "../../../ir/primitives.ts";
import { lanesFor } from "./fused.ts";
import { Layout, placesOf, routine, type Step, type StepContext, tiled } from "./step.ts";

const tileElements = 4096;

const layout = new Layout({ sizes: ["count"], buffers: ["state", "result"], cursors: ["first"] });

function write(code: LoopBuilder, lanes: number): void {
  const { count } = layout.sizes(code);
  const { state, result } = layout.pointers(code, { state: "uint64", result: "uint32" });
  const key = halves(state.load(0));
  layout.forEachTile(code, ({ first }) => {
    code.for(first, first.add(tileElements).min(count), lanes, (at) => {
      const [base, high] = halves(state.load(1).add(at.to("uint64")));
      const low = code.laneIndex({ dtype: "uint32", lanes }).add(base);
      const words = encrypt(key, [low, low.lt(base).select(high.add(1), high)]);
      for (const [half, word] of words.entries())
        result.store(count.mul(half).add(at), word, { count: count.sub(at) });
    });
  });
}

export function threefryStep(node: PrimitiveNode, context: StepContext): Step {
  const count = node.count / 2;
  const lanes = lanesFor(["uint32"], context.target);
  const [state, result] = placesOf(node, context);
  return {
    ...layout.write({
      sizes: { count },
      places: { state, result },
      grid: [tiled({ extent: count, size: tileElements, strides: { first: 1 } })],
    }),
    source: routine("threefry", (code) => write(code, lanes)),
    nanoseconds: 4 * count,
  };
}
