/** The op table: one record per op, found by name. `define.ts` is the typed way to add one. */

import type { DType } from "../core/dtype.ts";
import type { HostTensor } from "../core/host-tensor.ts";
import type { Scalar, ScalarKind } from "../core/scalar.ts";
import type { KnownSpec, TensorSpec } from "../core/spec.ts";
import { quote, StatusError } from "../core/status.ts";
import type { PrimitiveBuilder } from "../ir/builder.ts";
import type { Attrs, Graph, Signature } from "../ir/graph.ts";
import type { Value } from "../ir/value.ts";
import type { Attr } from "./attrs.ts";
import type { Tensor } from "./context.ts";
import type { Interpreting } from "./interpreting.ts";
import type { SizeRule } from "./size-formulas.ts";

/** Where SDKs put an op. `raw` ops are the workings of gradients, indexing and tracing. */
export type Namespace = "" | "nn" | "linalg" | "fft" | "optim" | "raw";

/** An op that ran, as its gradient rule sees it. */
export interface Backward {
  readonly signature: Signature;
  readonly inputs: readonly Tensor[];
  readonly outputs: readonly Tensor[];
  /** The gradient of each output, or null where it has none. */
  readonly upstreams: readonly (Tensor | null)[];
  /** Which inputs want a gradient. */
  readonly wanted: readonly boolean[];
}

/**
 * Gives each wanted input's gradient, or null. A gradient may keep the broadcast shape and the
 * promoted dtype of the op; the tape undoes both.
 */
export type GradientRule = (backward: Backward) => (Tensor | null)[];

export const notDifferentiable = "not differentiable";

export interface InputRecord {
  readonly name: string;
  /** Takes any number of tensors. Only the last input can. */
  readonly variadic: boolean;
  /** It is variadic, but takes one tensor or none. */
  readonly optional?: true;
  /** Takes no part in dtype promotion, as with indices and conditions. */
  readonly standalone: boolean;
  /** The scalar that SDKs and one-shot requests pass when the input is left out. */
  readonly default?: number | boolean;
}

/** The values that a scalar operand may have. Clients learn them, and so raise at the call. */
export interface ScalarRange {
  readonly operand: number;
  readonly range: readonly [least: number, greatest: number];
  error(value: Scalar): StatusError;
}

/** An op that gives the same outputs as another, without the other's last operand. */
export interface Specialization {
  readonly op: string;
  readonly attrs: Attrs;
}

/** A set of the flags in `variation.ts`. With none, a parallel tensor's components are equal. */
export type Variation = number;

/** One object stands for one tensor. */
export interface Varying {
  readonly variation: Variation;
}

export type Interpreter = Interpreting<OpRecord>;

