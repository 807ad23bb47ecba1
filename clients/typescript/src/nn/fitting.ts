/** Matches named tensors to a module's variables. */

import { invalid } from "../errors.ts";
import type { Spec } from "../spec.ts";
import type { Tensor } from "../tensor.ts";
import type { Variable } from "../variable.ts";
import type { Tree } from "./tree.ts";

const mostListed = 20;

export interface Unmatched {
  readonly missing: string[];
  readonly unexpected: string[];
}

export interface Match {
  readonly name: string;
  readonly variable: Variable;
  readonly value: Tensor;
}

export function listed(names: readonly string[]): string {
  const more = names.length - mostListed;
  return names.slice(0, mostListed).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

export function matched(tree: Tree, given: Record<string, Tensor>): [Match[], Unmatched] {
  const matches = tree.places
    .filter(({ name }) => Object.hasOwn(given, name))
    .map(({ name, variable }) => ({ name, variable, value: given[name] }));
  const found = new Set(matches.flatMap(({ name, variable }) => [name, variable]));
  const missing = tree.distinct.filter((x) => !found.has(x.variable)).map(({ name }) => name);
  return [matches, { missing, unexpected: Object.keys(given).filter((name) => !found.has(name)) }];
}

/** The specs must be known. Dtypes fit if `kindOf` gives the same for both. */
export function misfit(
  { name, variable, value }: Match,
  kindOf = (dtype: Spec["dtype"]): string => dtype,
): string | undefined {
  const fits =
    `${value.shape}` === `${variable.shape}` && kindOf(value.dtype) === kindOf(variable.dtype);
  const text = ({ dtype, shape }: Tensor) => `${dtype} [${shape}]`;
  return fits ? undefined : `${name} is ${text(value)} and needs ${text(variable)}`;
}

export function requireFit(action: string, lists: Record<string, readonly string[]>): void {
  const lines = Object.entries(lists).flatMap(([kind, names]) =>
    names.length > 0 ? `\n  ${kind}: ${listed(names)}` : [],
  );
  if (lines.length > 0) throw invalid(`${action} changed nothing:${lines.join("")}`);
}
