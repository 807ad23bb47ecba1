/** An op that has been checked against some operands, and can run again on others like them. */

import { releaseAll } from "../../core/counted.ts";
import { type HalfDType, integerRange, isInteger } from "../../core/dtype.ts";
import { type ScalarKind, scalarKinds } from "../../core/scalar.ts";
import { isKnown } from "../../core/shape.ts";
import { byteSize, formatSpec, sameSpec, type TensorSpec } from "../../core/spec.ts";
import { attributed, invalid, StatusError } from "../../core/status.ts";
import type { Signature } from "../../ir/graph.ts";
import { asTensors, executeOn, type Operand, rangesOf } from "../../ops/apply.ts";
import { type Context, runIn, Tensor, temporary, type Variable } from "../../ops/context.ts";
import { hasOpenResult } from "../../ops/dynamic.ts";
import { Environment, TracedFunction } from "../../ops/function.ts";
import { onDevice, placed } from "../../ops/placement.ts";
import { findOp, needsMeasuring } from "../../ops/registry.ts";
import type { OperandSpec } from "../../ops/signature.ts";
import { castTo } from "../../ops/table/arrays/structure.ts";
import { prepareWithSizes } from "../../ops/table/with-sizes.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import { interpreterOf } from "../../runtime/interpreter.ts";
import { autocast } from "../../transforms/autocast.ts";
import { requireArgumentsUsed } from "../../transforms/jacobian.ts";
import { decodeAttrs } from "../wire/attrs.ts";
import { decodeScalarOfKind, isFields } from "../wire/tensors.ts";
import { expandedOps } from "./graph-size.ts";
import type { ObjectTable } from "./objects.ts";
import { withFormulas } from "./size-attrs.ts";

/** Ops on tensors this large can run out of memory later, so their errors should name a line too. */
const locatedFromBytes = 1 << 20;

/**
 * An operand is an id, or a scalar tagged with its kind, as in `{float: 2}`. A scalar's value may be
 * `[id]`: a rank-0 tensor that stands for a plain number, as a float argument does while tracing.
 */
function untag(operand: unknown): [kind: ScalarKind | null, value: unknown] {
  if (!isFields(operand)) return [null, operand];
  const kind = scalarKinds.find((name) => name in operand);
  if (!kind)
    throw invalid(
      "an operand must be an id, or an object with one of bool, int, float and complex",
    );
  return [kind, operand[kind]];
}

/** The ids, and lists of one id, among tagged operands. */
export function operandIds(tagged: unknown): unknown[] {
  return [tagged].flat().flatMap((x) => (isFields(x) ? Object.values(x).filter(Array.isArray) : x));
}

/** What a snapshot keeps of one. */
export interface PreparedParts {
  readonly signature: Signature;
  readonly kinds: readonly (ScalarKind | null)[];
  readonly functions: readonly TracedFunction[];
  /** From the session's random stream. */
  readonly draws: boolean;
  readonly casts: boolean;
}

interface Owner {
  readonly objects: ObjectTable;
  readonly randomState: Variable;
}

export class PreparedOp {
  readonly outputs: readonly TensorSpec[];
  /** How many ops it stands for, with its functions written out. */
  readonly size: number;
  /** What it counts as in a slot. Its functions are counted where they are held. */
  readonly weight: number;
  private readonly takesOnlyTensors: boolean;

  private constructor(
    private readonly objects: ObjectTable,
    readonly signature: Signature,
    private readonly kinds: readonly (ScalarKind | null)[],
    /** For an op that runs functions: they, and the extra inputs and outputs that they bring. */
    private readonly functions: readonly TracedFunction[],
    private readonly environment: Environment | null,
    /** The input that the first operand is. The session's random state comes before it. */
    private readonly firstInput: number,
    /** The tensors that sizes in its attrs come from. They follow the operands. */
    private readonly sources: readonly Tensor[],
    /** Under autocast, operands are cast to the dtypes of the signature. */
    private readonly casts: boolean,
  ) {
    this.size = expandedOps(signature);
    this.weight = environment ? signature.inputs.length >> 4 : this.size - 1;
    this.takesOnlyTensors = !environment && sources.length === 0 && !kinds.some(Boolean);
    this.outputs = signature.outputs.slice(
      0,
      signature.outputs.length - (environment?.assigned ?? 0),
    );
  }

