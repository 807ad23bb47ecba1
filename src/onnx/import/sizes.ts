/** How the records of ops read sizes, compute with them, and hand them to our ops. */

import { isInteger } from "../../core/dtype.ts";
import { scalarKind } from "../../core/scalar.ts";
import { allAxes, maxRank, normalizeAxis } from "../../core/shape.ts";
import { invalid } from "../../core/status.ts";
import type { Attrs } from "../../ir/graph.ts";
import { executeOn, type Operand } from "../../ops/apply.ts";
import { currentScope, Tensor, temporary } from "../../ops/context.ts";
import { findOp } from "../../ops/registry.ts";
import { boundedSize, combined, isModest } from "../../ops/size-formulas.ts";
import { prepareWithSizes } from "../../ops/table/with-sizes.ts";
import { type Element, type Size, Small, Undecided } from "./small.ts";

export function rankOf({ shape }: Tensor): number {
  if (shape === null) throw new Undecided();
  return shape.length;
}

export const axisOf = (x: Tensor, axis: number): number => normalizeAxis(axis, rankOf(x));

export function sizeOf(x: Tensor, axis: number): Size {
  const at = axisOf(x, axis);
  return x.shape?.[at] ?? { of: x, axis: at };
}

export const dimsOf = (x: Tensor): Size[] => allAxes(rankOf(x)).map((axis) => sizeOf(x, axis));

export function known(size: Size): number {
  if (typeof size === "number") return size;
  throw new Undecided();
}

export const knownSize = (x: Tensor, axis: number): number => known(sizeOf(x, axis));

const asSize = (element: Element): Size =>
  typeof element === "bigint" ? boundedSize(element) : element;

/** The elements of one of a node's inputs. */
export function numbersIn(x: Tensor): number[] {
  if (!(x instanceof Small)) throw new Undecided(x);
  return x.elements.map((element) => known(asSize(element)));
}

export function onlyNumberIn(x: Tensor): number {
  const numbers = numbersIn(x);
  if (numbers.length !== 1) throw invalid(`needs one number, got ${numbers.length}`);
  return numbers[0];
}

/** The elements of an integer or a vector of them. Those that are not known are read as it runs. */
export function sizesIn(x: Tensor): Size[] {
  if (x instanceof Small) return x.elements.map(asSize);
  const length = rankOf(x) === 0 ? 1 : knownSize(x, 0);
  if (!isInteger(x.dtype) || rankOf(x) > 1 || length > 2 * maxRank) throw new Undecided(x);
  return allAxes(length).map((entry) => ({ of: x, entry }));
}

export const plus = (a: Size, b: Size): Size => (a === 0 ? b : b === 0 ? a : combined("add", a, b));
export const minus = (a: Size, b: Size): Size => (b === 0 ? a : combined("subtract", a, b));
export const over = (a: Size, b: Size): Size => (b === 1 ? a : combined("floor_divide", a, b));

export function times(a: Size, b: Size): Size {
  if (a === 0 || b === 0) return 0;
  return a === 1 ? b : b === 1 ? a : combined("multiply", a, b);
}

export const productOf = (sizes: readonly Size[]): Size => sizes.reduce(times, 1);

/** The least and the greatest that it can be. */
function rangeOf(size: Size): [low: number, high: number] {
  if (typeof size === "number") return [size, size];
  if ("of" in size) return ["axis" in size ? 0 : -Infinity, Infinity];
  const [[a, b], [c, d]] = [rangeOf(size[1]), rangeOf(size[2])];
  switch (size[0]) {
    case "add":
      return [a + c, b + d];
    case "subtract":
      return [a - d, b - c];
    case "minimum":
      return [Math.min(a, c), Math.min(b, d)];
    case "maximum":
      return [Math.max(a, c), Math.max(b, d)];
    default:
      return [a >= 0 && c >= 0 ? 0 : -Infinity, Infinity];
  }
}

export function least(a: Size, b: Size): Size {
  const [[low, high], [otherLow, otherHigh]] = [rangeOf(a), rangeOf(b)];
  return high <= otherLow ? a : otherHigh <= low ? b : combined("minimum", a, b);
}

export function greatest(a: Size, b: Size): Size {
  const [[low, high], [otherLow, otherHigh]] = [rangeOf(a), rangeOf(b)];
  return high <= otherLow ? b : otherHigh <= low ? a : combined("maximum", a, b);
}

