/** Threefry-2x32 with 20 rounds, from Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3". */

import type { Expr } from "../loop/builder.ts";

const rotations = [13, 15, 26, 6, 17, 29, 16, 24];
const keyParity = 0x1bd11bda;

export const halves = (word: Expr): [low: Expr, high: Expr] => [
  word.to("uint32"),
  word.shr(32).to("uint32"),
];

export function encrypt(key: readonly Expr[], counter: readonly Expr[]): [Expr, Expr] {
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
