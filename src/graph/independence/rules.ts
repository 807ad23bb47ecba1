/**
 * For each op, where the open axes of its inputs go. An op that is not here is looked into if it is
 * composed, and is otherwise taken to mix what lies along them.
 */

import { isFloat } from "../../core/dtype.ts";
import {
  allAxes,
  elementCount,
  normalizeAxes,
  normalizeAxis,
  padShape,
  type Shape,
} from "../../core/shape.ts";
import type { KnownSpec } from "../../core/spec.ts";
import type { Attrs } from "../../ir/graph.ts";
import { unknownSize } from "../../ops/attrs.ts";
import type { OpRecord } from "../../ops/registry.ts";
import { type Axes, type Fact, isHidden, isOpen, paddingOf, plain } from "./facts.ts";
import { isAtLeast, picksOwn } from "./indices.ts";

export interface Step {
  readonly op: string;
  readonly inputs: readonly Fact[];
  readonly attrs: Attrs;
  /** The attrs again, with `unknownSize` for each that is a multiple of the open size. */
  readonly marked: Attrs;
  /** A rule is asked once for each. */
  readonly output: KnownSpec;
  /** The number that stands for the open size. */
  readonly size: number;
  /** Whether open axes end in padding. If not, they hold the rows of several callers. */
  readonly isPadded: boolean;
}

/** Null if an element might depend on others along an open axis, or on how many there are. */
type Rule = (step: Step) => Axes | null;

type Shaped = Pick<Fact, "shape" | "axes">;

const closed = (rank: number): Axes => Array(rank).fill(undefined);
const toRank = (axes: Axes, rank: number): Axes => [...closed(rank - axes.length), ...axes];
const listOf = <T = number>(value: unknown): T[] => [value].flat() as T[];
const cut = ({ shape, axes }: Shaped, from: number, to?: number): Shaped => ({
  shape: shape.slice(from, to),
  axes: axes.slice(from, to),
});
const without = ({ shape, axes }: Shaped, axis: number): Shaped => ({
  shape: shape.with(axis, 1),
  axes: axes.with(axis, undefined),
});

/** Broadcasts. An open axis may meet only its like, or an axis of size 1. */
function aligned(operands: readonly Shaped[], rank: number): Axes | null {
  const columns = allAxes(rank).map((axis) =>
    operands.flatMap(({ shape, axes }) =>
      padShape(shape, rank)[axis] === 1 ? [] : [toRank(axes, rank)[axis]],
    ),
  );
  const agree = columns.every((column) => column.every((x) => x?.inner === column[0]?.inner));
  return agree ? plain(columns.map(([axis]) => axis)) : null;
}

export const isSurelyTrue = (op: string, [a, b]: readonly Fact[]): boolean =>
  op === "greater_equal" && isAtLeast(a, b);

const elementwise: Rule = ({ op, inputs, output: { dtype, shape } }) =>
  aligned(inputs, shape.length)?.map((open, axis) => {
    if (!open) return undefined;
    if (isSurelyTrue(op, inputs)) return { ...open, padding: 1 };
    const operands = inputs.map(({ axes, uniform }) => {
      const own = toRank(axes, shape.length)[axis];
      return { padding: own ? own.padding : uniform, uniform };
    });
    return { ...open, padding: paddingOf(op, operands, dtype) };
  }) ?? null;

const axesOf = ({ attrs: { axis }, inputs: [x] }: Step): number[] =>
  normalizeAxes(axis === null ? null : listOf(axis), x.shape.length);

function folded(step: Step, axes: Axes): Axes {
  const worked = axesOf(step);
  return step.output.shape.length === axes.length
    ? axes.map((open, axis) => (worked.includes(axis) ? undefined : open))
    : axes.filter((_, axis) => !worked.includes(axis));
}

/** It works along its attr `axis`, which it keeps or drops. */
const along: Rule = (step) => {
  const [{ axes }, ...others] = step.inputs;
  return others.length > 0 || axesOf(step).some((at) => axes[at])
    ? null
    : folded(step, plain(axes));
};

const sum: Rule = (step) => {
  const [{ axes }] = step.inputs;
  const open = axesOf(step).flatMap((at) => axes[at] ?? []);
  return open.length === 1 && open[0].padding === 0 ? folded(step, plain(axes)) : along(step);
};

