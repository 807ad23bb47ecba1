/** Shapes, and the partial shapes of tracing, where `null` is an unknown size or rank. */

import { invalid } from "./status.ts";

export type Size = number | null;
export type Shape = readonly number[];
export type PartialShape = readonly Size[] | null;

export const maxRank = 32;

export function isKnown(shape: PartialShape): shape is Shape {
  return shape !== null && !shape.includes(null);
}

export function elementCount(shape: Shape): number {
  return shape.reduce((count, size) => count * size, 1);
}

export function formatShape(shape: readonly (Size | string)[] | null): string {
  return shape === null ? "[...]" : `[${shape.map((size) => size ?? "?").join(", ")}]`;
}

export function sameShape(a: PartialShape, b: PartialShape): boolean {
  if (a === b) return true;
  if (a === null || b === null || a.length !== b.length) return false;
  return a.every((size, axis) => size === b[axis]);
}

export function sizesAgree(a: Size, b: Size): boolean {
  return a === null || b === null || a === b;
}

/** Whether one tensor could have both shapes. */
export function shapesAgree(a: PartialShape, b: PartialShape): boolean {
  if (a === null || b === null) return true;
  return a.length === b.length && a.every((size, axis) => sizesAgree(size, b[axis]));
}

/** All that two descriptions of one tensor say: [?, 2] with [2, ?] gives [2, 2]. */
export function mergeShapes(a: PartialShape, b: PartialShape): PartialShape {
  if (!shapesAgree(a, b)) {
    throw invalid(`shapes must agree, got ${formatShape(a)} and ${formatShape(b)}`);
  }
  return a === null || b === null ? (a ?? b) : a.map((size, axis) => size ?? b[axis]);
}

/** What two tensors' shapes have in common: [1, 2] with [3, 2] gives [?, 2]. */
export function commonShape(a: PartialShape, b: PartialShape): PartialShape {
  if (a === null || b === null || a.length !== b.length) return null;
  return a.map((size, axis) => (size === b[axis] ? size : null));
}

export function broadcastShapes(a: Shape, b: Shape): Shape;
export function broadcastShapes(a: PartialShape, b: PartialShape): PartialShape;
export function broadcastShapes(a: PartialShape, b: PartialShape): PartialShape {
  if (a === null || b === null) return null;
  const rank = Math.max(a.length, b.length);
  const right = padShape(b, rank);
  return padShape(a, rank).map((size, axis) => {
    const other = right[axis];
    if (size === 1 || other === 1) return size === 1 ? other : size;
    if (sizesAgree(size, other)) return size ?? other;
    throw invalid(`shapes must broadcast together, got ${formatShape(a)} and ${formatShape(b)}`);
  });
}

/** Adds leading axes of size 1. */
export function padShape<S>(shape: readonly S[], rank: number): (S | 1)[] {
  return [...new Array<1>(rank - shape.length).fill(1), ...shape];
}

export function allAxes(rank: number): number[] {
  return Array.from({ length: rank }, (_, axis) => axis);
}

export function normalizeAxis(axis: number, rank: number): number {
  if (axis < -rank || axis >= rank) {
    throw invalid(`axis ${axis} is out of range for a tensor of rank ${rank}`, "axis");
  }
  return axis < 0 ? axis + rank : axis;
}

/** Distinct non-negative axes, in the order given; `null` means all of them. */
export function normalizeAxes(axes: readonly number[] | null, rank: number): number[] {
  if (axes === null) return allAxes(rank);
  const normalized = axes.map((axis) => normalizeAxis(axis, rank));
  if (new Set(normalized).size < normalized.length) {
    throw invalid(`axes must be distinct, got ${formatShape(axes)}`);
  }
  return normalized;
}

/** Passes an unknown rank. */
export function requireRank(
  subject: string,
  shape: PartialShape,
  least: number,
  most = least,
): void {
  if (shape === null || (shape.length >= least && shape.length <= most)) return;
  const needs =
    most === least ? `${least}` : most >= maxRank ? `${least} or more` : `${least} to ${most}`;
  throw invalid(`${subject} must have rank ${needs}, got shape ${formatShape(shape)}`);
}
