/** An op that has been checked against some operands, and can run again on others like them. */

import { releaseAll } from "../../core/counted.ts";
import { integerRange, isInteger } from "../../core/dtype.ts";
import { type ScalarKind, scalarKinds } from "../../core/scalar.ts";
import { isKnown } from "../../core/shape.ts";
import { byteSize, formatSpec, sameSpec, type TensorSpec } from "../../core/spec.ts";
import { attributed, invalid } from "../../core/status.ts";
import type { Signature } from "../../ir/graph.ts";
import { executeOn, type Operand } from "../../ops/apply.ts";
import { type Context, runIn, Tensor, temporary } from "../../ops/context.ts";
import { TracedFunction } from "../../ops/function.ts";
import { findOp } from "../../ops/registry.ts";
import { type OperandSpec, prepare } from "../../ops/signature.ts";
import { castTo } from "../../ops/table/structure.ts";
import { decodeAttrs } from "../wire/attrs.ts";
import { decodeScalarOfKind, type Fields, isFields } from "../wire/tensors.ts";
import type { ObjectTable } from "./objects.ts";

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

export class PreparedOp {
  private constructor(
    private readonly objects: ObjectTable,
    private readonly signature: Signature,
    private readonly kinds: readonly (ScalarKind | null)[],
    /** For `call`, the id of the function, which adds inputs and outputs of its own. */
    private readonly callee: unknown,
    readonly outputs: readonly TensorSpec[],
  ) {}

  /** Also gives the operands with their tags removed, as `run` takes them. */
  static check(
    objects: ObjectTable,
    context: Context,
    name: string,
    attrs: unknown,
    tagged: unknown[],
  ): [PreparedOp, unknown[]] {
    const op = findOp(name);
    const operands = attributed(name, () => tagged.map(untag));
    let specs = operands.map(
      ([kind, id]): OperandSpec => kind ?? objects.tensorOrVariable(id, name),
    );
    const decoded = decodeAttrs(op, attrs, (id) => objects.get(id, TracedFunction).graph);
    const callee = name === "call" ? (attrs as Fields | undefined)?.function : undefined;
    const traced = callee === undefined ? undefined : objects.get(callee, TracedFunction);
    if (traced) specs = traced.operandSpecs(specs);
    const signature = prepare(op, decoded, specs, context.defaultFloat);
    const outputs = signature.outputs.slice(
      0,
      signature.outputs.length - (traced?.assigned.length ?? 0),
    );
    const prepared = new PreparedOp(
      objects,
      signature,
      operands.map(([kind]) => kind),
      callee,
      outputs,
    );
    return [prepared, operands.map(([, value]) => value)];
  }

  /** What a client must know to queue the op without waiting. */
  describe(device: string): object {
    const { signature, kinds, outputs } = this;
    const isLarge = ({ dtype, shape }: TensorSpec) =>
      isKnown(shape) && byteSize({ dtype, shape }) >= locatedFromBytes;
    const ranges = kinds.flatMap((kind, index) => {
      const { dtype } = signature.inputs[index];
      return kind !== null && kind !== "bool" && isInteger(dtype)
        ? [[index, ...integerRange(dtype)]]
        : [];
    });
    return {
      outputs: outputs.map(({ dtype, shape }) => ({ dtype, shape, device })),
      ranges,
      located: findOp(signature.op).checksValues || outputs.some(isLarge),
    };
  }

  /** The operands are `values` from `first` on, which spares a copy on the hottest path. */
  run(
    context: Context,
    values: readonly unknown[],
    first: number,
    origin: string | undefined,
  ): Tensor[] {
    const { signature, kinds, callee } = this;
    if (values.length - first !== kinds.length) {
      throw invalid(
        `${signature.op}: needs ${kinds.length} operands, got ${values.length - first}`,
      );
    }
    const made: Tensor[] = [];
    try {
      const operands = kinds.map((_, index) =>
        this.operand(context, index, values[first + index], made),
      );
      if (callee === undefined) return executeOn(context, signature, operands, origin);
      const traced = this.objects.get(callee, TracedFunction);
      return runIn(context, origin, () => traced.invoke(operands));
    } finally {
      releaseAll(made);
    }
  }

  private operand(context: Context, index: number, value: unknown, made: Tensor[]): Operand {
    const { op, inputs } = this.signature;
    const kind = this.kinds[index];
    if (kind === "complex" || (kind && !Array.isArray(value)))
      return attributed(op, () => decodeScalarOfKind(value, kind));
    const found = this.objects.tensorOrVariable(kind ? (value as unknown[])[0] : value, op);
    let tensor = found as Tensor;
    if (kind || !(found instanceof Tensor)) {
      [tensor] = runIn(context, undefined, () => {
        const [read] = found instanceof Tensor ? [found] : temporary([context.read(found)]);
        return [kind ? castTo(read, inputs[index].dtype) : read];
      });
      made.push(tensor);
    }
    if (sameSpec(tensor, inputs[index])) return tensor;
    throw invalid(
      `${op}: operand ${index} was prepared as ${formatSpec(inputs[index])}, got ${formatSpec(tensor)}`,
    );
  }
}
