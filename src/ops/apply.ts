/** Runs an op on operands in the current scope, turning scalars into tensors on the way. */

import { requireInRange, type Scalar, scalarKind } from "../core/scalar.ts";
import { attributed } from "../core/status.ts";
import type { Attrs, Signature } from "../ir/graph.ts";
import { type Context, currentScope, Tensor, temporary } from "./context.ts";
import { placed } from "./placement.ts";
import { findOp, type OpRecord, type ScalarRange } from "./registry.ts";
import { prepare } from "./signature.ts";

export type Operand = Tensor | Scalar;

export function apply(op: OpRecord, operands: readonly Operand[], attrs: Attrs): Tensor[] {
  const { context, origin } = currentScope();
  const specs = operands.map((x) => (x instanceof Tensor ? x : scalarKind(x)));
  const signature = prepare(op, attrs, specs, context.defaultFloat);
  return temporary(executeOn(context, signature, operands, origin));
}

const knownRanges = new WeakMap<Signature, readonly ScalarRange[]>();

export function rangesOf(signature: Signature): readonly ScalarRange[] {
  const { ranges } = findOp(signature.op);
  if (!ranges) return [];
  const found = knownRanges.get(signature) ?? ranges(signature.inputs, signature.attrs);
  knownRanges.set(signature, found);
  return found;
}

function requireRanges(signature: Signature, operands: readonly Operand[]): void {
  for (const { operand, range, error } of rangesOf(signature)) {
    const value = operands[operand];
    if (typeof value === "bigint" && !(value >= range[0] && value <= range[1]))
      throw error(value).within(signature.op);
  }
}

function specialized(signature: Signature, last: Operand): Signature | undefined {
  if (last instanceof Tensor) return undefined;
  const { op, inputs, defaultFloat, device } = signature;
  const cheaper = findOp(op).specialize?.(last, signature);
  if (!cheaper) return undefined;
  const others = inputs.slice(0, -1);
  return placed(prepare(findOp(cheaper.op), cheaper.attrs, others, defaultFloat), device);
}

/** `Context.execute` for operands that may be scalars. */
export function executeOn(
  context: Context,
  signature: Signature,
  operands: readonly Operand[],
  origin?: string,
): Tensor[] {
  if (operands.every((x) => x instanceof Tensor))
    return context.execute(signature, operands, origin);
  const cheaper = specialized(signature, operands[operands.length - 1]);
  if (cheaper) return executeOn(context, cheaper, operands.slice(0, -1), origin);
  const made: Tensor[] = [];
  try {
    return context.execute(signature, asTensors(context, signature, operands, made), origin);
  } finally {
    for (const tensor of made) tensor.release();
  }
}

/** The op's inputs. The tensors that it makes for scalars join `made`, for the caller to release. */
export function asTensors(
  context: Context,
  signature: Signature,
  operands: readonly Operand[],
  made: Tensor[],
): Tensor[] {
  requireRanges(signature, operands);
  return operands.map((operand, index) => {
    if (operand instanceof Tensor) return operand;
    const { dtype } = signature.inputs[index];
    attributed(signature.op, () => requireInRange(operand, dtype));
    made.push(context.scalar(operand, dtype));
    return made[made.length - 1];
  });
}
