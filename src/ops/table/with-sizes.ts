/**
 * Ops whose attrs hold sizes that a trace does not know. Such an op is wrapped, with formulas for
 * the sizes, and is unwrapped once a call has given the numbers.
 */

import { type DType, integers, requireDType } from "../../core/dtype.ts";
import { normalizeAxis } from "../../core/shape.ts";
import type { TensorSpec } from "../../core/spec.ts";
import { attributed, invalid } from "../../core/status.ts";
import type { Attrs, Signature } from "../../ir/graph.ts";
import { apply } from "../apply.ts";
import { mapAttrs, readAttrs, writeAttrs } from "../attr-text.ts";
import * as attr from "../attrs.ts";
import type { Tensor } from "../context.ts";
import { defineMultiOp } from "../define.ts";
import { findOp, type GradientRule, needsMeasuring, type OpRecord } from "../registry.ts";
import { type OperandSpec, prepare } from "../signature.ts";
import {
  boundedSize,
  evaluate,
  type Formula,
  type Leaf,
  mapLeaves,
  parseFormula,
} from "../size-formulas.ts";
import { byRunningAgain } from "./control.ts";

/** `$2` is the third formula. In a string, such as an index's key, it may stand among other text. */
export const sizeMarks = /\$(\d+)/g;

const attrs = {
  op: attr.string("The op to run."),
  attrs: attr.string("Its attrs as JSON, in which `$0` stands for the first size."),
  sizes: attr.string(
    'A JSON list of formulas, such as `["add", {"of": 0, "axis": 1}, 2]`, in which `of` numbers the sources.',
  ),
  sources: attr.size("How many of `args`, at the end, only lend their sizes."),
};

export interface Wrapped<T> {
  readonly args: readonly T[];
  readonly op: string;
  readonly attrs: string;
  readonly sizes: string;
  readonly sources: number;
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw invalid("attrs and sizes must be JSON");
  }
}

function filledIn(op: OpRecord, marked: Attrs, sizes: readonly (number | null)[]): Attrs {
  const sizeAt = (at: string): number => {
    if (Number(at) >= sizes.length) throw invalid(`there is no size $${at}`);
    return sizes[Number(at)] ?? attr.unknownSize;
  };
  return mapAttrs(marked, (value, name) => {
    if (typeof value !== "string" || !op.attrs[name]?.holdsSizes) return value;
    const isWhole = op.attrs[name].type.kind !== "string" && /^\$\d+$/.test(value);
    return isWhole ? sizeAt(value.slice(1)) : value.replace(sizeMarks, (_, at) => `${sizeAt(at)}`);
  });
}

function innerOp(name: string): OpRecord {
  const op = findOp(name);
  if (Object.values(op.attrs).some(({ holdsSizes }) => holdsSizes)) return op;
  throw invalid(`${name} takes no sizes`);
}

/** A wrapped op, taken apart. `values` has the elements of the sources that were read. */
export function partsOf<T extends TensorSpec>(
  given: object,
  args: readonly T[],
  values: ReadonlyMap<T, readonly number[]> = new Map(),
) {
  const [wrapped, operands] = [{ ...given, args } as Wrapped<T>, [...args]];
  const sources = operands.splice(operands.length - wrapped.sources);
  const known = (leaf: Leaf<number>): number | null => {
    const source = sources[leaf.of];
    if ("entry" in leaf) return values.get(source)?.[leaf.entry] ?? null;
    return source.shape?.[normalizeAxis(leaf.axis, source.shape.length)] ?? null;
  };
  const op = innerOp(wrapped.op);
  const formulas = formulasOf(wrapped);
  const sizes = formulas.map((formula) => attributed(op.name, () => evaluate(formula, known)));
  const attrsWith = (each: readonly (number | null)[]): Attrs =>
    filledIn(op, readAttrs(Object(parsed(wrapped.attrs))), each);
  return { op, operands, sources, formulas, sizes, attrsWith };
}

/** The inner op, its operands and its attrs. */
function unwrapped<T extends TensorSpec>(
  wrapped: Wrapped<T>,
  values?: ReadonlyMap<T, readonly number[]>,
): [OpRecord, T[], Attrs] {
  const { op, operands, sizes, attrsWith } = partsOf(wrapped, wrapped.args, values);
  return [op, operands, attrsWith(sizes)];
}

