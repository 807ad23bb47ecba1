/** Unwraps `with_sizes`: its formulas become shape arithmetic, which the inner op takes as attrs. */

import type { TensorSpec } from "../../core/spec.ts";
import type { Attrs, Signature } from "../../ir/graph.ts";
import { mapAttrs, readAttrs } from "../../ops/attr-text.ts";
import { unknownSize } from "../../ops/attrs.ts";
import { findOp } from "../../ops/registry.ts";
import { prepare } from "../../ops/signature.ts";
import type { Formula } from "../../ops/size-formulas.ts";
import { formulasOf, sizeMarks, type Wrapped } from "../../ops/table/with-sizes.ts";
import { type Builder, isValue, type Value } from "./builder.ts";
import { flatten, gather } from "./movement.ts";
import {
  type Dim,
  greatest,
  least,
  minus,
  modulo,
  plus,
  quotient,
  sizeOf,
  times,
} from "./sizes.ts";

/** Puts the sizes into the attrs of the inner op, or of one in its composition or its gradient. */
export type Filler = (attrs: Attrs) => Attrs;

export interface Unwrapped {
  readonly signature: Signature;
  readonly fill: Filler;
}

const arithmetic = {
  add: plus,
  subtract: minus,
  multiply: times,
  floor_divide: quotient,
  remainder: modulo,
  minimum: least,
  maximum: greatest,
};

function computed(g: Builder, formula: Formula<number>, sources: readonly Value[]): Dim {
  if (typeof formula === "number") return Math.min(Math.max(formula, -(2 ** 62)), 2 ** 62);
  if (!("of" in formula))
    return arithmetic[formula[0]](
      g,
      computed(g, formula[1], sources),
      computed(g, formula[2], sources),
    );
  const source = sources[formula.of];
  if ("axis" in formula) return sizeOf(g, source, formula.axis);
  return g.cast(gather(g, flatten(g, source), formula.entry, 0), "int64");
}

const withoutSizes = ({ dtype, shape }: TensorSpec): TensorSpec => ({
  dtype,
  shape: shape?.map(() => null) ?? null,
});

export function unwrap(g: Builder, outer: Signature, args: readonly Value[]): Unwrapped {
  const wrapped = { ...outer.attrs, args } as unknown as Wrapped<Value>;
  const [op, count] = [findOp(wrapped.op), args.length - wrapped.sources];
  const sizes = formulasOf(wrapped).map((formula) => computed(g, formula, args.slice(count)));
  const [marked, specs] = [readAttrs(JSON.parse(wrapped.attrs)), outer.inputs.slice(0, count)];
  const prepared = (attrs: Attrs, inputs: readonly TensorSpec[]) =>
    prepare(op, attrs, inputs, outer.defaultFloat);

  if (typeof marked.key === "string") {
    // A key becomes slices in no fixed order, so each size goes through as a bound that names it.
    let first = 2 ** 40;
    while (sizes.some((_, at) => `${marked.key}`.includes(`${first + at}`))) first += sizes.length;
    const key = marked.key.replace(sizeMarks, (_, at) => `${first + Number(at)}`);
    return {
      signature: prepared({ ...marked, key }, specs.with(0, withoutSizes(specs[0]))),
      fill: (attrs) =>
        mapAttrs(attrs, (value) =>
          typeof value === "number" ? (sizes[value - first] ?? value) : value,
        ),
    };
  }
  const filled = mapAttrs(marked, (value, name) =>
    typeof value === "string" && op.attrs[name].holdsSizes ? sizes[Number(value.slice(1))] : value,
  );
  // Gradient rules pass these attrs on under the same names.
  const restored = (value: unknown, given: unknown): unknown => {
    if (Array.isArray(value)) return value.map((item, at) => restored(item, [given].flat()[at]));
    return value === unknownSize ? given : value;
  };
  const open = mapAttrs(filled, (value) => (isValue(value) ? unknownSize : value));
  return {
    signature: prepared(open, specs),
    fill: (attrs) =>
      Object.fromEntries(
        Object.entries(attrs).map(([name, value]) => [name, restored(value, filled[name])]),
      ),
  };
}
