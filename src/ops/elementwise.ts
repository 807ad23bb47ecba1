/** The dtype, shape and lowering rules that all elementwise ops share. */

import {
  type DType,
  type DTypeSet,
  floats,
  inexact,
  isComplex,
  isInexact,
  isInteger,
  promote,
  realOf,
  requireDType,
} from "../core/dtype.ts";
import { broadcastShapes } from "../core/shape.ts";
import type { TensorSpec } from "../core/spec.ts";
import type { PrimitiveBuilder } from "../ir/builder.ts";
import type { Value } from "../ir/value.ts";
import type { Operand } from "./apply.ts";
import { complexFunctions } from "./complex-functions.ts";
import type { Tensor } from "./context.ts";
import { defineOp } from "./define.ts";
import { type Namespace, notDifferentiable, type OpRecord } from "./registry.ts";
import type { SizeRule } from "./size-formulas.ts";
import { conjugate } from "./table/elementwise/complex.ts";

interface Elementwise {
  readonly name: string;
  readonly namespace?: Namespace;
  readonly doc: string;
  /** An op on `floats` or `inexact` takes integers too, as the default float. */
  readonly dtypes: DTypeSet;
  readonly exact?: true;
  readonly sizes?: SizeRule<unknown>;
  /** The result is bool, whatever the operands are. */
  readonly predicate?: boolean;
  /** A complex operand gives a real result. */
  readonly realResult?: boolean;
}

interface Unary extends Elementwise {
  /** Its gradient rule does its own conjugation. */
  readonly notHolomorphic?: boolean;
  lower(p: PrimitiveBuilder, x: Value): Value;
  readonly gradient:
    | typeof notDifferentiable
    | ((args: { upstream: Tensor; output: Tensor; x: Tensor }) => Tensor);
}

type BinaryRule = (args: { upstream: Tensor; output: Tensor; x1: Tensor; x2: Tensor }) => Tensor;

interface Binary extends Elementwise {
  readonly specialize?: OpRecord["specialize"];
  /** The operands have one dtype for arithmetic. `promoted` is the one that their tensors promote to. */
  lower(p: PrimitiveBuilder, x1: Value, x2: Value, promoted: DType): Value;
  readonly gradient: typeof notDifferentiable | { x1: BinaryRule; x2?: BinaryRule };
}

export const asFloat = (dtype: DType, defaultFloat: DType): DType =>
  isInexact(dtype) ? dtype : defaultFloat;

function resultSpec(op: Elementwise, operands: TensorSpec[], defaultFloat: DType): TensorSpec {
  const promoted = operands.map(({ dtype }) => dtype).reduce(promote);
  const widens = (op.dtypes === floats || op.dtypes === inexact) && promoted !== "bool";
  const dtype = widens ? asFloat(promoted, defaultFloat) : promoted;
  requireDType(operands.length === 1 ? "x" : "x1 and x2", dtype, op.dtypes);
  const shape = operands.map((operand) => operand.shape).reduce((a, b) => broadcastShapes(a, b));
  return { dtype: op.predicate ? "bool" : op.realResult ? realOf(dtype) : dtype, shape };
}

/** Lets a rule be written as for real numbers: `upstream` times the derivative. */
function holomorphic<Args extends { upstream: Tensor }>(rule: (args: Args) => Tensor) {
  return (args: Args): Tensor =>
    isComplex(args.upstream.dtype)
      ? conjugate(rule({ ...args, upstream: conjugate(args.upstream) }))
      : rule(args);
}

export function unary(op: Unary): (x: Operand) => Tensor {
  return defineOp({
    ...op,
    elementwise: true,
    inputs: ["x"],
    infer: ({ x, defaultFloat }) => resultSpec(op, [x], defaultFloat),
    lower: ({ p, x, output }) =>
      op.lower(p, op.predicate || op.realResult ? x : x.cast(output.dtype)),
    gradient:
      op.gradient === notDifferentiable
        ? op.gradient
        : { x: op.notHolomorphic ? op.gradient : holomorphic(op.gradient) },
  });
}

/** A function that has a real and a complex lowering under the op's name. */
export function elementary(
  op: Pick<Unary, "doc" | "gradient"> & { name: keyof typeof complexFunctions },
): (x: Operand) => Tensor {
  return unary({
    ...op,
    dtypes: inexact,
    lower: (p, x) => (isComplex(x.dtype) ? complexFunctions[op.name](p, x) : p.map(op.name, x)),
  });
}

/** A uint64 and a signed integer as two uint64 values that compare alike. Float64 would round them. */
function inSameOrder(p: PrimitiveBuilder, x1: Value, x2: Value): [Value, Value] {
  const isNegative = p.map("less", x1.dtype === "uint64" ? x2 : x1, 0);
  const moved = (x: Value) =>
    p.map("select", isNegative, Number(x.dtype === "uint64"), x.cast("uint64"));
  return [moved(x1), moved(x2)];
}

export function binary(op: Binary): (x1: Operand, x2: Operand) => Tensor {
  return defineOp({
    ...op,
    elementwise: true,
    inputs: ["x1", "x2"],
    infer: ({ x1, x2, defaultFloat }) => resultSpec(op, [x1, x2], defaultFloat),
    lower({ p, x1, x2, output }) {
      const promoted = promote(x1.storedDType, x2.storedDType);
      if (op.predicate && isInteger(x1.dtype) && isInteger(x2.dtype) && !isInteger(promoted))
        return op.lower(p, ...inSameOrder(p, x1, x2), promoted);
      const dtype = op.predicate ? promoted : output.dtype;
      return op.lower(p, x1.cast(dtype), x2.cast(dtype), promoted);
    },
    gradient:
      op.gradient === notDifferentiable
        ? op.gradient
        : {
            x1: holomorphic(op.gradient.x1),
            ...(op.gradient.x2 && { x2: holomorphic(op.gradient.x2) }),
          },
  });
}
