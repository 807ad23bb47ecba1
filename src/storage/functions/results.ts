/** How a function's results are nested. */

import { invalid, quote } from "../../core/status.ts";

/** A result's index, a list, a dict, or a constant that the function returned beside its tensors. */
export type Nesting =
  | number
  | readonly Nesting[]
  | { readonly fields: Readonly<Record<string, Nesting>> }
  | { readonly value: string | number | boolean | null };

const deepest = 32;

/** Each of `count` results must appear once. */
export function parseNesting(given: unknown, count: number): Nesting {
  const unused = new Set(Array.from({ length: count }, (_, at) => at));
  const parse = (part: unknown, depth: number): Nesting => {
    if (depth > deepest) throw invalid(`results can nest at most ${deepest} deep`);
    if (typeof part === "number" && unused.delete(part)) return part;
    if (Array.isArray(part)) return part.map((each) => parse(each, depth + 1));
    const { fields, value } = Object(part) as { fields?: object; value?: string | null };
    if (typeof value === "bigint" && Number.isSafeInteger(Number(value)))
      return { value: Number(value) };
    if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value)))
      throw invalid(`JSON cannot hold the result ${value}; return it as a tensor`);
    if (value === null || ["string", "number", "boolean"].includes(typeof value))
      return { value: value ?? null };
    if (!fields || typeof fields !== "object")
      throw invalid(`${quote(part)} does not describe a part of ${count} results`);
    const entries = Object.entries(fields).map(([key, each]) => [key, parse(each, depth + 1)]);
    return { fields: Object.fromEntries(entries) };
  };
  const nesting = parse(given, 0);
  if (unused.size > 0) throw invalid(`the nesting leaves out ${unused.size} of ${count} results`);
  return nesting;
}

export function nested(nesting: Nesting, results: readonly unknown[]): unknown {
  if (typeof nesting === "number") return results[nesting];
  if ("fields" in nesting)
    return Object.fromEntries(
      Object.entries(nesting.fields).map(([key, part]) => [key, nested(part, results)]),
    );
  return "value" in nesting ? nesting.value : nesting.map((part) => nested(part, results));
}

/** Flat names, as in `logits`, `output` or `output.0`. They are distinct unless a key has a dot. */
export function resultNames(nesting: Nesting): string[] {
  const names: string[] = [];
  const visit = (part: Nesting, path: readonly string[]): void => {
    if (typeof part === "number") names[part] = path.join(".");
    else if (!("value" in part))
      for (const [key, each] of Object.entries("fields" in part ? part.fields : part))
        visit(each, [...path, key]);
  };
  visit(nesting, typeof nesting === "object" && "fields" in nesting ? [] : ["output"]);
  return names;
}

/** An input's name as results are named: `cache[0]['key']` is `cache.0.key`. */
export const dotted = (input: string): string => input.replace(/\['?([^[\]']*)'?\]/g, ".$1");
