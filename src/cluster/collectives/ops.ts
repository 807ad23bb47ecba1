/**
 * The collectives, as ops. Each takes many tensors, so that they share one meeting. A gradient is
 * that of the sum of all the members' targets, so every member must ask for it.
 */

import { inexact, numbers, realNumbers, requireDType } from "../../core/dtype.ts";
import type { Size } from "../../core/shape.ts";
import type { TensorSpec } from "../../core/spec.ts";
import { invalid, quote } from "../../core/status.ts";
import type { Signature } from "../../ir/graph.ts";
import * as attr from "../../ops/attrs.ts";
import type { Tensor } from "../../ops/context.ts";
import { defineMultiOp } from "../../ops/define.ts";
import { type GradientRule, notDifferentiable } from "../../ops/registry.ts";
import { arange } from "../../ops/table/arrays/ranges.ts";
import { castTo, reshape, reshapeLike } from "../../ops/table/arrays/structure.ts";
import { divide, multiply } from "../../ops/table/elementwise/arithmetic.ts";
import { conjugate } from "../../ops/table/elementwise/complex.ts";
import { equal, where } from "../../ops/table/elementwise/logic.ts";
import { prod } from "../../ops/table/statistics/reduction.ts";
import { variation } from "../../ops/variation.ts";
import { defaultSeconds, longestContents, longestKey, mostMembers, mostSeconds } from "./limits.ts";

export interface Membership {
  readonly size: number;
  readonly group: string | null;
  readonly instance: number;
  readonly contents: string;
  readonly timeout: number;
}

export const reductions = ["sum", "prod", "min", "max", "mean"] as const;

export type Reduction = (typeof reductions)[number];

const membership = {
  size: attr.positive("How many members meet."),
  group: attr.optional(attr.string("Their key; by default, they are a parallel device's.")),
  instance: attr.withDefault(
    attr.int("A label on which they must agree. With 0, they must call from one line."),
    0,
  ),
  timeout: attr.withDefault(attr.float("Seconds to wait, or 0 for ever."), defaultSeconds),
  contents: attr.withDefault(attr.string("What the tensors are. They must agree on it."), ""),
};

const common = {
  namespace: "raw",
  inputs: ["...xs"],
  standalone: ["xs"],
  outputs: "list",
  hasEffects: true,
  checksValues: true,
  variation: ({ outputs }: Signature) => outputs.map(() => 0),
} as const;

const differsByRank = ({ outputs }: Signature) => outputs.map(() => variation.own);

function checked({ size, group, instance, timeout, contents }: Membership): Membership {
  if (size > mostMembers)
    throw invalid(`a group can have at most ${mostMembers} members, got ${size}`);
  if (group !== null && group.length > longestKey)
    throw invalid(`a group's key can have at most ${longestKey} characters, got ${quote(group)}`);
  if (!(timeout >= 0 && timeout <= mostSeconds))
    throw invalid(`timeout must be from 0 to ${mostSeconds} seconds, got ${timeout}`);
  if (contents.length > longestContents)
    throw invalid(
      `contents can have at most ${longestContents} characters, got ${quote(contents)}`,
    );
  return { size, group, instance, timeout, contents };
}

function withRows({ dtype, shape }: TensorSpec, rows: (size: number) => Size): TensorSpec {
  if (shape?.length === 0) throw invalid("needs tensors with at least one axis, got a scalar");
  return { dtype, shape: shape && [shape[0] === null ? null : rows(shape[0]), ...shape.slice(1)] };
}

interface Sides {
  readonly xs: Tensor[];
  readonly outputs: Tensor[];
  readonly upstreams: Tensor[];
  readonly members: Membership;
  readonly reduction: Reduction;
  readonly root: number;
}

/** Gives `rule` only the tensors that need a gradient, so that they again share one meeting. */
function together(rule: (sides: Sides) => Tensor[]): GradientRule {
  return ({ signature: { attrs }, inputs, outputs, upstreams, wanted }) => {
    const kept = inputs.flatMap((_, at) => (wanted[at] && upstreams[at] ? [at] : []));
    const pick = (tensors: readonly (Tensor | null)[]) => kept.map((at) => tensors[at] as Tensor);
    const forward = checked(attrs as unknown as Membership);
    // It has the forward call's line and shapes, so a member that skips it would else go unseen.
    const members = {
      ...forward,
      contents: `the gradient of ${forward.contents || "its tensors"}`,
    };
    const sides = { xs: pick(inputs), outputs: pick(outputs), upstreams: pick(upstreams) };
    const found = kept.length > 0 ? rule({ ...attrs, ...sides, members } as Sides) : [];
    const gradients = new Map(kept.map((at, index) => [at, found[index]]));
    return inputs.map((_, at) => gradients.get(at) ?? null);
  };
}

