/** Reads a matmul node as `[...batch, m, k]` times `[...batch, k, n]`. */

import type { Factors, Primitive, PrimitiveNode } from "./primitives.ts";
import { mayReach, product } from "./sizes/arithmetic.ts";
import type { Dim } from "./sizes/expression.ts";
import { collapseView, type View } from "./view.ts";

/** The most axes that A's rows, or its depth, are spread over. */
export const mostWalkedAxes = 3;

export interface Product<D extends Dim = number> extends Factors {
  readonly batch: readonly (D | number)[];
  readonly m: D | number;
  readonly n: D | number;
  readonly k: D | number;
  /** Element `[i, l]` of A lies at the sum of the `i`th place of `rows` and the `l`th of `depth`. */
  readonly rows: View<D>;
  readonly depth: View<D>;
}

/** The walk along some adjacent axes. It has at least one axis, and starts at 0. */
function walkOf<D extends Dim>({ shape, strides }: View<D>, from: number, to: number): View<D> {
  const part = { shape: shape.slice(from, to), strides: strides.slice(from, to), offset: 0 };
  return product(part.shape) === 1
    ? { shape: [1], strides: [0], offset: 0 }
    : collapseView<D>(part);
}

/** Whether kernels can read A where it lies. The windows of a volume may have an axis too many. */
export function isWalkable(a: View<Dim>, batchAxes: number, rowAxes: number): boolean {
  const cuts = [batchAxes, batchAxes + rowAxes, a.shape.length];
  const fits = (from: number, to: number) =>
    to - from <= mostWalkedAxes || walkOf(a, from, to).shape.length <= mostWalkedAxes;
  return fits(cuts[0], cuts[1]) && fits(cuts[1], cuts[2]);
}

export function productOf<D extends Dim>({ primitive, operands }: PrimitiveNode<D>): Product<D> {
  const [a, b] = operands;
  const { rowAxes, half, isBfloat16, inPanels } = primitive as Extract<
    Primitive,
    { kind: "matmul" }
  >;
  const batch = b.view.shape.slice(0, -2);
  const [k, n] = b.view.shape.slice(-2);
  const rows = walkOf(a.view, batch.length, batch.length + rowAxes);
  const depth = walkOf(a.view, batch.length + rowAxes, a.view.shape.length);
  return { batch, m: product(rows.shape), n, k, rows, depth, half, isBfloat16, inPanels };
}

export const thinRows = 8;

/** So few rows that reading B takes longer than the arithmetic. */
export function isThin({ m, rows, depth }: Product<Dim>): boolean {
  return !mayReach(m, thinRows + 1) && rows.shape.length === 1 && depth.shape.length === 1;
}
