/**
 * The typed way to write an op. Each rule takes one object that holds the inputs and attrs by name,
 * and the definition comes back as a function that runs the op in the current scope.
 */

import type { DType } from "../core/dtype.ts";
import type { ScalarKind } from "../core/scalar.ts";
import type { KnownSpec, TensorSpec } from "../core/spec.ts";
import type { PrimitiveBuilder } from "../ir/builder.ts";
import type { Attrs, Graph } from "../ir/graph.ts";
import type { SizeExpr } from "../ir/sizes/expression.ts";
import type { Value } from "../ir/value.ts";
import { apply, type Operand } from "./apply.ts";
import type { Attr } from "./attrs.ts";
import { runIn, Tensor } from "./context.ts";
import {
  type GradientRule,
  type InputRecord,
  type Interpreter,
  type Namespace,
  notDifferentiable,
  type OpRecord,
  registerOp,
  type ScalarRange,
} from "./registry.ts";
import type { SizeRule } from "./size-formulas.ts";
import { SpecContext } from "./spec-context.ts";
import { composedInFloat32, differentiatedInFloat32 } from "./widening.ts";

/** Input names. A last one written `...name` takes a list. */
type Names = readonly string[];
type Schema = Record<string, Attr<unknown>>;
type NoAttrs = Record<never, never>;

type Bare<N> = N extends `...${infer Name}` ? Name : N;
type Each<N, T> = N extends `...${string}` ? readonly T[] : T;
type Parsed<S extends Schema> = { readonly [K in keyof S]: ReturnType<S[K]["parse"]> };
type Named<I extends Names, S extends Schema, T> = Parsed<S> & {
  readonly [N in I[number] as Bare<N>]: Each<N, T>;
};

type Opened<T> = T extends readonly (infer Item)[] ? readonly Opened<Item>[] : T | SizeExpr;
type Lowered<I extends Names, S extends Schema> = Named<I, NoAttrs, Value> & {
  readonly [K in keyof S]: S[K] extends { holdsSizes: true } ? Opened<Parsed<S>[K]> : Parsed<S>[K];
} & { readonly p: PrimitiveBuilder };

type Required<S> = { [K in keyof S]: S[K] extends { default: unknown } ? never : K }[keyof S];
type Given<S extends Schema> = Pick<Parsed<S>, Required<S>> & Partial<Parsed<S>>;

export type OpFunction<I extends Names, S extends Schema, Result> = (
  ...args: [
    ...{ [K in keyof I]: Each<I[K], Operand> },
    ...([Required<S>] extends [never] ? [attrs?: Given<S>] : [attrs: Given<S>]),
  ]
) => Result;

interface Description<I extends Names, S extends Schema> {
  readonly name: string;
  readonly namespace?: Namespace;
  readonly doc: string;
  readonly inputs: I;
  readonly attrs?: S;
  /** Inputs that take no part in dtype promotion. */
  readonly standalone?: readonly Bare<I[number]>[];
  /** The variadic input takes one tensor or none. */
  readonly optional?: true;
  /** By default the inputs and the required attrs; in `nn`, every attr. */
  readonly positional?: readonly (Bare<I[number]> | (keyof S & string))[];
  /** Scalars for the inputs that may be left out. */
  readonly defaults?: { readonly [N in Bare<I[number]>]?: number | boolean };
  readonly placed?: boolean;
  readonly checksValues?: boolean;
  /** It only picks or moves elements, or hands them to one other op, so half floats lose nothing. */
  readonly exact?: true;
  readonly marksArgument?: true;
  /** `OpRecord` describes these. */
  readonly claimable?: true;
  readonly standIns?: OpRecord["standIns"];
  readonly drawsAs?: OpRecord["drawsAs"];
  readonly sizes?: SizeRule<Parsed<S>>;
  readonly joinsAlong?: OpRecord["joinsAlong"];
  readonly staticValue?: OpRecord["staticValue"];
  readonly elementwise?: true;
  readonly broadcasts?: true;
  readonly givesShape?: true;
  readonly passesThrough?: true;
  readonly transfers?: true;
  readonly variation?: OpRecord["variation"];
  readonly specialize?: OpRecord["specialize"];
  settle?(args: Named<I, S, TensorSpec>): Partial<Parsed<S>>;
  ranges?(args: Named<I, S, TensorSpec>): readonly ScalarRange[];
  measure?(args: Named<I, S, Tensor>): Tensor;
  scalarDType?(attrs: Parsed<S>, kind: ScalarKind, ofTensors: DType | null): DType | null;
}

