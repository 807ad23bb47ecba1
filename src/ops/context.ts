/** The one way to run an op. Eager contexts compute, tracing adds nodes, and tapes wrap either. */

import { Counted, releaseAll } from "../core/counted.ts";
import type { DType } from "../core/dtype.ts";
import type { Scalar } from "../core/scalar.ts";
import type { PartialShape, Shape } from "../core/shape.ts";
import type { KnownSpec, TensorSpec } from "../core/spec.ts";
import type { Signature } from "../ir/graph.ts";

/** An immutable value in some context. Its spec outlives its last reference. */
export class Tensor extends Counted implements TensorSpec {
  readonly dtype: DType;
  readonly shape: PartialShape;

  constructor(
    { dtype, shape }: TensorSpec,
    /** Absent for a plain number, and in a trace wherever the call will decide. */
    readonly device?: string,
  ) {
    super();
    this.dtype = dtype;
    this.shape = shape;
  }

  /** Called when a tape or an accumulator begins to follow it. */
  noteWatched(): void {}
}

/** Mutable state. Only a context reads or assigns it, which keeps those in program order. */
export abstract class Variable extends Counted implements KnownSpec {
  abstract readonly dtype: DType;
  abstract readonly shape: Shape;
  abstract readonly device: string;
  /** A traced function draws from it. */
  isRandomState = false;
  /**
   * For a variable that a nest lists twice. A tape gives its whole gradient at each place, while
   * `grad` gives each place's share, so an optimiser must know which came last.
   */
  gradientsAreWhole = false;
}

/** The device for the parts of a composed op, or undefined if each is to be placed by itself. */
export type Placing = (signature: Signature, inputs: readonly Tensor[]) => string | undefined;

/** Arguments are borrowed, and the caller owns one reference to each tensor that comes back. */
export interface Context {
  readonly defaultFloat: DType;
  /** Absent where devices make no difference. */
  readonly placing?: Placing | undefined;
  execute(signature: Signature, inputs: readonly Tensor[], origin?: string): Tensor[];
  /** A rank-0 tensor, made without allocating a buffer. */
  scalar(value: Scalar, dtype: DType): Tensor;
  /** A new tensor each time, so that a tape can tell reads apart. */
  read(variable: Variable): Tensor;
  assign(variable: Variable, value: Tensor): void;
}

interface Scope {
  readonly context: Context;
  readonly origin: string | undefined;
  readonly temporaries: Tensor[];
}

let current: Scope | undefined;

/**
 * Runs `body` with op functions directed at `context`. The caller owns the tensors that `body`
 * returns; all the others that it made are released.
 */
export function runIn<T extends readonly (Tensor | null)[]>(
  context: Context,
  origin: string | undefined,
  body: () => T,
): T {
  const outer = current;
  const scope: Scope = { context, origin, temporaries: [] };
  current = scope;
  try {
    const results = body();
    for (const result of results) result?.retain();
    return results;
  } finally {
    current = outer;
    releaseAll(scope.temporaries);
  }
}

export function currentScope(): Scope {
  if (!current) throw new Error("an op function was called outside runIn");
  return current;
}

/** Hands the tensors to the current scope, which releases them when it ends. */
export function temporary<T extends readonly Tensor[]>(tensors: T): T {
  for (const tensor of tensors) currentScope().temporaries.push(tensor);
  return tensors;
}