const softmax: Rule = (step) => {
  const [[{ axes, uniform }], [axis, ...others]] = [step.inputs, axesOf(step)];
  const keys = axes[axis];
  if (others.length > 0 || !keys || !isHidden({ ...keys, uniform })) return along(step);
  return plain(axes).with(axis, { inner: keys.inner, padding: 0 });
};

/** Padding comes last, so what looks only backwards never sees it. */
const isSequence = ({ isPadded, size }: Step, { shape, axes }: Shaped, axis: number): boolean =>
  isPadded && axes.at(axis) !== undefined && shape.at(axis) === size;

const cumulative: Rule = (step) =>
  isSequence(step, step.inputs[0], axesOf(step)[0]) && !step.attrs.include_initial
    ? plain(step.inputs[0].axes)
    : along(step);

const triangle: Rule = (step) => {
  const [x] = step.inputs;
  return [-1, -2].every((at) => !x.axes.at(at) || isSequence(step, x, at)) ? plain(x.axes) : null;
};

const permuted =
  (order: (attrs: Attrs, rank: number) => readonly number[]): Rule =>
  ({ inputs: [{ axes }], attrs }) =>
    order(attrs, axes.length).map((axis) => axes.at(axis));

function moved({ source, destination }: Attrs, rank: number): number[] {
  const [from, to] = [source, destination].map((axes) => normalizeAxes(listOf(axes), rank));
  const rest = allAxes(rank).filter((axis) => !from.includes(axis));
  return allAxes(rank).map((axis) => from[to.indexOf(axis)] ?? (rest.shift() as number));
}

/** Finds each open axis again by its stride. Only those that `mayGrow` can take one. */
function regrouped(
  { inputs: [x], output: { shape }, size }: Step,
  mayGrow: (axis: number) => boolean,
): Axes | null {
  const after = (sizes: Shape, axis: number) => elementCount(sizes.slice(axis + 1));
  const axes = [...closed(shape.length)];
  for (const [from, open] of x.axes.entries()) {
    if (!open) continue;
    const stride = open.inner * after(x.shape, from);
    const to = shape.findIndex(
      (_, axis) =>
        stride % after(shape, axis) === 0 && after(shape, axis - 1) % (stride * size) === 0,
    );
    if (to < 0 || axes[to] || !mayGrow(to)) return null;
    axes[to] = { ...open, inner: stride / after(shape, to) };
  }
  return axes;
}

const reshape: Rule = (step) => {
  const sizes = listOf(step.marked.shape);
  const axes = regrouped(step, (axis) => sizes[axis] === unknownSize || sizes[axis] === -1);
  return axes && sizes.every((size, axis) => size !== unknownSize || axes[axis]) ? axes : null;
};

/** It repeats its input, or a constant, to the attr `shape`. */
const spread: Rule = ({ inputs: [x], marked, output: { shape }, size }) => {
  const grows = listOf(marked.shape).map((each) => each === unknownSize);
  const [sizes, given] = [
    padShape(x?.shape ?? [], shape.length),
    toRank(x?.axes ?? [], shape.length),
  ];
  const fits = grows.every((does, at) => (given[at] ? does : !does || sizes[at] === 1));
  if (!fits) return null;
  const added = (at: number) => ({ inner: shape[at] / size, padding: x?.uniform });
  return given.map((open, at) => open ?? (grows[at] ? added(at) : undefined));
};

const checked: Rule = ({ inputs: [x], marked, output }) => {
  const sizes = listOf<number | null>(marked.shape ?? x.shape.map(() => null));
  const fits = sizes.every((size, at) => size === null || (size === unknownSize) === !!x.axes[at]);
  return fits && x.dtype === output.dtype && sizes.length === x.axes.length ? x.axes : null;
};

/** Exporters write "to the end" as the greatest int32 or int64. */
const toTheEnd = 2 ** 31 - 1;

const slice: Rule = (step) => {
  const { inputs, attrs, marked, output, size, isPadded } = step;
  const [[x], axes] = [inputs, [...inputs[0].axes]];
  for (const [at, axis] of normalizeAxes(listOf(attrs.axes), axes.length).entries()) {
    const [start, stop] = [marked.starts, marked.stops].map(
      (all) => listOf<number | null>(all)[at],
    );
    if (!axes[axis] && start !== unknownSize && stop !== unknownSize) continue;
    if ((start ?? 0) !== 0 || listOf(attrs.steps)[at] !== 1) return null;
    const length = stop === unknownSize ? listOf(attrs.stops)[at] : null;
    if (axes[axis] && (stop === null || stop >= toTheEnd || length === x.shape[axis])) continue;
    if (stop === 1 && isSequence(step, x, axis)) axes[axis] = undefined;
    else if (isPadded && !axes[axis] && length === size && output.shape[axis] === size)
      axes[axis] = { inner: 1 };
    else return null;
  }
  return axes;
};

