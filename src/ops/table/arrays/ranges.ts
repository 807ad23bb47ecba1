/** Tensors made from the positions of their elements: ranges, grids, diagonals and one-hot rows. */

import {
  complexOf,
  type DType,
  integers,
  isComplex,
  isInexact,
  isInteger,
  numbers,
  promote,
  requireDType,
} from "../../../core/dtype.ts";
import { requireInRange } from "../../../core/scalar.ts";
import { maxRank, normalizeAxis, requireRank } from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import { ceilDivide, minus } from "../../../ir/sizes/arithmetic.ts";
import { type Dim, SizeExpr } from "../../../ir/sizes/expression.ts";
import { greatest, numberOf } from "../../../ir/sizes/guards.ts";
import type { Value } from "../../../ir/value.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp, defineOp } from "../../define.ts";
import { notDifferentiable } from "../../registry.ts";
import { multiply } from "../elementwise/arithmetic.ts";
import { broadcastArrays } from "./arrangement.ts";
import { ensureShape, reshape } from "./structure.ts";

type Exact = bigint | number;

interface Range {
  readonly start: Exact;
  readonly stop: Exact | null;
  readonly step: Exact;
}

/** Integers are counted exactly, however large. */
function resolveRange(range: Range): { first: Exact; step: Exact; length: number } {
  const { step } = range;
  const [first, stop] = range.stop === null ? [0n, range.start] : [range.start, range.stop];
  if (Number(step) === 0) throw invalid("step must not be 0");
  if (typeof first === "bigint" && typeof stop === "bigint" && typeof step === "bigint") {
    const length = Number((stop - first + step + (step > 0n ? -1n : 1n)) / step);
    return { first, step, length: Math.max(0, length) };
  }
  const span = Number(stop) - Number(first);
  // A step that dwarfs the span still gives the first element.
  const least = Math.sign(span) === Math.sign(Number(step)) ? 1 : 0;
  const length = Math.max(least, Math.ceil(span / Number(step)));
  if (!Number.isFinite(length)) throw invalid(`cannot count from ${first} to ${stop} by ${step}`);
  return { first: Number(first), step: Number(step), length };
}

export const arange = defineOp({
  name: "arange",
  namespace: "raw",
  doc: "Evenly spaced values from `start` up to `stop`, which is left out.",
  inputs: [],
  attrs: {
    start: attr.sized(attr.exact("The first value or, with no `stop`, the end of a range from 0.")),
    stop: attr.sized(attr.optional(attr.exact("The end of the range."))),
    step: attr.withDefault(attr.exact("The distance between values."), 1),
    dtype: attr.optional(
      attr.dtype("By default, int64 for whole numbers, else the default float."),
    ),
  },
  infer({ dtype: given, defaultFloat, ...range }) {
    if ([range.start, range.stop].includes(attr.unknownSize)) {
      const isWhole = Object.values(range).every(
        (x) => typeof x !== "number" || Number.isInteger(x),
      );
      const dtype = given ?? (isWhole ? "int64" : defaultFloat);
      return { dtype: requireDType("the result", dtype, numbers), shape: [null] };
    }
    const { first, step, length } = resolveRange(exactly(range));
    const dtype = given ?? (typeof first === "bigint" ? "int64" : defaultFloat);
    if (length > 0 && typeof first === "bigint") {
      requireInRange(first, dtype);
      requireInRange(first + BigInt(length - 1) * BigInt(step), dtype);
    }
    return { dtype: requireDType("the result", dtype, numbers), shape: [length] };
  },
  lower({ p, output: { dtype }, start, stop, step: given }) {
    const { first, step, length, isWhole } = openRange(start, stop, given);
    const steps = p.iota([length], 0).cast(isWhole && isInteger(dtype) ? "int64" : "float64");
    return p.map("add", p.map("multiply", steps, step), first).cast(dtype);
  },
  gradient: notDifferentiable,
});

