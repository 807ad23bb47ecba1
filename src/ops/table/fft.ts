/** The `fft` namespace. Each transform is linear, so its gradient is its adjoint. */

import {
  complexOf,
  type DType,
  floats,
  isComplex,
  isInexact,
  numbers,
  realNumbers,
  realOf,
  requireDType,
} from "../../core/dtype.ts";
import {
  allAxes,
  formatShape,
  mergeShapes,
  normalizeAxes,
  normalizeAxis,
  type Size,
} from "../../core/shape.ts";
import type { TensorSpec } from "../../core/spec.ts";
import { invalid } from "../../core/status.ts";
import { halfOf, type Sign } from "../../ir/fourier/dft.ts";
import { mirrored, transformed } from "../../ir/fourier/transform.ts";
import { resized } from "../../ir/resize.ts";
import type { Value } from "../../ir/value.ts";
import { denseView, sliceView } from "../../ir/view.ts";
import * as attr from "../attrs.ts";
import { currentScope, type Tensor } from "../context.ts";
import { defineOp } from "../define.ts";
import { notDifferentiable } from "../registry.ts";
import { castTo, shapeOnly } from "./arrays/structure.ts";
import { rankOf } from "./linalg/matmul.ts";

/** `half` is the side that holds only the first half of a spectrum. The other side is then real. */
const kinds = {
  fft: { sign: -1, half: null, doc: "The discrete Fourier transform" },
  ifft: { sign: 1, half: null, doc: "The inverse discrete Fourier transform" },
  rfft: { sign: -1, half: "output", doc: "The first half of the transform of a real signal" },
  irfft: { sign: 1, half: "input", doc: "The real signal whose spectrum starts with `x`" },
  hfft: { sign: -1, half: "input", doc: "The real spectrum of a Hermitian signal's first half" },
  ihfft: { sign: 1, half: "output", doc: "The first half of the inverse transform of a real `x`" },
} as const satisfies Record<string, { sign: Sign; half: "input" | "output" | null; doc: string }>;

type Kind = keyof typeof kinds;

const norms = ["backward", "ortho", "forward"] as const;

const transformAttrs = {
  n: attr.optional(attr.int("The length of the whole signal; `x` is trimmed or padded to suit.")),
  axis: attr.withDefault(attr.int("The axis to transform."), -1),
  norm: attr.withDefault(
    attr.choice(norms, "The direction that divides by the length; `ortho` shares it between both."),
    "backward",
  ),
};

interface Transform {
  readonly kind: Kind;
  readonly n: number | null;
  readonly axis: number;
  readonly norm: (typeof norms)[number];
}

function lengthOf({ kind, n }: Transform, size: Size): Size {
  const length = n ?? (size !== null && kinds[kind].half === "input" ? 2 * (size - 1) : size);
  if (length !== null && length < 1) throw invalid(`needs a length of 1 or more, got ${length}`);
  return length;
}

function transformedSpec(x: TensorSpec, transform: Transform, defaultFloat: DType): TensorSpec {
  const { half } = kinds[transform.kind];
  requireDType("x", x.dtype, half === "output" ? realNumbers : numbers);
  const complex = complexOf(isInexact(x.dtype) ? x.dtype : defaultFloat);
  const dtype = half === "input" ? realOf(complex) : complex;
  if (x.shape === null) return { dtype, shape: null };
  const axis = normalizeAxis(transform.axis, x.shape.length);
  const length = lengthOf(transform, x.shape[axis]);
  return {
    dtype,
    shape: x.shape.with(axis, length && half === "output" ? halfOf(length) : length),
  };
}

function divisorOf({ kind, norm }: Transform, length: number): number {
  if (norm === (kinds[kind].sign < 0 ? "backward" : "forward")) return 1;
  return norm === "ortho" ? Math.sqrt(length) : length;
}