/** Multiplies, and never divides, so that a zero is no special case. */
function productsOfOthers(xs: Tensor[], members: Membership): Tensor[] {
  const [rank] = groupRank(members);
  const isOwn = reshape(equal(arange({ start: members.size }), rank), { shape: [-1, 1] });
  const rows = xs.map((x) => reshape(x, { shape: [1, -1] }));
  return allGather(rows, members).map((all, at) =>
    reshapeLike(prod(where(isOwn, 1, all), { axis: [0] }), xs[at]),
  );
}

function reductionGradients({ xs, outputs, upstreams, members, reduction }: Sides): Tensor[] {
  if (reduction === "sum" || reduction === "mean")
    return allReduce(upstreams, { ...members, reduction });
  if (reduction === "prod") {
    const others = productsOfOthers(xs, members);
    return allReduce(upstreams, members).map((total, at) => multiply(total, conjugate(others[at])));
  }
  // Members that tie share the gradient evenly.
  const wins = xs.map((x, at) => castTo(equal(x, outputs[at]), x.dtype));
  const totals = allReduce([...upstreams, ...wins], members);
  return wins.map((own, at) => divide(multiply(totals[at], own), totals[xs.length + at]));
}

const allReduce = defineMultiOp({
  ...common,
  name: "all_reduce",
  doc: "Gives every member the reduction of all the members' tensors.",
  attrs: {
    ...membership,
    reduction: attr.withDefault(attr.choice(reductions, "How to merge them."), "sum"),
  },
  variation({ attrs }, inputs) {
    const uneven = inputs.findIndex((input) => input.variation & variation.uneven);
    if (attrs.reduction !== "mean" || uneven < 0) return inputs.map(() => 0);
    throw invalid(
      `tensor ${uneven} follows from shards of different sizes, so the mean of the components would not be the batch's; reduce sums and divide by the batch's size, or use batches that divide evenly`,
    );
  },
  infer({ xs, reduction, ...members }) {
    checked(members);
    const allowed = {
      sum: numbers,
      prod: numbers,
      min: realNumbers,
      max: realNumbers,
      mean: inexact,
    };
    for (const { dtype } of xs)
      requireDType(`the input of a ${reduction}`, dtype, allowed[reduction]);
    return xs;
  },
  gradient: together((sides): Tensor[] => reductionGradients(sides)),
});

const allGather = defineMultiOp({
  ...common,
  name: "all_gather",
  doc: "Gives every member all the members' tensors, joined on axis 0 by rank.",
  attrs: membership,
  infer: ({ xs, ...members }) => {
    const { size } = checked(members);
    return xs.map((x) => withRows(x, (rows) => rows * size));
  },
  gradient: together(({ upstreams, members }): Tensor[] => reduceScatter(upstreams, members)),
});

const reduceScatter = defineMultiOp({
  ...common,
  name: "reduce_scatter",
  variation: differsByRank,
  doc: "Gives each member its share, on axis 0, of the sum of all the members' tensors.",
  attrs: membership,
  infer({ xs, ...members }) {
    const { size } = checked(members);
    const share = (rows: number) => {
      if (rows % size === 0) return rows / size;
      throw invalid(`cannot share ${rows} rows among ${size} members`);
    };
    for (const { dtype } of xs) requireDType("the input", dtype, numbers);
    return xs.map((x) => withRows(x, share));
  },
  gradient: together(({ upstreams, members }): Tensor[] => allGather(upstreams, members)),
});

defineMultiOp({
  ...common,
  name: "broadcast",
  doc: "Gives every member the tensors of one.",
  attrs: { ...membership, root: attr.withDefault(attr.size("The sender's rank."), 0) },
  settlesReplicas: ({ root }) => root === 0,
  infer({ xs, root, ...members }) {
    if (root < checked(members).size) return xs;
    throw invalid(`root must be below the group's size, ${members.size}, got ${root}`);
  },
  gradient: together(({ upstreams, members, root }) => {
    const isSender = equal(groupRank(members)[0], root);
    return allReduce(upstreams, members).map((total) => where(isSender, total, 0));
  }),
});

const groupRank = defineMultiOp({
  ...common,
  name: "group_rank",
  variation: differsByRank,
  doc: "Gives each member its rank, from 0.",
  inputs: [],
  standalone: [],
  outputs: ["output"],
  attrs: membership,
  infer(members) {
    checked(members);
    return [{ dtype: "int64", shape: [] }];
  },
  gradient: notDifferentiable,
});
