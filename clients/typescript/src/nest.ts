/** Arrays and plain objects, nested to any depth. */

import { invalid } from "./errors.ts";

export const isPlainObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

export function mapLeaves(nest: unknown, change: (leaf: unknown) => unknown): unknown {
  if (Array.isArray(nest)) return nest.map((item) => mapLeaves(item, change));
  if (!isPlainObject(nest)) return change(nest);
  return Object.fromEntries(
    Object.entries(nest).map(([name, item]) => [name, mapLeaves(item, change)]),
  );
}

export function leavesOf(nest: unknown): unknown[] {
  const leaves: unknown[] = [];
  mapLeaves(nest, (leaf) => leaves.push(leaf));
  return leaves;
}

export function nestLike(model: unknown, leaves: readonly unknown[]): unknown {
  let next = 0;
  return mapLeaves(model, () => leaves[next++]);
}

const isBranch = (value: unknown): value is Record<string, unknown> =>
  Array.isArray(value) || isPlainObject(value);

/** What `nest` has where `model` has a leaf, in the model's order whatever the order of its keys. */
export function leavesLike(model: unknown, nest: unknown, subject: string): unknown[] {
  if (!isBranch(model)) return [nest];
  const keys = Object.keys(model);
  if (
    isBranch(nest) &&
    Object.keys(nest).length === keys.length &&
    keys.every((key) => key in nest)
  )
    return keys.flatMap((key) => leavesLike(model[key], nest[key], subject));
  const needs = Array.isArray(model) ? `an array of ${keys.length}` : `{ ${keys.join(", ")} }`;
  throw invalid(`${subject} is nested wrongly; expected ${needs}`);
}

/** For each leaf, the keys that lead to it. */
export const pathsOf = (nest: unknown): string[][] =>
  isBranch(nest)
    ? Object.keys(nest).flatMap((key) => pathsOf(nest[key]).map((path) => [key, ...path]))
    : [[]];

/** Its arrays and plain objects, outermost first. */
export const branchesOf = (nest: unknown): Record<string, unknown>[] =>
  isBranch(nest) ? [nest, ...Object.values(nest).flatMap(branchesOf)] : [];