/** A real signal stays real, which halves the work. */
const inPrecisionOf = (x: Value, dtype: DType): Value =>
  x.cast(isComplex(x.dtype) ? complexOf(dtype) : realOf(dtype));

function transformOp(kind: Kind) {
  const { sign, half, doc } = kinds[kind];
  return defineOp({
    name: kind,
    namespace: "fft",
    doc: `${doc}, along one axis.`,
    inputs: ["x"],
    attrs: transformAttrs,
    infer: ({ x, defaultFloat, ...rest }) => transformedSpec(x, { kind, ...rest }, defaultFloat),
    lower({ p, x, output, n, norm, ...given }) {
      const axis = normalizeAxis(given.axis, x.rank);
      const transform = { kind, n, axis, norm };
      const length = lengthOf(transform, x.shape[axis]) as number;
      const [kept, divisor] = [output.shape[axis], divisorOf(transform, length)];
      const dft = { axis, length, sign, kept, divisor, isHalf: half === "input" };
      return transformed(p, inPrecisionOf(x, output.dtype), dft);
    },
    gradient: {
      x: ({ upstream, x, n, axis, norm }): Tensor =>
        fftAdjoint(upstream, shapeOnly(x), { kind, n, axis, norm }),
    },
  });
}

const kindNames = Object.keys(kinds) as Kind[];
const transforms = Object.fromEntries(kindNames.map((kind) => [kind, transformOp(kind)]));

const fftAdjoint = defineOp({
  name: "fft_adjoint",
  namespace: "raw",
  doc: "The adjoint of a transform of tensors like `like`, applied to `x`.",
  inputs: ["x", "like"],
  standalone: ["like"],
  attrs: { kind: attr.choice(kindNames, "The transform."), ...transformAttrs },
  infer({ x, like, defaultFloat, ...transform }) {
    const { dtype, shape } = transformedSpec(like, transform, defaultFloat);
    mergeShapes(x.shape, shape);
    return { dtype: isComplex(like.dtype) ? like.dtype : realOf(dtype), shape: like.shape };
  },
  lower({ p, x, like, output, ...transform }) {
    const { sign, half } = kinds[transform.kind];
    const axis = normalizeAxis(transform.axis, x.rank);
    const length = lengthOf(transform, like.shape[axis]) as number;
    const divisor = divisorOf(transform, length);
    const dft = { axis, length, sign: -sign as Sign, kept: length, divisor, isHalf: false };
    const result = transformed(p, inPrecisionOf(x, output.dtype), dft);
    const signal = half === "input" ? mirrored(p, result, axis, length) : result;
    return resized(p, signal.cast(output.dtype), axis, like.shape[axis]);
  },
  gradient: {
    x: ({ upstream, x, kind, n, axis, norm }): Tensor =>
      castTo(transforms[kind](upstream, { n, axis, norm }), x.dtype),
  },
});

interface ManyAxes {
  readonly s: readonly number[] | null;
  readonly axes: readonly number[] | null;
  readonly norm: Transform["norm"];
}

/** The last axis is the halved one. It goes first on the way from real values, and last back. */
function stages(kind: Kind, shape: readonly Size[], { s, axes, norm }: ManyAxes): Transform[] {
  const { sign, half } = kinds[kind];
  const chosen = normalizeAxes(axes ?? s?.map((_, at) => at - s.length) ?? null, shape.length);
  if (s && s.length !== chosen.length) {
    throw invalid(`s must have a length for each of ${chosen.length} axes, got ${formatShape(s)}`);
  }
  if (half && chosen.length === 0) throw invalid("needs at least one axis to transform");
  const each = chosen.map((axis, at): Transform => {
    const n = s?.[at] === -1 ? shape[axis] : (s?.[at] ?? null);
    return { kind: at === chosen.length - 1 ? kind : sign < 0 ? "fft" : "ifft", n, axis, norm };
  });
  return half === "input" ? each : each.reverse();
}