/** One rule for each input that has a gradient. */
type Gradients<I extends Names, Args> =
  | typeof notDifferentiable
  | { readonly [N in Bare<I[number]>]?: (args: Args) => Tensor | readonly (Tensor | null)[] };

export interface Definition<I extends Names, S extends Schema> extends Description<I, S> {
  /** A composed op may leave this out. */
  infer?(args: Named<I, S, TensorSpec> & { defaultFloat: DType }): TensorSpec;
  lower?(args: Lowered<I, S> & { output: KnownSpec }): Value;
  compose?(args: Named<I, S, Tensor>): Tensor;
  readonly gradient?: Gradients<I, Named<I, S, Tensor> & { upstream: Tensor; output: Tensor }>;
}

export interface MultiDefinition<I extends Names, S extends Schema> extends Description<I, S> {
  readonly outputs: readonly string[] | "list";
  readonly hasEffects?: true;
  readonly draws?: true;
  readonly firstArgument?: number;
  interpret?(interpreter: Interpreter, args: Named<I, S, Tensor>): Promise<Tensor[]>;
  wraps?(attrs: Parsed<S>): OpRecord;
  settlesReplicas?(attrs: Parsed<S>): boolean;
  homes?(attrs: Parsed<S>): readonly string[];
  overridden?(attrs: Parsed<S>): { results: number; sources: number };
  readonly inlined?: boolean;
  unfold?(inputs: readonly TensorSpec[], attrs: Parsed<S>, defaultFloat: DType): Graph | null;
  infer?(args: Named<I, S, TensorSpec> & { defaultFloat: DType }): readonly TensorSpec[];
  lower?(args: Lowered<I, S> & { outputs: readonly KnownSpec[] }): readonly Value[];
  compose?(args: Named<I, S, Tensor>): readonly Tensor[];
  readonly gradient?:
    | GradientRule
    | Gradients<
        I,
        Named<I, S, Tensor> & { upstreams: readonly (Tensor | null)[]; outputs: readonly Tensor[] }
      >;
}

export function defineOp<const I extends Names, S extends Schema = NoAttrs>(
  definition: Definition<I, S>,
): OpFunction<I, S, Tensor> {
  const run = register({ ...definition, outputs: ["output"] } as unknown as Untyped);
  return (...args) => run(args)[0];
}

export function defineMultiOp<const I extends Names, S extends Schema = NoAttrs>(
  definition: MultiDefinition<I, S>,
): OpFunction<I, S, Tensor[]> {
  const run = register(definition as unknown as Untyped);
  return (...args) => run(args);
}

type Rule<T> = (args: Attrs) => T | readonly T[];

/** Either kind of definition, once the compiler has checked it. */
interface Untyped extends Omit<Description<Names, Schema>, "measure" | "settle" | "ranges"> {
  readonly settle?: (args: Attrs) => Attrs;
  readonly ranges?: (args: Attrs) => readonly ScalarRange[];
  readonly measure?: (args: Attrs) => Tensor;
  readonly outputs: readonly string[] | "list";
  readonly interpret?: (interpreter: Interpreter, args: Attrs) => Promise<Tensor[]>;
  readonly hasEffects?: true;
  readonly wraps?: OpRecord["wraps"];
  readonly inlined?: boolean;
  readonly infer?: Rule<TensorSpec>;
  readonly lower?: Rule<Value>;
  readonly compose?: Rule<Tensor>;
  readonly gradient?: typeof notDifferentiable | GradientRule | Record<string, Rule<Tensor | null>>;
}