function exactly({ start, stop, step }: Range): Range {
  const whole = (x: Exact) =>
    Number.isInteger(x) && Math.abs(Number(x)) <= 2 ** 53 ? BigInt(x) : x;
  return { start: whole(start), stop: stop === null ? null : whole(stop), step: whole(step) };
}

type Bound = Exact | SizeExpr;

/** A bound stays open where the range is of whole numbers that ascend. */
function openRange(start: Bound, stop: Bound | null, step: Exact) {
  const [first, end] = (stop === null ? [0, start] : [start, stop]).map((x) =>
    x instanceof SizeExpr ? x : Number(x),
  );
  const isOpen = first instanceof SizeExpr || end instanceof SizeExpr;
  if (
    isOpen &&
    step > 0 &&
    [first, end, Number(step)].every((x) => x instanceof SizeExpr || Number.isSafeInteger(x))
  ) {
    const length = ceilDivide(greatest<Dim>(minus(end, first), 0), Number(step));
    return { first, step, length, isWhole: true };
  }
  const fixed = (x: Bound) => (x instanceof SizeExpr ? numberOf(x) : x);
  const range = resolveRange(
    exactly({ start: fixed(start), stop: stop === null ? null : fixed(stop), step }),
  );
  return { ...range, isWhole: typeof range.first === "bigint" };
}

const precise = (dtype: DType): DType => (isComplex(dtype) ? "complex128" : "float64");

export const linspace = defineOp({
  name: "linspace",
  doc: "`num` evenly spaced values from `start` to `stop`.",
  inputs: ["start", "stop"],
  attrs: {
    num: attr.sized(attr.size("The number of values.")),
    dtype: attr.optional(attr.dtype("By default, that of the ends, or the default float.")),
    endpoint: attr.withDefault(attr.bool("Whether `stop` is the last value."), true),
  },
  placed: true,
  scalarDType: ({ dtype }) => dtype && precise(dtype),
  infer({ start, stop, num, dtype, defaultFloat }) {
    requireRank("start", start.shape, 0);
    requireRank("stop", stop.shape, 0);
    const ends = promote(start.dtype, stop.dtype);
    if (dtype && isComplex(ends) && !isComplex(dtype)) {
      throw invalid(`complex ends need a dtype such as ${complexOf(dtype)}, got ${dtype}`, "dtype");
    }
    const result = dtype ?? (isInexact(ends) ? ends : defaultFloat);
    return { dtype: requireDType("the result", result, numbers), shape: [num] };
  },
  lower({ p, start, stop, num, endpoint, output: { dtype } }) {
    const index = p.iota([num], 0);
    const gaps = greatest<Dim>(1, endpoint ? minus(num, 1) : num);
    const spaced = (part: "real" | "imag"): Value => {
      const [from, to] = [start[part].cast("float64"), stop[part].cast("float64")];
      const step = p.map("divide", p.map("subtract", to, from), gaps);
      const inner = p.map("add", p.map("multiply", index.cast("float64"), step), from);
      const ended = p.map("select", p.map("equal", index, gaps), to, inner);
      return p.map("select", p.map("equal", index, 0), from, ended);
    };
    if (isComplex(dtype)) return p.complex(spaced("real"), spaced("imag")).cast(dtype);
    return (isInteger(dtype) ? p.map("floor", spaced("real")) : spaced("real")).cast(dtype);
  },
  gradient: {
    start: ({ upstream, num, endpoint }): Tensor =>
      multiply(upstream, linspace(1, 0, { num, endpoint, dtype: upstream.dtype })),
    stop: ({ upstream, num, endpoint }): Tensor =>
      multiply(upstream, linspace(0, 1, { num, endpoint, dtype: upstream.dtype })),
  },
});

