/**
 * Follows indices that count along an open axis. Exporters read a mask as `mask[arange(rows), arange(length)]`,
 * which gives each row and each position its own entries.
 */

import { elementCount, normalizeAxis } from "../../core/shape.ts";
import type { Attrs } from "../../ir/graph.ts";
import { type Counting, type Fact, standIn } from "./facts.ts";

const countingIn = ({ dtype, axes, counting, uniform }: Fact): Counting | undefined =>
  dtype === "int64" && uniform !== undefined && !axes.some(Boolean)
    ? { step: 0, least: uniform, most: uniform }
    : counting;

const plus = (a: Counting | undefined, b: Counting | undefined): Counting | undefined =>
  a && b && { step: a.step + b.step, least: a.least + b.least, most: a.most + b.most };

function times(a: Counting | undefined, factor: number | undefined): Counting | undefined {
  if (!a || factor === undefined || factor < 0) return undefined;
  return { step: a.step * factor, least: a.least * factor, most: a.most * factor };
}

const numberIn = (a: Counting | undefined) =>
  a?.step === 0 && a.least === a.most ? a.least : undefined;

/** Whether it is at least `bound` everywhere, the padding included. */
export const isAtLeast = (x: Fact, { uniform, axes }: Fact): boolean =>
  !axes.some(Boolean) && (x.counting?.least ?? Number.NaN) >= Number(uniform);

/** Whether each of the indices into that axis stays within its own row or position. */
export function picksOwn({ shape, axes }: Fact, axis: number, indices: Fact): boolean {
  const [inner, by] = [axes[axis]?.inner, indices.counting];
  return (
    !!by && by.step === inner && by.least >= 0 && by.most < inner && shape[axis] === inner * standIn
  );
}

function ravelled([like, ...indices]: readonly Fact[], attrs: Attrs): Counting | undefined {
  const from = normalizeAxis(attrs.axis as number, like.shape.length);
  const terms = indices.map((index, at) => {
    const [axis, end, by] = [from + at, from + indices.length, countingIn(index)];
    const isInRange = like.axes[axis]
      ? picksOwn(like, axis, index)
      : by?.step === 0 && by.least >= 0;
    const strideGrows = like.axes.slice(axis + 1, end).some(Boolean);
    if (!isInRange || (strideGrows && numberIn(by) !== 0)) return undefined;
    return times(by, elementCount(like.shape.slice(axis + 1, end)));
  });
  return terms.reduce(plus);
}

function through(
  op: string,
  inputs: readonly Fact[],
  attrs: Attrs,
  output: Fact,
): Counting | undefined {
  const [a, b] = inputs.map(countingIn);
  switch (op) {
    case "arange": {
      if (output.axes[0]) return { step: 1, least: 0, most: 0 };
      const least = attrs.stop === null ? 0 : Number(attrs.start);
      if (output.shape[0] === 0) return undefined;
      return attrs.step === 1 ? { step: 0, least, most: least + output.shape[0] - 1 } : undefined;
    }
    case "reshape":
    case "expand_dims":
    case "squeeze":
    case "broadcast_to":
      return a;
    case "concat":
      return inputs.length === 1 ? a : undefined;
    case "add":
      return plus(a, b);
    case "multiply":
      return times(a, numberIn(b)) ?? times(b, numberIn(a));
    case "maximum":
      return isAtLeast(inputs[0], inputs[1]) ? a : undefined;
    case "ravel_index":
      return ravelled(inputs, attrs);
    default:
      return undefined;
  }
}

/** The output, with what is known of it as indices. */
export function withIndices(op: string, inputs: readonly Fact[], attrs: Attrs, output: Fact): Fact {
  if (output.dtype !== "int64" || output.isTainted) return output;
  const isLast = attrs.axis === -1 || attrs.axis === (inputs[0]?.shape.length ?? 0) - 1;
  if (
    op === "concat" &&
    isLast &&
    inputs.length > 1 &&
    inputs.every(({ shape }) => shape.at(-1) === 1)
  )
    return { ...output, columns: inputs };
  const counting = through(op, inputs, attrs, output);
  // With two open axes, it would be unclear which it counts along.
  const isClear = counting?.step === 0 || output.axes.filter(Boolean).length === 1;
  return counting && isClear && Object.values(counting).every(Number.isSafeInteger)
    ? { ...output, counting }
    : output;
}

/** What `unstack` gives back of the indices that a `concat` joined, as GatherND has them. */
export function unstacked([x]: readonly Fact[], { axis }: Attrs): Fact[] | undefined {
  if (normalizeAxis(axis as number, x.shape.length) < x.shape.length - 1) return undefined;
  return x.columns?.map((column) => ({
    ...column,
    shape: column.shape.slice(0, -1),
    axes: column.axes.slice(0, -1),
    sizes: undefined,
    columns: undefined,
  }));
}
