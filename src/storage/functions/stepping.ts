/** How one call of a published function leads to the next: its state, and when a stream ends. */

import { elementCount, isKnown, shapesAgree } from "../../core/shape.ts";
import { formatSpec } from "../../core/spec.ts";
import { attributed, invalid, quote } from "../../core/status.ts";
import type { Graph } from "../../ir/graph.ts";
import * as attr from "../../ops/attrs.ts";
import { dotted } from "./results.ts";

export interface Stepping {
  /** Each input that is kept between calls, with the result that is its next value. */
  readonly state?: readonly (readonly [input: string, result: string])[];
  /** The bool result that ends a stream. */
  readonly until?: string;
}

function positionOf(name: string, names: readonly string[], noun: string): number {
  if (names.includes(name)) return names.indexOf(name);
  throw invalid(`there is no ${noun} ${quote(name)}; they are ${names.join(", ")}`);
}

/** A name may stand for a nest of inputs, each of which takes the result at the same place. */
function leavesOf(input: string, result: string, inputs: readonly string[]): string[][] {
  const leaves = inputs.includes(input)
    ? []
    : inputs.filter((each) => dotted(each).startsWith(`${input}.`));
  if (leaves.length === 0) return [[input, result]];
  return leaves.map((leaf) => [leaf, result + dotted(leaf).slice(input.length)]);
}

export function parseStepping(
  given: { readonly state?: unknown; readonly until?: unknown },
  graph: Graph,
  inputs: readonly string[],
  results: readonly string[],
): Stepping {
  const outputs = graph.outputSpecs();
  const state = attributed("state", () => {
    const named = attr.list(attr.list(attr.string(), ""), "").parse(given.state ?? []);
    if (named.length > inputs.length)
      throw invalid(`it names ${named.length} of ${inputs.length} inputs`);
    const pairs = named.flatMap(([input, result = input]) => leavesOf(input, result, inputs));
    if (new Set(pairs.map(([input]) => input)).size < pairs.length)
      throw invalid("it names an input twice");
    return pairs.map(([input, result]) => {
      const before = graph.parameters[positionOf(input, inputs, "input")];
      const after = outputs[positionOf(result, results, "result")];
      if (before.dtype === after.dtype && shapesAgree(before.shape, after.shape))
        return [input, result] as const;
      throw invalid(
        `the result ${quote(result)} must be ${formatSpec(before)}, as the input is, got ${formatSpec(after)}`,
      );
    });
  });
  const until = attributed("until", () => {
    const name = attr.optional(attr.string()).parse(given.until ?? null);
    if (name === null) return undefined;
    const spec = outputs[positionOf(name, results, "result")];
    if (spec.dtype === "bool" && (!isKnown(spec.shape) || elementCount(spec.shape) === 1))
      return name;
    throw invalid(`the result ${quote(name)} must be one bool, got ${formatSpec(spec)}`);
  });
  return { state: state.length > 0 ? state : undefined, until };
}
