/**
 * A device may claim a composed op, and lower it to a routine of its own. The composition remains
 * the op's definition: other devices run it, and tests hold each claim to it.
 */

import type { Abilities, PrimitiveBuilder } from "../ir/builder.ts";
import type { Attrs } from "../ir/graph.ts";
import type { Value } from "../ir/value.ts";

/**
 * Gives the op's outputs, or null to leave it to its composition. It must decide from dtypes, attrs
 * and guarded comparisons of sizes, never from strides, so that a program always has the same bits.
 */
export type Claim = (
  p: PrimitiveBuilder,
  inputs: readonly Value[],
  attrs: Attrs,
) => readonly Value[] | null;

export interface Claims extends Abilities {
  /** By the op's name. */
  readonly ops?: Readonly<Partial<Record<string, Claim>>>;
}