const listed = <T>(result: T | readonly T[]): readonly T[] =>
  Array.isArray(result) ? result : [result as T];

function named(inputs: readonly InputRecord[], values: readonly unknown[], rest: Attrs): Attrs {
  const args = { ...rest };
  inputs.forEach(({ name, variadic }, index) => {
    args[name] = variadic ? values.slice(index) : values[index];
  });
  return args;
}

function register(definition: Untyped): (args: readonly unknown[]) => Tensor[] {
  const { infer, lower, compose, measure, gradient, attrs = {}, namespace = "" } = definition;
  const { settle, ranges, interpret } = definition;
  const inputs = definition.inputs.map((written) => {
    const name = written.replace("...", "");
    return {
      name,
      variadic: name !== written,
      optional: name !== written ? definition.optional : undefined,
      standalone: !!definition.standalone?.includes(name),
      default: definition.defaults?.[name],
    };
  });
  const leading = Object.keys(attrs).filter((n) => namespace === "nn" || !("default" in attrs[n]));
  // Functions and effect handlers take tensors of the dtypes that they were given, and no others.
  const widens =
    !definition.hasEffects &&
    !definition.wraps &&
    !Object.values(attrs).some(({ type }) => type.kind === "function");
  const exact = definition.exact ?? false;
  const composed: OpRecord["compose"] =
    compose && ((tensors, given) => listed(compose(named(inputs, tensors, given))));
  const rule = typeof gradient === "object" ? joinRules(inputs, gradient) : gradient;
  const wideRule = widens && typeof rule === "function" && differentiatedInFloat32(rule, exact);
  const op: OpRecord = {
    ...definition,
    namespace,
    inputs,
    attrs,
    positional: definition.positional ?? [...inputs.map(({ name }) => name), ...leading],
    placed: definition.placed ?? false,
    inlined: definition.inlined ?? false,
    checksValues: definition.checksValues ?? false,
    infer(specs, given, defaultFloat) {
      if (infer) return listed(infer(named(inputs, specs, { ...given, defaultFloat })));
      const tensors = specs.map((spec) => new Tensor(spec));
      return runIn(
        new SpecContext(defaultFloat),
        undefined,
        () => composed?.(tensors, given) ?? [],
      );
    },
    lower:
      lower &&
      ((p, values, given, outputs) =>
        listed(lower(named(inputs, values, { ...given, p, outputs, output: outputs[0] })))),
    compose: composed && widens && !exact ? composedInFloat32(composed) : composed,
    settle: settle && ((specs, given) => settle(named(inputs, specs, given))),
    ranges: ranges && ((specs, given) => ranges(named(inputs, specs, given))),
    measure: measure && ((tensors, given) => measure(named(inputs, tensors, given))),
    interpret: interpret && ((by, tensors, given) => interpret(by, named(inputs, tensors, given))),
    gradient: wideRule || rule,
    widensGradient: !!wideRule,
  };
  if (lower && !gradient) throw new Error(`${op.name} needs a gradient, or ${notDifferentiable}`);
  registerOp(op);
  return (args) =>
    apply(
      op,
      args.slice(0, inputs.length).flat() as Operand[],
      (args[inputs.length] ?? {}) as Attrs,
    );
}

function joinRules(
  records: readonly InputRecord[],
  rules: Record<string, Rule<Tensor | null>>,
): GradientRule {
  return ({ signature, inputs, outputs, upstreams, wanted }) => {
    const sides = { outputs, upstreams, output: outputs[0], upstream: upstreams[0] };
    const args = named(records, inputs, { ...signature.attrs, ...sides });
    return records.flatMap(({ name, variadic }, index) => {
      const wants = variadic ? wanted.slice(index) : [wanted[index]];
      return name in rules && wants.includes(true) ? rules[name](args) : wants.map(() => null);
    });
  };
}