export interface OpRecord {
  readonly name: string;
  readonly namespace: Namespace;
  readonly doc: string;
  readonly inputs: readonly InputRecord[];
  readonly attrs: Readonly<Record<string, Attr<unknown>>>;
  /** The names of the outputs, or "list" when their number depends on the signature. */
  readonly outputs: readonly string[] | "list";
  /** The parameters that SDKs take by position, in order. */
  readonly positional: readonly string[];
  /** SDKs offer a `device` parameter. */
  readonly placed: boolean;
  /** Can fail on its values, after the call has returned. */
  readonly checksValues: boolean;
  /** Overrides the dtype that promotion gives scalar operands. `ofTensors` is that of the others. */
  scalarDType?(attrs: Attrs, kind: ScalarKind, ofTensors: DType | null): DType | null;
  /** Attrs that follow from the inputs' specs. They replace the given ones. */
  settle?(inputs: readonly TensorSpec[], attrs: Attrs): Attrs;
  ranges?(inputs: readonly TensorSpec[], attrs: Attrs): readonly ScalarRange[];
  /** A cheaper op for when the last operand is this scalar. */
  specialize?(last: Scalar, signature: Signature): Specialization | undefined;
  infer(inputs: readonly TensorSpec[], attrs: Attrs, defaultFloat: DType): readonly TensorSpec[];
  /**
   * For an op whose output size depends on values, and which so has an optional attr `size`. When
   * that is null, this int64 scalar is computed and read first, and becomes the attr.
   */
  measure?(inputs: readonly Tensor[], attrs: Attrs): Tensor;
  /**
   * For an op whose work depends on values. If it has `compose` too, that serves unless the work of
   * one of its functions does.
   */
  interpret?(interpreter: Interpreter, inputs: readonly Tensor[], attrs: Attrs): Promise<Tensor[]>;
  /** Follows formulas over sizes through the op, in a trace. */
  readonly sizes?: SizeRule<Attrs>;
  /** If it puts its inputs end to end along one axis, that axis. */
  joinsAlong?(signature: Signature): number | undefined;
  /** Its output's value, if the attrs alone give it. A number stands for every element. */
  staticValue?(attrs: Attrs): HostTensor | number;
  /** Each element of its output follows from the same element of its inputs, once broadcast. */
  readonly elementwise?: true;
  /** It only repeats its first input, to a larger shape. */
  readonly broadcasts?: true;
  /** Its output is the shape of its input. */
  readonly givesShape?: true;
  /** It stands in for this op, on its leading inputs, until their sizes are known. */
  wraps?(attrs: Attrs): OpRecord;
  /** It does more than compute, and the runtime has a handler for it. */
  readonly hasEffects?: true;
  /** For an op that moves tensors between devices, those of its outputs. */
  homes?(attrs: Attrs): readonly string[];
  /** Its first input is a random state. It gives its values, and then the advanced state. */
  readonly draws?: true;
  /** If these attrs call for random numbers, the op that a session runs in its place, which `draws`. */
  drawsAs?(attrs: Attrs): string | undefined;
  /** How each output varies between a parallel device's components, if not as all the inputs do. */
  variation?(signature: Signature, inputs: readonly Varying[]): Variation[];
  /** It gives every component the values that a replicated variable would keep. */
  settlesReplicas?(attrs: Attrs): boolean;
  /** It gives its first input. A variable's reads and assignments are made of such ops. */
  readonly passesThrough?: true;
  /** It is how a program asks for a copy on another device. */
  readonly transfers?: true;
  /** The input that its functions take as their first argument; 0 if absent. */
  readonly firstArgument?: number;
  /** It only runs its attr `function`, whose ops stand in its place before a graph is planned. */
  readonly inlined: boolean;
  /** For these inputs it is a `call` of this graph, and is checked as that. Null if it is not yet. */
  unfold?(inputs: readonly TensorSpec[], attrs: Attrs, defaultFloat: DType): Graph | null;
  /** An op has `lower`, `compose`, `interpret` or a handler for its effects. */
  lower?(
    p: PrimitiveBuilder,
    inputs: readonly Value[],
    attrs: Attrs,
    outputs: readonly KnownSpec[],
  ): readonly Value[];
  compose?(inputs: readonly Tensor[], attrs: Attrs): readonly Tensor[];
  /** A device may run a routine of its own in place of `compose`; see `compiler/claims.ts`. */
  readonly claimable?: true;
  /**
   * Gives other inputs, for which its outputs and its composition's form are the same, or null.
   * What is known for those then serves many sizes, with no run of the composition.
   */
  standIns?(inputs: readonly TensorSpec[]): readonly TensorSpec[] | null;
  /** It marks where an argument enters a function that has a custom gradient. */
  readonly marksArgument?: true;
  /** For a custom gradient: its inputs begin with so many results, and then so many sources. */
  overridden?(attrs: Attrs): { results: number; sources: number };
  /** A composed op without one is differentiated through its parts. */
  readonly gradient?: GradientRule | typeof notDifferentiable;
  /** That rule takes the gradient of a half float in float32. */
  readonly widensGradient?: boolean;
}

const table = new Map<string, OpRecord>();

export function registerOp(op: OpRecord): void {
  if (table.has(op.name)) {
    throw new StatusError("ALREADY_EXISTS", `an op named ${op.name} is already registered`);
  }
  table.set(op.name, op);
}

export const opNamed = (name: unknown): OpRecord | undefined => table.get(name as string);

export function findOp(name: string): OpRecord {
  const op = table.get(name);
  if (!op) throw new StatusError("NOT_FOUND", `no op is named ${quote(name)}; /v1/ops lists them`);
  return op;
}

export function allOps(): OpRecord[] {
  return [...table.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** The input that takes the operand at `index`. */
export function inputAt(op: OpRecord, index: number): InputRecord {
  return op.inputs[Math.min(index, op.inputs.length - 1)];
}

export function needsMeasuring(op: OpRecord, attrs: Attrs): boolean {
  return op.measure !== undefined && (attrs.size ?? null) === null;
}
