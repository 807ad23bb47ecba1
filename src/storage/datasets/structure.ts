/** How an element's components are nested. */

import { invalid, quote } from "../../core/status.ts";

export interface Container {
  readonly items: readonly Structure[];
  /** A dict has keys, a namedtuple has a name too, and a tuple has neither. */
  readonly keys?: readonly string[];
  readonly name?: string;
}

/** A component's index, a container, or null for a place that holds nothing. */
export type Structure = number | Container | null;

export const deepest = 24;
export const mostParts = 4096;
const longestName = 1024;

const isName = (value: unknown): value is string =>
  typeof value === "string" && value.length <= longestName;

export const areKeys = (keys: unknown, count: number): keys is string[] =>
  Array.isArray(keys) &&
  keys.length === count &&
  keys.every(isName) &&
  new Set(keys).size === count;

/** Each of `count` components must appear once. */
export function parseStructure(given: unknown, count: number): Structure {
  const seen = new Set<number>();
  let parts = 0;
  const parse = (part: unknown, depth: number): Structure => {
    if (depth > deepest || ++parts > mostParts)
      throw invalid(`an element can have at most ${mostParts} parts, nested ${deepest} deep`);
    if (part === null) return null;
    if (typeof part === "number" && Number.isInteger(part) && part >= 0 && part < count) {
      if (seen.has(part)) throw invalid(`the structure has component ${part} twice`);
      seen.add(part);
      return part;
    }
    const { items, keys, name } = Object(part) as Record<string, unknown>;
    if (!Array.isArray(items))
      throw invalid(`${quote(part)} does not describe a part of ${count} components`);
    const parsed = items.map((item) => parse(item, depth + 1));
    if (keys === undefined) return { items: parsed };
    if (!areKeys(keys, items.length))
      throw invalid(`keys must be distinct strings of at most ${longestName} characters`);
    return isName(name) ? { items: parsed, keys, name } : { items: parsed, keys };
  };
  const structure = parse(given, 0);
  if (seen.size < count) throw invalid(`the structure leaves out some of ${count} components`);
  return structure;
}

/** Roughly what it takes of the heap. */
export const heapBytesOf = (structure: Structure): number => 8 * JSON.stringify(structure).length;

/** As Python would reach it, such as `element[0]["image"]`. */
export const pathTo = (parent: string, key: string | number): string => `${parent}[${quote(key)}]`;

export function nameOf(structure: Structure, component: number, path = "element"): string {
  if (structure === null || typeof structure === "number")
    return structure === component ? path : "";
  return structure.items
    .map((item, at) => nameOf(item, component, pathTo(path, structure.keys?.[at] ?? at)))
    .join("");
}
