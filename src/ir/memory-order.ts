/**
 * Keeps images with their channels last in memory, whatever order a program gives their axes. A
 * channels-first program permutes around each convolution and pool. Work between two of them runs
 * in the order that its operand lies in, so both permutations stay views, and nothing is transposed.
 */

import { allAxes } from "../core/shape.ts";
import type { PrimitiveNode } from "./primitives.ts";
import { type Dim, hintOf } from "./sizes/expression.ts";
import type { Value } from "./value.ts";
import { isWhole, permuteView } from "./view.ts";

const images = new WeakSet<PrimitiveNode<Dim>>();

/** Has what follows from `x` keep its order in memory. */
export function asImage(x: Value): Value {
  images.add(x.node);
  return x;
}

/** Its axes from the outermost in memory, if it is all of an image. */
function orderOf({ node, layout, rank }: Value): number[] | undefined {
  if (!images.has(node)) return undefined;
  if (isWhole(layout, node.count)) return allAxes(rank);
  const order = allAxes(rank).sort((a, b) => hintOf(layout.strides[b]) - hintOf(layout.strides[a]));
  return isWhole(permuteView(layout, order), node.count) ? order : undefined;
}

/**
 * Gives `compute` the operands, which have one rank, with their axes in the order of the first image
 * among them, and puts the axes of its result back. Without an image it changes nothing.
 */
export function inMemoryOrder(
  operands: readonly Value[],
  compute: (operands: readonly Value[], order?: readonly number[]) => Value,
): Value {
  const order = operands.map(orderOf).find(Boolean);
  if (!order) return compute(operands);
  const result = compute(
    operands.map((x) => x.permute(order)),
    order,
  );
  return asImage(result).permute(order.map((_, axis) => order.indexOf(axis)));
}
