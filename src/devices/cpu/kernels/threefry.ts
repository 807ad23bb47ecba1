/** Threefry-2x32 with 20 rounds, from Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3". */

import type { Expr, LoopBuilder } from "../../../compiler/loop/builder.ts";
import type { PrimitiveNode } from "../../../ir/primitives.ts";
import { lanesFor } from "./fused.ts";
import { Layout, placesOf, routine, type Step, type StepContext, tiled } from "./step.ts";

const rotations = [13, 15, 26, 6, 17, 29, 16, 24];
const keyParity = 0x1bd11bda;
const tileElements = 4096;

const layout = new Layout(["count"], 2, 1);

const halves = (word: Expr): [low: Expr, high: Expr] => [
  word.to("uint32"),
  word.shr(32).to("uint32"),
];

function encrypt(key: readonly Expr[], counter: readonly Expr[]): [Expr, Expr] {
  const keys = [key[0], key[1], key[0].xor(key[1]).xor(keyParity)];
  let [left, right] = [counter[0].add(keys[0]), counter[1].add(keys[1])];
  for (let round = 1; round <= 20; round++) {
    const turn = rotations[(round - 1) % 8];
    left = left.add(right);
    right = right
      .shl(turn)
      .or(right.shr(32 - turn))
      .xor(left);
    if (round % 4 > 0) continue;
    const injection = round / 4;
    [left, right] = [
      left.add(keys[injection % 3]),
      right.add(keys[(injection + 1) % 3].add(injection)),
    ];
  }
  return [left, right];
}

function write(code: LoopBuilder, lanes: number): void {
  const { count } = layout.values(code);
  const [state, result] = layout.pointers(code, ["uint64", "uint32"]);
  const key = halves(state.load(0));
  layout.forEachTile(code, ([first]) => {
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
  return {
    ...layout.write({ count }, placesOf(node, context), [tiled(count, tileElements, [1])]),
    source: routine("threefry", (code) => write(code, lanes)),
    nanoseconds: 4 * count,
  };
}