const arange: Rule = ({ attrs, marked: { start, stop, step }, size, isPadded, output }) => {
  const isFromZero = stop === null || start === 0;
  const isWhole = (stop ?? start) === unknownSize && (attrs.stop ?? attrs.start) === size;
  return (isPadded || output.dtype === "int64") && isFromZero && isWhole && step === 1
    ? [{ inner: 1 }]
    : null;
};

const take: Rule = (step) => {
  const [x, indices] = step.inputs;
  const axis = normalizeAxis((step.attrs.axis as number | null) ?? 0, x.shape.length);
  if (picksOwn(x, axis, indices)) {
    const own = x.axes[axis]?.inner === 1 ? x.axes[axis]?.padding : undefined;
    const picked = indices.axes.map((open) => open && { inner: open.inner, padding: own });
    return plain(x.axes).toSpliced(axis, 1, ...picked);
  }
  if (x.axes[axis] && !(isSequence(step, x, axis) && indices.uniform === 0)) return null;
  return plain(x.axes.toSpliced(axis, 1, ...indices.axes));
};

const ravel: Rule = ({ inputs: [, ...indices], output }) => aligned(indices, output.shape.length);

const takeAlong: Rule = (step) => {
  const [[x, indices], [axis]] = [step.inputs, axesOf(step)];
  return x.axes[axis] ? null : aligned([without(x, axis), indices], x.shape.length);
};

const concat: Rule = (step) => {
  const [{ inputs, attrs, output }, [axis]] = [step, axesOf(step)];
  if (attrs.axis === null || inputs.some(({ axes }) => axes[axis])) return null;
  const others = inputs.map((x) => without(x, axis));
  return aligned(others, output.shape.length);
};

const widened: Rule = ({ inputs: [x, ...others], marked }) => {
  const widths = [marked.before, marked.after].map((each) => listOf(each));
  if (others.some(isOpen) || widths.flat().includes(unknownSize)) return null;
  const isKept = (axis: number) => widths.every((each) => (each[axis] ?? each[0]) === 0);
  return x.axes.every((open, axis) => !open || isKept(axis)) ? plain(x.axes) : null;
};

const tile: Rule = ({ inputs: [x], marked, output: { shape }, size }) => {
  const counts = padShape(listOf(marked.repetitions), shape.length);
  const [sizes, given] = [padShape(x.shape, shape.length), toRank(x.axes, shape.length)];
  const grows = counts.map((count) => count === unknownSize);
  if (given.some((open, at) => (open ? counts[at] !== 1 : grows[at] && sizes[at] !== 1)))
    return null;
  return given.map((open, at) => (grows[at] ? { inner: shape[at] / size } : open));
};

const matmul: Rule = ({ inputs: [a, b] }) => {
  const [left, right] = [a.axes.at(-1), b.axes.at(b.axes.length === 1 ? -1 : -2)];
  const skipsPadding = left?.inner === right?.inner && [left, right].some((x) => x?.padding === 0);
  if ((left || right) && !skipsPadding) return null;
  const stacks = [cut(a, 0, -2), cut(b, 0, -2)];
  const stack = aligned(stacks, Math.max(...stacks.map(({ shape }) => shape.length)));
  const columns = b.axes.length === 1 ? [] : b.axes.slice(-1);
  return stack && plain([...stack, ...a.axes.slice(-2, -1), ...columns]);
};

/** Only an equation that names every axis, and its result's. */
const einsum: Rule = ({ inputs, attrs }) => {
  const [, given, result] =
    /^([a-z,]+)->([a-z]*)$/i.exec(`${attrs.equation}`.replaceAll(" ", "")) ?? [];
  if (given === undefined) return null;
  const letters = [...new Set(result + given.replaceAll(",", ""))];
  const terms = given.split(",");
  if (terms.some((term) => new Set(term).size < term.length)) return null;
  const spreadOut = terms.map((term, at) => ({
    shape: letters.map((letter) => inputs[at].shape[term.indexOf(letter)] ?? 1),
    axes: letters.map((letter) => inputs[at].axes[term.indexOf(letter)]),
  }));
  const axes = aligned(spreadOut, letters.length);
  return axes && !axes.slice(result.length).some(Boolean) ? axes.slice(0, result.length) : null;
};

