/** Reads a key such as `"1:, None, ..., ?"` and fits it to a tensor's axes, by NumPy's rules. */

import { isInteger } from "../../../core/dtype.ts";
import { formatShape, type PartialShape, type Size } from "../../../core/shape.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import { invalid, quote, StatusError } from "../../../core/status.ts";
import * as attr from "../../attrs.ts";

/** `operand` is a position among the tensors that the key's question marks stand for. */
export type Slice = { kind: "slice"; start: number | null; stop: number | null; step: number };
export type Window = { kind: "window"; operand: number; length: number; step: number };
type Literal = { kind: "literal"; index: number };
/** With `bounded`, the next two operands are its least and greatest entries. */
type Indices = { kind: "indices"; operand: number; rank: number; bounded: boolean };
export type Mask = { kind: "mask"; operand: number; rank: number; count: number | null };

export type Item = Slice | Window | Literal | Indices | Mask;
type Written = Item | { kind: "new axis" } | { kind: "ellipsis" };

export interface Key {
  /** They cover every axis, once `newAxes` have been added and all are put in `order`. */
  readonly items: readonly Item[];
  readonly newAxes: readonly number[];
  /** Null if the axes stay as they are. */
  readonly order: readonly number[] | null;
  /** The rank-0 operands that index an axis of known size, with that size. */
  readonly sizes: readonly (readonly [operand: number, size: number])[];
}

const longestKey = 4096;

const whole: Slice = { kind: "slice", start: null, stop: null, step: 1 };

export const isSlice = ({ kind }: Written): boolean => kind === "slice" || kind === "window";

export const isArray = (item: Written): item is Indices | Mask =>
  item.kind === "mask" || (item.kind === "indices" && item.rank > 0);

const badIndex = (message: string) => new StatusError("OUT_OF_RANGE", message);

export const outOfRange = (index: unknown, size: number): StatusError =>
  badIndex(`index ${index} is out of range for an axis of size ${size}`);

function rankOf(shape: PartialShape): number {
  if (shape === null) throw invalid("a traced tensor's rank is unknown; give it with ensure_shape");
  return shape.length;
}

const offset = attr.offset("");

function boundOf(text: string | undefined): number | null {
  if (text === `${attr.unknownSize}`) return attr.unknownSize;
  return text ? offset.parse(text) : null;
}

function stepOf(text: string | undefined): number {
  const step = boundOf(text) ?? 1;
  if (step === 0) throw invalid("a slice's step must not be 0");
  if (step === attr.unknownSize) throw invalid("a slice's step must be known while tracing");
  return step;
}

function written(key: string, operands: readonly TensorSpec[]): Written[] {
  if (key.length > longestKey) throw invalid(`a key has at most ${longestKey} characters`);
  const marks = key.split("?").length - 1;
  if (marks !== operands.length)
    throw invalid(`the key ${quote(key)} needs ${marks} indices, got ${operands.length}`);
  const text = key.replaceAll(" ", "");
  let next = 0;
  return (text ? text.split(",") : []).map((part): Written => {
    if (part === "...") return { kind: "ellipsis" };
    if (part === "None") return { kind: "new axis" };
    if (/^-?\d+$/.test(part)) return { kind: "literal", index: offset.parse(part) };
    const range = /^(-?\d+|_)?:(-?\d+|_)?(?::(-?\d+|_)?)?$/.exec(part);
    if (range) {
      const [, start, stop, step] = range;
      return { kind: "slice", start: boundOf(start), stop: boundOf(stop), step: stepOf(step) };
    }
    const marked = /^\?(?::#(\d+)(?::(-?\d+))?|#(\d+)|(\(\?\.\.\?\)))?$/.exec(part);
    if (!marked) throw invalid(`${quote(part)} is not an int, a slice, "...", "None" or "?"`);
    const [, length, step, count, bounds] = marked;
    const operand = next;
    next += bounds ? 3 : 1;
    if (length)
      return { kind: "window", operand, length: offset.parse(length), step: stepOf(step) };
    const { dtype, shape } = operands[operand];
    const rank = rankOf(shape);
    if (dtype === "bool") return { kind: "mask", operand, rank, count: boundOf(count) };
    if (isInteger(dtype)) return { kind: "indices", operand, rank, bounded: !!bounds };
    throw badIndex(`an array that is an index must hold ints or bools, got ${dtype}`);
  });
}

function axesUsed(item: Written): number {
  if (item.kind === "new axis" || item.kind === "ellipsis") return 0;
  return item.kind === "mask" ? item.rank : 1;
}

/** If so, the axes that they give come first. Next to an array, an int counts as one. */
function arraysAreApart(items: readonly Written[]): boolean {
  const picks = items.map((item) => isArray(item) || (axesUsed(item) > 0 && !isSlice(item)));
  const between = picks.slice(picks.indexOf(true), picks.lastIndexOf(true));
  return items.some(isArray) && between.includes(false);
}

function requireFit(item: Written, sizes: readonly Size[], operands: readonly TensorSpec[]): void {
  const [size] = sizes;
  if (item.kind === "literal" && size !== null && !(-size <= item.index && item.index < size))
    throw outOfRange(item.index, size);
  if (item.kind !== "mask") return;
  const { shape } = operands[item.operand];
  // As in NumPy, an empty mask fits any axis.
  if (shape?.some((own, at) => own && sizes[at] !== null && own !== sizes[at]))
    throw badIndex(
      `a mask of shape ${formatShape(shape)} cannot index axes of ${formatShape(sizes)}`,
    );
}

function lonePositions(item: Written): number[] {
  if (item.kind !== "indices") return [];
  if (item.bounded) return [item.operand + 1, item.operand + 2];
  return item.rank === 0 ? [item.operand] : [];
}

export function parseKey(key: string, shape: PartialShape, operands: readonly TensorSpec[]): Key {
  const rank = rankOf(shape);
  const given = written(key, operands);
  if (given.filter(({ kind }) => kind === "ellipsis").length > 1)
    throw badIndex("an index can have only one ellipsis");
  const used = given.reduce((count, item) => count + axesUsed(item), 0);
  if (used > rank)
    throw badIndex(`a tensor of rank ${rank} takes at most ${rank} indices, got ${used}`);
  const ellipsis = given.findIndex(({ kind }) => kind === "ellipsis");
  const rest = Array<Written>(rank - used).fill(whole);
  const all = given.toSpliced(ellipsis < 0 ? given.length : ellipsis, 1, ...rest);

  const left = [...(shape ?? [])];
  const [newAxes, sizes] = [[] as number[], [] as [number, number][]];
  let axis = 0;
  const spans = all.map((item) => {
    const own = left.splice(0, axesUsed(item));
    requireFit(item, own, operands);
    for (const operand of lonePositions(item)) if (own[0] !== null) sizes.push([operand, own[0]]);
    // A mask of rank 0 adds an axis too, and then picks from it.
    if (own.length === 0) newAxes.push(axis);
    const axes = Array.from({ length: own.length || 1 }, () => axis++);
    return { item: item.kind === "new axis" || item.kind === "ellipsis" ? whole : item, axes };
  });
  const apart = arraysAreApart(given);
  if (apart) spans.sort((a, b) => Number(isSlice(a.item)) - Number(isSlice(b.item)));
  const order = apart ? spans.flatMap(({ axes }) => axes) : null;
  return { items: spans.map(({ item }) => item), newAxes, order, sizes };
}
