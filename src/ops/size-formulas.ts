/**
 * While a function is traced, a small int64 tensor may be known as formulas over the sizes of other
 * tensors, as `shape(x)[1] - 1` is. It can then be an attr of an op, through `with_sizes`.
 */

import type { Scalar } from "../core/scalar.ts";
import { invalid, quote } from "../core/status.ts";

const arithmetic = {
  add: (a: number, b: number) => a + b,
  subtract: (a: number, b: number) => a - b,
  multiply: (a: number, b: number) => a * b,
  floor_divide: (a: number, b: number) => Math.floor(a / b),
  remainder: (a: number, b: number) => a - b * Math.floor(a / b),
  minimum: Math.min,
  maximum: Math.max,
};

type Arithmetic = keyof typeof arithmetic;

/** The size of one of a tensor's axes, or one of its elements, which is known only as it runs. */
export type Leaf<Source> = { readonly of: Source } & (
  | { readonly axis: number }
  | { readonly entry: number }
);

export type Formula<Source> =
  number | Leaf<Source> | readonly [Arithmetic, Formula<Source>, Formula<Source>];

/** From the formulas of each input's elements, those of the output's, or null if it has none. */
export type SizeRule<Attrs> = <Source>(
  inputs: readonly (readonly Formula<Source>[])[],
  attrs: Attrs,
) => readonly Formula<Source>[] | null;

/** A formula that doubles on each turn of an unrolled loop must not be written out. */
const mostTerms = 256;

const termsIn = (formula: Formula<unknown>): number =>
  Array.isArray(formula) ? 1 + termsIn(formula[1]) + termsIn(formula[2]) : 1;

export const isModest = (formula: Formula<unknown>): boolean => termsIn(formula) <= mostTerms;

/** For an op that leaves its inputs' elements as they are, and in order. */
export const sameElements: SizeRule<unknown> = (inputs) => inputs.flat();

export function elementwiseRule(fn: Arithmetic): SizeRule<unknown> {
  return ([a, b]) =>
    (a.length === 1 ? b : a).map((_, at) => combined(fn, a[at] ?? a[0], b[at] ?? b[0]));
}

/** NaN unless it is exact. A huge constant, such as the greatest int64, can only serve as a bound. */
function exactly(fn: Arithmetic, a: number, b: number): number {
  const value = arithmetic[fn](a, b);
  const checked = fn === "minimum" || fn === "maximum" ? [value] : [value, a, b];
  return checked.every(Number.isSafeInteger) ? value + 0 : Number.NaN;
}

export function combined<Source>(
  fn: Arithmetic,
  a: Formula<Source>,
  b: Formula<Source>,
): Formula<Source> {
  const value = typeof a === "number" && typeof b === "number" ? exactly(fn, a, b) : Number.NaN;
  return Number.isNaN(value) ? [fn, a, b] : value;
}

export function mapLeaves<From, To>(
  formula: Formula<From>,
  change: (leaf: Leaf<From>) => Formula<To>,
): Formula<To> {
  if (typeof formula === "number") return formula;
  if ("of" in formula) return change(formula);
  return combined(formula[0], mapLeaves(formula[1], change), mapLeaves(formula[2], change));
}

/** Null if a leaf that it needs is unknown. */
export function evaluate<Source>(
  formula: Formula<Source>,
  known: (leaf: Leaf<Source>) => number | null,
): number | null {
  if (typeof formula === "number") return formula;
  if ("of" in formula) return known(formula);
  const [fn, ...operands] = formula;
  const [a, b] = operands.map((operand) => evaluate(operand, known));
  if (a === null || b === null) return null;
  const value = exactly(fn, a, b);
  if (!Number.isNaN(value)) return value;
  const fact = `it is ${fn} of ${a} and ${b}`;
  if (!Number.isFinite(arithmetic[fn](a, b))) throw invalid(`a size has no value: ${fact}`);
  throw invalid(`a size overflows: ${fact}`, "overflow");
}

/** From JSON that a stored function or a client gave. Its leaves number `sources` tensors. */
export function parseFormula(given: unknown, sources: number): Formula<number> {
  let terms = 0;
  const parse = (part: unknown): Formula<number> => {
    if (++terms > mostTerms) throw invalid(`a size's formula can have at most ${mostTerms} terms`);
    if (Number.isInteger(part)) return part as number;
    if (Array.isArray(part) && Object.hasOwn(arithmetic, part[0]))
      return [part[0], parse(part[1]), parse(part[2])];
    const { of, axis, entry } = Object(part) as Record<string, number>;
    if (Number.isInteger(of) && of >= 0 && of < sources && Number.isInteger(axis ?? entry))
      return axis === undefined ? { of, entry } : { of, axis };
    throw invalid(`${quote(part)} is not a size's formula`);
  };
  return parse(given);
}

/** Programs write the greatest int64 for "to the end". */
export const boundedSize = (value: Scalar): number =>
  Math.max(-Number.MAX_SAFE_INTEGER, Math.min(Number.MAX_SAFE_INTEGER, Number(value)));