export const meshgrid = defineMultiOp({
  name: "meshgrid",
  exact: true,
  namespace: "raw",
  doc: "Coordinate grids from coordinate vectors.",
  inputs: ["...arrays"],
  standalone: ["arrays"],
  attrs: {
    indexing: attr.withDefault(attr.choice(["xy", "ij"], "`xy` swaps the first two axes."), "xy"),
  },
  outputs: "list",
  compose: ({ arrays, indexing }) =>
    broadcastArrays(
      arrays.map((vector, index) => {
        requireRank("each tensor", vector.shape, 1);
        const axis = indexing === "xy" && arrays.length > 1 && index < 2 ? 1 - index : index;
        const shape = arrays.map((_, at) => (at === axis ? -1 : 1));
        return reshape(vector.shape ? vector : ensureShape(vector, { shape: [null] }), { shape });
      }),
    ),
});

const k = attr.sized(
  attr.withDefault(attr.offset("The diagonal: 0 is the main one, and 1 is above it."), 0),
);

/** Compares each element's diagonal with diagonal `k`. */
function diagonals(p: PrimitiveBuilder, shape: readonly Dim[], k: Dim): [own: Value, kth: Value] {
  return [p.iota(shape, shape.length - 1), p.map("add", p.iota(shape, shape.length - 2), k)];
}

export const eye = defineOp({
  name: "eye",
  doc: "A matrix with ones on one diagonal and zeros elsewhere.",
  inputs: [],
  attrs: {
    n_rows: attr.sized(attr.size("The number of rows.")),
    n_cols: attr.sized(attr.optional(attr.size("By default, as many as there are rows."))),
    k,
    dtype: attr.optional(attr.dtype("By default, the default float.")),
  },
  positional: ["n_rows", "n_cols"],
  placed: true,
  infer: ({ n_rows, n_cols, dtype, defaultFloat }) => ({
    dtype: dtype ?? defaultFloat,
    shape: [n_rows, n_cols ?? n_rows],
  }),
  lower: ({ p, n_rows, n_cols, k, output }) =>
    p.map("equal", ...diagonals(p, [n_rows, n_cols ?? n_rows], k)).cast(output.dtype),
  gradient: notDifferentiable,
});

function triangle(name: "tril" | "triu") {
  const op = defineOp({
    name,
    doc: `Zeroes what lies ${name === "tril" ? "above" : "below"} diagonal \`k\` of each matrix.`,
    inputs: ["x"],
    attrs: { k },
    infer({ x }) {
      requireRank("x", x.shape, 2, maxRank);
      return x;
    },
    lower({ p, x, k }) {
      const [own, kth] = diagonals(p, x.dims, k);
      const kept = name === "tril" ? p.map("lessEqual", own, kth) : p.map("lessEqual", kth, own);
      return p.map("select", kept, x, p.full([], 0, x.dtype));
    },
    gradient: { x: ({ upstream, k }): Tensor => op(upstream, { k }) },
  });
  return op;
}

export const tril = triangle("tril");
export const triu = triangle("triu");

export const oneHot = defineOp({
  name: "one_hot",
  doc: "For each index, a vector that is 1 there and 0 elsewhere. An index out of range is an error.",
  inputs: ["indices"],
  attrs: {
    num_classes: attr.sized(attr.size("The length of the vectors.")),
    axis: attr.withDefault(attr.int("Their axis in the result."), -1),
    dtype: attr.optional(attr.dtype("By default, the default float.")),
  },
  checksValues: true,
  infer({ indices: { dtype: given, shape }, num_classes, axis, dtype, defaultFloat }) {
    requireDType("indices", given, integers);
    return {
      dtype: dtype ?? defaultFloat,
      shape: shape?.toSpliced(normalizeAxis(axis, shape.length + 1), 0, num_classes) ?? null,
    };
  },
  lower({ p, indices, num_classes, axis, output: { dtype } }) {
    const at = normalizeAxis(axis, indices.rank + 1);
    const shape = indices.dims.toSpliced(at, 0, num_classes);
    const checked = p.checkIndex(indices, num_classes, { wrap: false }).reshape(shape.with(at, 1));
    return p.map("equal", checked, p.iota(shape, at)).cast(dtype);
  },
  gradient: notDifferentiable,
});