for (const kind of ["fft", "ifft", "rfft", "irfft"] as const) {
  const untransformed = (x: TensorSpec, defaultFloat: DType) =>
    transformedSpec({ ...x, shape: null }, { kind, n: null, axis: 0, norm: "ortho" }, defaultFloat);
  defineOp({
    name: `${kind}n`,
    namespace: "fft",
    doc: `${kinds[kind].doc}, over several axes.`,
    inputs: ["x"],
    attrs: {
      s: attr.optional(attr.list(attr.int(), "The length along each axis; -1 keeps the size.")),
      axes: attr.optional(attr.list(attr.int(), "By default, the last `len(s)`, or all of them.")),
      norm: transformAttrs.norm,
    },
    infer({ x, defaultFloat, ...given }) {
      const { dtype } = untransformed(x, defaultFloat);
      const step = (spec: TensorSpec, stage: Transform) =>
        transformedSpec(spec, stage, defaultFloat);
      return { dtype, shape: x.shape && stages(kind, x.shape, given).reduce(step, x).shape };
    },
    compose({ x, ...given }) {
      const shape = allAxes(rankOf(x)).map((axis) => x.shape?.[axis] ?? null);
      const all = stages(kind, shape, given);
      if (all.length === 0)
        return castTo(x, untransformed(x, currentScope().context.defaultFloat).dtype);
      return all.reduce((y, { kind, ...stage }) => transforms[kind](y, stage), x);
    },
  });
}

function shiftOp(name: string, doc: string, round: (x: number) => number, inverse: () => Shift) {
  return defineOp({
    name,
    namespace: "fft",
    doc,
    inputs: ["x"],
    attrs: { axes: attr.optional(attr.list(attr.int(), "The axes to shift; by default, all.")) },
    infer({ x, axes }) {
      if (x.shape) normalizeAxes(axes, x.shape.length);
      return x;
    },
    lower: ({ p, x, axes, output }) =>
      normalizeAxes(axes, x.rank).reduce((y, axis) => {
        const [size, whole] = [y.shape[axis], denseView(y.shape)];
        const cut = round(size / 2);
        return p.assemble(output, [
          { value: y.slice(axis, cut, size - cut), place: sliceView(whole, axis, 0, size - cut) },
          { value: y.slice(axis, 0, cut), place: sliceView(whole, axis, size - cut, cut) },
        ]);
      }, x),
    gradient: { x: ({ upstream, axes }) => inverse()(upstream, { axes }) },
  });
}

type Shift = (x: Tensor, attrs: { axes: readonly number[] | null }) => Tensor;

const fftshift: Shift = shiftOp(
  "fftshift",
  "Moves the zero frequency to the middle.",
  Math.ceil,
  () => ifftshift,
);

const ifftshift: Shift = shiftOp("ifftshift", "Undoes `fftshift`.", Math.floor, () => fftshift);

for (const kind of ["fft", "rfft"] as const) {
  defineOp({
    name: `${kind}freq`,
    namespace: "fft",
    doc: `The frequency of each entry that \`${kind}\` gives.`,
    inputs: [],
    attrs: {
      n: attr.int("The length of the signal."),
      d: attr.withDefault(attr.float("The spacing of its samples."), 1),
      dtype: attr.optional(attr.dtype("By default, the default float.")),
    },
    placed: true,
    infer({ n, dtype, defaultFloat }) {
      if (n < 1) throw invalid(`needs a length of 1 or more, got ${n}`);
      const shape = [kind === "rfft" ? halfOf(n) : n];
      return { dtype: requireDType("the result", dtype ?? defaultFloat, floats), shape };
    },
    lower({ p, n, d, output }) {
      const index = p.iota(output.shape, 0).cast("float64");
      const wraps = p.map("lessEqual", kind === "rfft" ? Infinity : n / 2, index);
      const cycles = p.map("select", wraps, p.map("subtract", index, n), index);
      return p.map("divide", cycles, n * d).cast(output.dtype);
    },
    gradient: notDifferentiable,
  });
}