export function formulasOf({ args, sizes, sources }: Wrapped<unknown>): Formula<number>[] {
  if (sources > args.length) throw invalid(`needs ${sources} sources, got ${args.length} inputs`);
  const formulas = parsed(sizes);
  if (!Array.isArray(formulas)) throw invalid("sizes must be a JSON list");
  return formulas.map((formula) => parseFormula(formula, sources));
}

/** The sources whose elements are sizes. */
function sourcesRead<T>(wrapped: Wrapped<T>): Set<T> {
  const read = new Set<T>();
  for (const formula of formulasOf(wrapped))
    mapLeaves(formula, (leaf) => {
      if ("entry" in leaf) read.add(wrapped.args.at(leaf.of - wrapped.sources) as T);
      return leaf;
    });
  return read;
}

const gradient: GradientRule = (backward) => {
  const operands = backward.inputs.length - (backward.signature.attrs.sources as number);
  const wanted = backward.wanted.map((isWanted, at) => isWanted && at < operands);
  return wanted.includes(true) ? byRunningAgain({ ...backward, wanted }) : wanted.map(() => null);
};

const wrapper = {
  namespace: "raw",
  inputs: ["...args"],
  standalone: ["args"],
  attrs,
  outputs: "list",
  exact: true,
  checksValues: true,
  wraps: ({ op }: { op: string }) => innerOp(op),
} as const;

function innerSignature(wrapped: Wrapped<TensorSpec>, defaultFloat: DType): Signature {
  const [op, operands, given] = unwrapped(wrapped);
  return prepare(op, given, operands, defaultFloat);
}

defineMultiOp({
  ...wrapper,
  name: "with_sizes",
  doc: "Runs an op whose attrs follow from the shapes of other tensors.",
  infer({ defaultFloat, ...wrapped }) {
    const inner = innerSignature(wrapped, defaultFloat);
    if (sourcesRead(wrapped).size > 0 || needsMeasuring(findOp(inner.op), inner.attrs))
      throw invalid("sizes that depend on values need with_read_sizes");
    return inner.outputs;
  },
  compose: (wrapped) => apply(...unwrapped(wrapped)),
  gradient,
});

defineMultiOp({
  ...wrapper,
  name: "with_read_sizes",
  doc: 'As `with_sizes`, but a formula may also have `{"of": 0, "entry": 0}`, an element of a source.',
  infer({ defaultFloat, ...wrapped }) {
    for (const { dtype } of sourcesRead(wrapped)) requireDType("a size", dtype, integers);
    return innerSignature(wrapped, defaultFloat).outputs;
  },
  async interpret(interpreter, wrapped) {
    const values = new Map<Tensor, number[]>();
    for (const source of sourcesRead(wrapped))
      values.set(source, (await interpreter.read(source)).map(boundedSize));
    const [op, operands, given] = unwrapped(wrapped, values);
    const { attrs } = prepare(op, given, operands, interpreter.context.defaultFloat);
    return interpreter.run(op, operands, attrs);
  },
  gradient,
});

/**
 * Checks an op whose attrs have a mark for each of `formulas`. Also gives the tensors that must
 * follow its operands. If all the sizes are known already, it is the plain op.
 */
export function prepareWithSizes<Source extends TensorSpec>(
  op: OpRecord,
  marked: Attrs,
  formulas: readonly Formula<Source>[],
  operands: readonly OperandSpec[],
  defaultFloat: DType,
): [Signature, Source[]] {
  const known = formulas.map((formula) => evaluate(formula, () => null));
  const inner = prepare(op, filledIn(op, marked, known), operands, defaultFloat);
  if (!known.includes(null)) return [inner, []];
  const sources: Source[] = [];
  let reads = needsMeasuring(op, inner.attrs);
  const numbered = formulas.map((formula) =>
    mapLeaves(formula, (leaf) => {
      reads ||= "entry" in leaf;
      if (!sources.includes(leaf.of)) sources.push(leaf.of);
      return { ...leaf, of: sources.indexOf(leaf.of) };
    }),
  );
  const given = {
    op: op.name,
    attrs: JSON.stringify(writeAttrs(marked)),
    sizes: JSON.stringify(numbered),
    sources: sources.length,
  };
  const outer = findOp(reads ? "with_read_sizes" : "with_sizes");
  return [prepare(outer, given, [...inner.inputs, ...sources], defaultFloat), sources];
}
