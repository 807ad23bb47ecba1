/** Reads a matmul node as `[...batch, m, k]` times `[...batch, k, n]`. */

import { elementCount, type Shape } from "../core/shape.ts";
import type { Primitive, PrimitiveNode } from "./primitives.ts";
import { collapseView, type View } from "./view.ts";

/** The most axes that A's rows, or its depth, are spread over. */
export const mostWalkedAxes = 3;

export interface Product {
  readonly batch: Shape;
  readonly m: number;
  readonly n: number;
  readonly k: number;
  /** Element `[i, l]` of A lies at the sum of the `i`th place of `rows` and the `l`th of `depth`. */
  readonly rows: View;
  readonly depth: View;
}

/** The walk along some adjacent axes. It has at least one axis, and starts at 0. */
function walkOf({ shape, strides }: View, from: number, to: number): View {
  const part = { shape: shape.slice(from, to), strides: strides.slice(from, to), offset: 0 };
  return elementCount(part.shape) === 1
    ? { shape: [1], strides: [0], offset: 0 }
    : collapseView(part);
}

export function productOf({ primitive, operands: [a, b] }: PrimitiveNode): Product {
  const { rowAxes } = primitive as Extract<Primitive, { kind: "matmul" }>;
  const batch = b.view.shape.slice(0, -2);
  const [k, n] = b.view.shape.slice(-2);
  const rows = walkOf(a.view, batch.length, batch.length + rowAxes);
  const depth = walkOf(a.view, batch.length + rowAxes, a.view.shape.length);
  return { batch, m: elementCount(rows.shape), n, k, rows, depth };
}

export const thinRows = 4;

/** So few rows that reading B takes longer than the arithmetic. */
export function isThin({ m, rows, depth }: Product): boolean {
  return m <= thinRows && rows.shape.length === 1 && depth.shape.length === 1;
}