const attention: Rule = (step) => {
  const [query, key, value, given] = step.inputs;
  const rank = step.output.shape.length;
  const mask = { shape: padShape(given.shape, rank), axes: toRank(given.axes, rank) };
  if (query.axes.at(-1) || key.axes.at(-1) || value.axes.at(-1)) return null;
  const keys = aligned([cut(key, -2, -1), cut(value, -2, -1), cut(mask, -1)], 1);
  const queries = aligned([cut(query, -2, -1), cut(mask, -2, -1)], 1);
  const stacks = [query, key, value, mask].map((x) => cut(x, 0, -2));
  const stack = aligned(stacks, rank - 2);
  if (!keys || !queries || !stack) return null;
  if (step.attrs.causal && (keys[0] || queries[0])) {
    if (!isSequence(step, query, -2) || !isSequence(step, key, -2)) return null;
  } else if (keys[0]) {
    const padding = mask.axes.at(-1)?.padding;
    if (!(isFloat(given.dtype) ? isHidden({ padding, uniform: given.uniform }) : padding === 0))
      return null;
  }
  return [...stack, queries[0], undefined];
};

/** It works on each entry of its first input's first axis alone. */
const eachImage: Rule = ({ inputs: [x, ...others], output }) =>
  others.some(isOpen) || x.axes.slice(1).some(Boolean)
    ? null
    : plain([x.axes[0], ...closed(output.shape.length - 1)]);

const byOp: readonly (readonly [Rule, string])[] = [
  [elementwise, "where astype identity stop_gradient pow_by broadcast_like with_gradient_of"],
  [elementwise, "zeros_like ones_like full_like custom_gradient_argument"],
  [along, "all any argmax argmin argsort flip log_softmax logsumexp max mean min prod"],
  [along, "scaled_deviations scaled_norm standardize std top_k unstack var"],
  [along, "fft ifft irfft rfft"],
  [sum, "sum"],
  [softmax, "softmax"],
  [cumulative, "cumulative_sum cumulative_prod"],
  [triangle, "tril triu"],
  [(step) => along(step) && [], "count"],
  [(step) => along(step) && closed(step.output.shape.length), "resize_taps"],
  [(step) => (step.attrs.axis === null ? null : along(step)), "roll repeat_each"],
  [permuted(({ axes }) => listOf(axes)), "permute_dims"],
  [permuted((_, rank) => [...allAxes(rank - 2), -1, -2]), "matrix_transpose"],
  [permuted(moved), "moveaxis"],
  [reshape, "reshape"],
  [(step) => regrouped(step, () => true), "expand_dims squeeze merge_axes"],
  [spread, "broadcast_to zeros ones full"],
  [checked, "ensure_shape conform"],
  [({ inputs: [x] }) => x.axes, "refuse_unless"],
  [slice, "slice"],
  [arange, "arange"],
  [take, "take"],
  [ravel, "ravel_index"],
  [takeAlong, "take_along_axis"],
  [concat, "concat"],
  [widened, "pad crop"],
  [tile, "tile"],
  [
    ({ inputs: [x], attrs }) =>
      plain(x.axes).toSpliced(normalizeAxis(attrs.axis as number, x.axes.length + 1), 0, undefined),
    "one_hot",
  ],
  [matmul, "matmul"],
  [einsum, "einsum"],
  [attention, "scaled_dot_product_attention"],
  [eachImage, "conv1d conv2d conv3d conv1d_transpose conv2d_transpose conv3d_transpose"],
  [eachImage, "patches max_of_taps sum_of_taps max_of_windows avg_pool1d avg_pool2d avg_pool3d"],
];

export const rules: ReadonlyMap<string, Rule> = new Map(
  byOp.flatMap(([rule, names]) => names.split(" ").map((name) => [name, rule] as const)),
);

/** The rules that look at `marked`. Any other op's attrs must not follow from the open size. */
const takeSizes = [reshape, spread, checked, slice, arange, widened, tile];

export function ruleOf(op: OpRecord, hasOpenAttrs: boolean): Rule | undefined {
  const rule = op.elementwise ? elementwise : rules.get(op.name);
  return rule && hasOpenAttrs && !takeSizes.includes(rule) ? () => null : rule;
}
