/** Arrays, plain objects and modules, nested to any depth. */

import { invalid } from "./errors.ts";

type Items = Record<string, unknown>;

export const isPlainObject = (value: unknown): value is Items =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

export const isBranch = (value: unknown): value is Items =>
  Array.isArray(value) || isPlainObject(value);

/** The method of a class that is a nest. It gives its leaves by name, and a way to replace them. */
export const split = Symbol("split");

export interface Container {
  [split](): [leaves: Items, join: (leaves: readonly unknown[]) => unknown];
}

export const isContainer = (value: unknown): value is Container =>
  typeof value === "object" && value !== null && split in value;

/** Undefined for a leaf. */
export function itemsOf(nest: unknown): Items | undefined {
  if (isBranch(nest)) return nest;
  return isContainer(nest) ? nest[split]()[0] : undefined;
}

/** To this one, a container is a leaf. */
export function mapPlain(nest: unknown, change: (leaf: unknown) => unknown): unknown {
  if (Array.isArray(nest)) return nest.map((item) => mapPlain(item, change));
  if (!isPlainObject(nest)) return change(nest);
  return Object.fromEntries(
    Object.entries(nest).map(([name, item]) => [name, mapPlain(item, change)]),
  );
}

/** A container whose leaves all stay is not copied. */
export const mapLeaves = (nest: unknown, change: (leaf: unknown) => unknown): unknown =>
  mapPlain(nest, (leaf) => {
    if (!isContainer(leaf)) return change(leaf);
    const [items, join] = leaf[split]();
    const before = Object.values(items);
    const after = before.map((item) => change(item));
    return after.every((item, at) => item === before[at]) ? leaf : join(after);
  });

export function leavesOf(nest: unknown): unknown[] {
  const leaves: unknown[] = [];
  mapLeaves(nest, (leaf) => leaves[leaves.push(leaf) - 1]);
  return leaves;
}

export function nestLike(model: unknown, leaves: readonly unknown[]): unknown {
  let next = 0;
  return mapLeaves(model, () => leaves[next++]);
}

/**
 * What `nest` has where `model` has a leaf, in the model's order whatever the order of its keys.
 * With `mayLack`, a variable that a module has frozen since gives null.
 */
export function leavesLike(
  model: unknown,
  nest: unknown,
  subject: string,
  mayLack = false,
): unknown[] {
  const [wanted, found] = [itemsOf(model), itemsOf(nest)];
  if (!wanted) return [nest];
  const keys = Object.keys(wanted);
  const given = mayLack && isContainer(nest) ? { ...nulls(keys), ...found } : found;
  if (given && Object.keys(given).length === keys.length && keys.every((key) => key in given))
    return keys.flatMap((key) => leavesLike(wanted[key], given[key], subject, mayLack));
  const needs = Array.isArray(model) ? `an array of ${keys.length}` : `{ ${keys.join(", ")} }`;
  throw invalid(`${subject} is nested wrongly; expected ${needs}`);
}

const nulls = (keys: string[]): Items => Object.fromEntries(keys.map((key) => [key, null]));

/** For each leaf, the keys that lead to it. */
export function pathsOf(nest: unknown): string[][] {
  const items = itemsOf(nest);
  if (!items) return [[]];
  return Object.keys(items).flatMap((key) => pathsOf(items[key]).map((path) => [key, ...path]));
}

/** Its arrays and plain objects, outermost first. */
export const branchesOf = (nest: unknown): Items[] =>
  isBranch(nest) ? [nest, ...Object.values(nest).flatMap(branchesOf)] : [];