  /** Also gives the operands with their tags removed, as `run` takes them. */
  static check(
    session: Owner,
    context: Context,
    name: string,
    attrs: unknown,
    tagged: unknown[],
    device?: string,
    half?: HalfDType,
  ): [PreparedOp, unknown[]] {
    const { objects } = session;
    const op = findOp(findOp(name).drawsAs?.(Object(attrs)) ?? name);
    const operands = attributed(name, () => tagged.map(untag));
    let specs = operands.map(
      ([kind, id]): OperandSpec => kind ?? objects.tensorOrVariable(id, name),
    );
    const decoded = { ...decodeAttrs(op, attrs, (id) => objects.get(id, TracedFunction)) };
    const functions = Object.values(decoded).filter((value) => value instanceof TracedFunction);
    let environment =
      functions.length > 0 ? Environment.shared(functions.map((f) => f.environment)) : null;
    if (environment) {
      if (name === "jacobian") requireArgumentsUsed(specs, environment);
      for (const [attr, value] of Object.entries(decoded)) {
        if (value instanceof TracedFunction) decoded[attr] = value.graphIn(environment);
      }
      specs = [...(op.inlined ? functions[0].argumentSpecs(specs) : specs), ...environment.members];
    }
    const drawsFromSession = !!op.draws && specs.length === op.inputs.length - 1;
    if (drawsFromSession) {
      environment = new Environment([session.randomState], 1, []);
      specs = [...environment.members, ...specs];
    }
    if (half) specs = autocast(op, specs, half);
    const [marked, formulas] = withFormulas(op, decoded, (id) => objects.get(id, Tensor));
    const [signature, sources] = prepareWithSizes(
      op,
      marked,
      formulas,
      specs,
      context.defaultFloat,
    );
    const prepared = new PreparedOp(
      objects,
      placed(signature, device),
      operands.map(([kind]) => kind),
      functions,
      environment,
      drawsFromSession ? 1 : 0,
      sources,
      half !== undefined,
    );
    return [prepared, operands.map(([, value]) => value)];
  }

  static fromParts(session: Owner, parts: PreparedParts): PreparedOp {
    const { signature, functions, draws, casts } = parts;
    const kinds = parts.kinds.map((kind) => scalarKinds.find((known) => known === kind) ?? null);
    const environment = draws
      ? new Environment([session.randomState], 1, [])
      : functions.length > 0
        ? Environment.shared(functions.map((each) => each.environment))
        : null;
    const members = environment?.members ?? [];
    const needed = signature.inputs.slice(draws ? 0 : kinds.length).slice(0, members.length);
    if (
      signature.inputs.length !== kinds.length + members.length ||
      members.some((member, at) => !sameSpec(member, needed[at]))
    )
      throw invalid(`${signature.op}: its operands do not fit it`);
    const { objects } = session;
    return new PreparedOp(
      objects,
      signature,
      kinds,
      functions,
      environment,
      draws ? 1 : 0,
      [],
      casts,
    );
  }

  parts(): PreparedParts {
    const { signature, kinds, functions, casts } = this;
    return { signature, kinds, functions, draws: this.firstInput === 1, casts };
  }

  get hasLostItsFunction(): boolean {
    return this.functions.some(({ references }) => references === 0);
  }

  /** The ids, and lists of one id, among operands as `run` takes them. */
  idsAmong(values: readonly unknown[]): unknown[] {
    return values.filter((value, at) => !this.kinds[at] || Array.isArray(value));
  }

  /** The operands that are not scalars. */
  tensors(values: readonly unknown[]): (Tensor | Variable)[] {
    return values.flatMap((id, at) => (this.kinds[at] ? [] : [this.objects.tensorOrVariable(id)]));
  }

  /** Whether a size of its results does. */
  get dependsOnValues(): boolean {
    const { signature } = this;
    return needsMeasuring(findOp(signature.op), signature.attrs) || hasOpenResult(signature);
  }

  /** Whether its results have no shapes until it has run. On a parallel device they need none. */
  mustWait(eager: EagerContext, values: readonly unknown[]): boolean {
    const { signature } = this;
    if (!this.dependsOnValues) return false;
    const inputs = [...this.tensors(values), ...(this.environment?.members ?? [])];
    return eager.placer.homeOf(signature, inputs).kind !== "parallel";
  }

  /** As `run`, for such an op. `context` is the eager one, or tapes around it. */
  async interpret(
    eager: EagerContext,
    context: Context,
    values: readonly unknown[],
    origin: string | undefined,
  ): Promise<Tensor[]> {
    const { signature, environment } = this;
    const made: Tensor[] = [];
    try {
      const operands = this.kinds.map((_, at) => this.operand(context, at, values[at], made));
      const execute = (extras: Tensor[]) => {
        const inputs = asTensors(context, signature, this.joined(operands, extras), made);
        const scoped = onDevice(context, signature.device ?? eager.placing?.(signature, inputs));
        return interpreterOf(eager, scoped, origin).run(
          findOp(signature.op),
          inputs,
          signature.attrs,
        );
      };
      eager.transaction = environment ? {} : undefined;
      return await (environment?.aroundWaiting(context, execute) ?? execute([]));
    } finally {
      eager.transaction = undefined;
      releaseAll(made);
    }
  }