export function isSame(a: Size, b: Size): boolean {
  if (a === b || typeof a === "number" || typeof b === "number") return a === b;
  return "axis" in a && "axis" in b && a.of === b.of && a.axis === b.axis;
}

/** 1 or 0. Formulas have only arithmetic, so that is what comparisons and choices are made of. */
export const isLess = (a: Size, b: Size): Size =>
  isSame(a, b) ? 0 : least(greatest(minus(b, a), 0), 1);

export const isEqual = (a: Size, b: Size): Size => minus(1, plus(isLess(a, b), isLess(b, a)));

export const choose = (holds: Size, a: Size, b: Size): Size =>
  plus(times(holds, a), times(minus(1, holds), b));

export const scalarOf = (size: Size): Small => new Small("int64", [], [size]);

export const vectorOf = (sizes: readonly Size[]): Small =>
  new Small("int64", [sizes.length], sizes);

/** Runs an op whose attrs hold sizes. Each of those must pass through `mark`. */
export function withSizes(
  name: string,
  operands: readonly Operand[],
  attrs: (mark: (size: Size) => unknown) => Attrs,
): Tensor[] {
  const { context } = currentScope();
  const formulas: Size[] = [];
  const marked = attrs((size) => (typeof size === "number" ? size : `$${formulas.push(size) - 1}`));
  if (!formulas.every(isModest)) throw new Undecided();
  const specs = operands.map((x) => (x instanceof Tensor ? x : scalarKind(x)));
  const { defaultFloat } = context;
  const [signature, sources] = prepareWithSizes(
    findOp(name),
    marked,
    formulas,
    specs,
    defaultFloat,
  );
  return temporary(executeOn(context, signature, [...operands, ...sources]));
}

export const reshaped = (x: Tensor, shape: readonly Size[]): Tensor =>
  withSizes("reshape", [x], (mark) => ({ shape: shape.map(mark) }))[0];

export const broadcast = (x: Tensor, shape: readonly Size[]): Tensor =>
  withSizes("broadcast_to", [x], (mark) => ({ shape: shape.map(mark) }))[0];

export const filled = (
  shape: readonly Size[],
  value: number,
  { dtype }: Pick<Tensor, "dtype">,
): Tensor => broadcast(new Small(dtype, [], [value]), shape);

export const range = (start: Size, stop: Size, step = 1): Tensor =>
  withSizes("arange", [], (mark) => ({
    start: mark(start),
    stop: mark(stop),
    step,
    dtype: "int64",
  }))[0];

/** As a Python slice of one axis. */
export const sliced = (
  x: Tensor,
  axis: number,
  start: Size | null,
  stop: Size | null,
  step = 1,
): Tensor =>
  withSizes("slice", [x], (mark) => ({
    axes: [axis],
    starts: [start === null ? null : mark(start)],
    stops: [stop === null ? null : mark(stop)],
    steps: [step],
  }))[0];

export function split(x: Tensor, axis: number, lengths: readonly Size[]): Tensor[] {
  let end: Size = 0;
  return lengths.map((length) => {
    const start = end;
    end = plus(start, length);
    return sliced(x, axis, start, end);
  });
}

/** A negative width removes elements. */
export function padded(
  x: Tensor,
  widths: readonly (readonly [before: Size, after: Size])[],
  value: Operand = new Small(x.dtype, [], [0]),
  mode = "constant",
): Tensor {
  const apply = (
    name: string,
    operands: [Tensor, ...Operand[]],
    part: (width: Size) => Size,
    more = {},
  ) => {
    const [before, after] = [0, 1].map((side) => widths.map((pair) => part(pair[side])));
    if ([...before, ...after].every((width) => width === 0)) return operands[0];
    return withSizes(name, operands, (mark) => ({
      before: before.map(mark),
      after: after.map(mark),
      ...more,
    }))[0];
  };
  const crop = (y: Tensor) => apply("crop", [y], (width) => greatest(minus(0, width), 0));
  const pad = (y: Tensor) => apply("pad", [y, value], (width) => greatest(width, 0), { mode });
  // A constant may itself be cropped away. The other modes repeat only what is left.
  return mode === "constant" ? crop(pad(x)) : pad(crop(x));
}

/** A vector as a tensor of `rank` axes, in which it lies along `axis`. */
export const along = (x: Tensor, axis: number, rank: number): Tensor =>
  reshaped(
    x,
    allAxes(rank).map((at) => (at === axis ? (rankOf(x) === 1 ? sizeOf(x, 0) : -1) : 1)),
  );
