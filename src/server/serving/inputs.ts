/** Matches what a request gives to a published function's inputs. */

import type { HostTensor } from "../../core/host-tensor.ts";
import { attributed, invalid, quote } from "../../core/status.ts";
import * as attr from "../../ops/attrs.ts";
import { decodeList, decodeTensor, isFields } from "../wire/tensors.ts";
import type { Published } from "./function.ts";

/** One entry for each input, from a list or from an object keyed by name. An object may leave `optional` ones out. */
export function entriesFor(
  { inputs }: Published,
  given: unknown,
  optional: readonly string[] = [],
): unknown[] {
  const names = inputs.map(({ name }) => name);
  const needs = `needs the inputs (${names.join(", ")})`;
  if (!isFields(given)) {
    const entries = decodeList(given ?? [], "inputs");
    if (entries.length === names.length) return entries;
    throw invalid(`${needs} as a list with one entry for each, got a list of ${entries.length}`);
  }
  const extra = Object.keys(given).find((name) => !names.includes(name));
  const missing = names.find((name) => !Object.hasOwn(given, name) && !optional.includes(name));
  if (extra !== undefined) throw invalid(`${needs}, got ${quote(extra)}`);
  if (missing !== undefined) throw invalid(`${needs}, got no ${quote(missing)}`);
  return names.map((name) => (Object.hasOwn(given, name) ? given[name] : undefined));
}

/** Only an input that is state may be absent. */
export function decodeInputs(found: Published, given: unknown): (HostTensor | undefined)[] {
  const optional = found.definition.state?.map(([input]) => input) ?? [];
  return entriesFor(found, given ?? (optional.length > 0 ? {} : []), optional).map((entry, at) => {
    const { name, dtype } = found.inputs[at];
    if (entry === undefined && optional.includes(name)) return undefined;
    return attributed(name, () =>
      decodeTensor(isFields(entry) ? { dtype, ...entry } : { dtype, data: entry }),
    );
  });
}

/** The texts, if the function has a tokenizer and is given `text` in place of its inputs. */
export function decodeTexts(
  { tokenizer }: Published,
  given: unknown,
): readonly string[] | undefined {
  if (!tokenizer || !isFields(given) || Object.keys(given).join() !== "text") return undefined;
  return attributed("text", () => attr.list(attr.string(), "").parse([given.text].flat()));
}