  /** What a client must know to queue the op without waiting. */
  describe(results: readonly Tensor[]): object {
    const { signature, kinds, outputs } = this;
    const isLarge = ({ dtype, shape }: TensorSpec) =>
      isKnown(shape) && byteSize({ dtype, shape }) >= locatedFromBytes;
    const ranges = kinds.flatMap((kind, index) => {
      const { dtype } = signature.inputs[this.firstInput + index];
      const own = rangesOf(signature).find(({ operand }) => operand === this.firstInput + index);
      return kind !== null && kind !== "bool" && isInteger(dtype)
        ? [[index, ...(own?.range ?? integerRange(dtype))]]
        : [];
    });
    return {
      outputs: results.map(({ dtype, shape, device = null }) => ({ dtype, shape, device })),
      ranges,
      located: findOp(signature.op).checksValues || outputs.some(isLarge),
    };
  }

  /** The operands are `values` from `first` on, which spares a copy on the hottest path. */
  run(
    eager: EagerContext,
    context: Context,
    values: readonly unknown[],
    first: number,
    origin: string | undefined,
  ): Tensor[] {
    const { signature, kinds } = this;
    if (values.length - first !== kinds.length) {
      throw invalid(
        `${signature.op}: needs ${kinds.length} operands, got ${values.length - first}`,
      );
    }
    const inputs = this.takesOnlyTensors && this.plainInputs(values, first);
    return inputs
      ? context.execute(signature, inputs, origin)
      : this.convertAndRun(eager, context, values, first, origin);
  }

  /** The operands, if each is a tensor that the op can take as it is. */
  private plainInputs(values: readonly unknown[], first: number): Tensor[] | undefined {
    const { op, inputs } = this.signature;
    const tensors = new Array<Tensor>(inputs.length);
    for (let at = 0; at < inputs.length; at++) {
      const found = this.objects.tensorOrVariable(values[first + at], op);
      if (!(found instanceof Tensor && sameSpec(found, inputs[at]))) return undefined;
      tensors[at] = found;
    }
    return tensors;
  }

  private convertAndRun(
    eager: EagerContext,
    context: Context,
    values: readonly unknown[],
    first: number,
    origin: string | undefined,
  ): Tensor[] {
    const { signature, kinds, environment } = this;
    const made: Tensor[] = [];
    try {
      const operands = kinds.map((_, index) =>
        this.operand(context, index, values[first + index], made),
      );
      if (!environment) return executeOn(context, signature, this.joined(operands), origin);
      if (this.hasLostItsFunction) {
        throw new StatusError("NOT_FOUND", `${signature.op}: its function has been freed`);
      }
      eager.transaction = {};
      return environment.around(context, (extras) =>
        executeOn(context, signature, this.joined(operands, extras), origin),
      );
    } finally {
      eager.transaction = undefined;
      releaseAll(made);
    }
  }

  /** The op's inputs, in order. */
  private joined(operands: Operand[], extras?: Tensor[]): Operand[] {
    if (!extras && this.sources.length === 0) return operands;
    const [before, after] = this.firstInput ? [extras, undefined] : [undefined, extras];
    return [...(before ?? []), ...operands, ...(after ?? []), ...this.sources];
  }

  private operand(context: Context, index: number, value: unknown, made: Tensor[]): Operand {
    const { op, inputs } = this.signature;
    const [kind, input] = [this.kinds[index], inputs[this.firstInput + index]];
    if (kind === "complex" || (kind && !Array.isArray(value)))
      return attributed(op, () => decodeScalarOfKind(value, kind));
    const found = this.objects.tensorOrVariable(kind ? (value as unknown[])[0] : value, op);
    let tensor = found as Tensor;
    const isCast = kind || (this.casts && found.dtype !== input.dtype);
    if (isCast || !(found instanceof Tensor)) {
      [tensor] = runIn(context, undefined, () => {
        const [read] = found instanceof Tensor ? [found] : temporary([context.read(found)]);
        return [isCast ? castTo(read, input.dtype) : read];
      });
      made.push(tensor);
    }
    if (sameSpec(tensor, input)) return tensor;
    throw invalid(
      `${op}: operand ${index} was prepared as ${formatSpec(input)}, got ${formatSpec(tensor)}`,
    );
  }
}
