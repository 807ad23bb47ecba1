/** Draws a meeting's dropout again wherever it is needed, as `ir/attention-dropout.ts` defines it. */

import type { Expr, LoopBuilder } from "../../../../compiler/loop/builder.ts";
import { encrypt, halves } from "../../../../compiler/maths/threefry.ts";
import { drawBits, drawRange, keysPerCounter } from "../../../../ir/attention-dropout.ts";
import { type Meeting, panelVectors } from "./panels.ts";
import type { Sizes } from "./shape.ts";

/** Gives `use` each vector of factors, with its place among the meeting's scores. */
export function drawDropout(
  code: LoopBuilder,
  lanes: number,
  { threshold, allRows }: Sizes,
  { corner, firstKey, count }: Meeting,
  use: (at: Expr, factor: Expr) => void,
): void {
  const seed = halves(corner.starts.seed.load(0));
  const least = threshold.to("int32");
  const kept = code
    .literal(drawRange, { dtype: "float32", lanes })
    .div(least.neg().add(drawRange).to("float32"));
  const lane = code.laneIndex({ dtype: "uint32", lanes });
  code.for(0, count, keysPerCounter, (key) => {
    const first = firstKey.add(key).div(keysPerCounter).mul(allRows).add(corner.number);
    code.interleaved(panelVectors, (vector) => {
      const [base, high] = halves(first.add(vector * lanes).to("uint64"));
      const low = lane.add(base);
      const words = encrypt(seed, [low, low.lt(base).select(high.add(1), high)]);
      const draws = words.flatMap((word): Expr[] => [word.and(drawRange - 1), word.shr(drawBits)]);
      for (const [next, draw] of draws.entries()) {
        const factor = draw.bitsAs("int32").lt(least).select(0, kept);
        use(key.add(next).mul(panelVectors).add(vector).mul(lanes), factor);
      }
    });
  });
}
