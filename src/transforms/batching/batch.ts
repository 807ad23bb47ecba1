/** Batched tensors, and what a batching rule works with. */

import { allAxes, elementCount, normalizeAxis, type Size, sameShape } from "../../core/shape.ts";
import type { TensorSpec } from "../../core/spec.ts";
import { invalid, type StatusError } from "../../core/status.ts";
import type { Attrs, Graph, Signature } from "../../ir/graph.ts";
import { type Context, Tensor } from "../../ops/context.ts";
import {
  arange,
  broadcastArrays,
  broadcastTo,
  expandDims,
  mergeAxes,
  moveaxis,
  positions,
  reshape,
  squeeze,
} from "../../ops/index.ts";
import { knownRank, knownShape, Undecided } from "../transform.ts";

/** It has the spec of one example. It lives only while a graph is traced, and holds no memory. */
export class Batched extends Tensor {
  /** `whole` has the examples along axis 0. */
  constructor(readonly whole: Tensor) {
    super({ dtype: whole.dtype, shape: whole.shape?.slice(1) ?? null }, whole.device);
    whole.retain();
  }
}

export const isBatched = (x: Tensor): x is Batched => x instanceof Batched;

export const unwrapped = (x: Tensor): Tensor => (isBatched(x) ? x.whole : x);

/** A stream is a random state that all examples share, and from which each draws its own numbers. */
export type Kind = "shared" | "batched" | "stream";

export const isRandomState = ({ dtype, shape }: TensorSpec): boolean =>
  dtype === "uint64" && sameShape(shape, [2]);

export const assignedError = (): StatusError =>
  invalid(
    "a variable cannot be assigned a value that differs between examples; return the value, and assign its mean or sum outside",
  );

export const measuredError = (): StatusError =>
  invalid(
    "the size of its result depends on values, and so may differ between examples; give it a size, or use where",
  );

/** An example's axis, as one of the whole batch. */
export const shifted = (axis: number): number => (axis < 0 ? axis : axis + 1);

export const inner = (rank: number): number[] => allAxes(rank).map(shifted);

export function moved(x: Tensor, source: number, destination: number): Tensor {
  const [from, to] = [source, destination].map((axis) => normalizeAxis(axis, knownRank(x)));
  return from === to ? x : moveaxis(x, { source: [from], destination: [to] });
}

/** Adds axes after the batch's, so that it broadcasts against examples of `rank`. */
export function aligned(x: Tensor, rank: number): Tensor {
  if (!isBatched(x)) return x;
  const added = rank - knownRank(x);
  return added > 0 ? expandDims(x.whole, { axis: inner(added) }) : x.whole;
}

/** Undoes `aligned`. */
export function withRank(whole: Tensor, rank: number): Tensor {
  const added = knownRank(whole) - 1 - rank;
  return added > 0 ? squeeze(whole, { axis: inner(added) }) : whole;
}

export const greatestRank = (xs: readonly Tensor[]): number => Math.max(0, ...xs.map(knownRank));

export abstract class Batch {
  private readonly streams = new WeakSet<Tensor>();

  /** If the number of examples is not known, a tensor that has it stands for it. */
  constructor(private readonly examples: number | Batched) {}

  /** Runs a function of one example. */
  abstract evaluate(graph: Graph, args: readonly Tensor[]): Tensor[];

  /** The same batch, for a function of `args` that is being traced in `context`. */
  abstract within(context: Context, args: readonly Tensor[]): Batch;

  get size(): Size {
    return typeof this.examples === "number" ? this.examples : null;
  }

  get count(): number {
    if (this.size === null) throw new Undecided();
    return this.size;
  }

  kindOf(x: Tensor): Kind {
    return isBatched(x) ? "batched" : this.streams.has(x) ? "stream" : "shared";
  }

  wrap(x: Tensor, kind: Kind): Tensor {
    if (kind === "stream") this.streams.add(x);
    return kind === "batched" ? new Batched(x) : x;
  }

  /** Each example's number, aligned with examples of `rank`. */
  numbers(rank = 0): Tensor {
    const { examples } = this;
    const all =
      typeof examples === "number"
        ? arange({ start: examples })
        : positions(examples.whole, { axis: 0 });
    return aligned(new Batched(all), rank);
  }

  /** With an axis for the examples, even if they share it, and aligned with examples of `rank`. */
  whole(x: Tensor, rank = 0): Tensor {
    if (isBatched(x)) return aligned(x, rank);
    const { size } = this;
    const repeated =
      size !== null && x.shape?.includes(null) === false
        ? broadcastTo(x, { shape: [size, ...knownShape(x)] })
        : broadcastArrays([x, this.numbers(knownRank(x))])[0];
    return aligned(new Batched(repeated), rank);
  }

  /** `[examples, elements]`. */
  flat(x: Tensor): Tensor {
    return mergeAxes(this.whole(x), { axis: 1, count: knownRank(x) });
  }

  /** The same elements, as examples of that spec's shape. */
  reshaped(whole: Tensor, example: TensorSpec): Tensor {
    const shape = knownShape(example);
    const size = elementCount(shape) > 0 ? (this.size ?? -1) : this.count;
    return reshape(whole, { shape: [size, ...shape] });
  }
}

/** An op on one example, some of whose inputs are `Batched`. */
export interface Call extends Pick<Signature, "op" | "attrs" | "outputs"> {
  readonly inputs: readonly Tensor[];
  readonly batch: Batch;
  /** Runs the op on other inputs, with some attrs changed. */
  again(inputs: readonly Tensor[], changed?: Attrs): Tensor[];
}

/** Gives each output for the whole batch, or null to leave the call to a composition or a loop. */
export type Rule = (call: Call) => Tensor | readonly Tensor[] | null;

/** For ops whose outputs may be shared. It gives them wrapped. */
export type MixedRule = (call: Call) => Tensor[] | null;

/** One rule for several ops, whose names are separated by white space. */
export const forAll = <R>(names: string, rule: R): Record<string, R> =>
  Object.fromEntries(
    names
      .trim()
      .split(/\s+/)
      .map((name) => [name, rule]),
  );
