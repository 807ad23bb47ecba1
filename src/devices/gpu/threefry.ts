/**
 * Random words: the same stream as the CPU's.
 *
 *     thread i: (result[i], result[count + i]) = threefry(state[0], state[1] + i);
 */

import { encrypt, halves } from "../../compiler/maths/threefry.ts";
import type { PrimitiveNode } from "../../ir/primitives.ts";
import { type Dispatch, type DispatchContext, perElement } from "./dispatch.ts";

export function threefry(node: PrimitiveNode, context: DispatchContext): Dispatch {
  const count = node.count / 2;
  const places = { state: context.read(node.operands[0]), result: context.write(node) };
  const work = { name: "threefry", sizes: { count }, places };
  return perElement(context.target, count, work, (at, sizes, { state, result }) => {
    const [low, high] = encrypt(halves(state.load(0)), halves(state.load(1).add(at.to("uint64"))));
    result.store(at, low);
    result.store(sizes.count.add(at), high);
  });
}
