/** Runs an op on operands in the current scope, turning scalars into tensors on the way. */

import { requireInRange, type Scalar, scalarKind } from "../core/scalar.ts";
import { attributed } from "../core/status.ts";
import type { Attrs, Signature } from "../ir/graph.ts";
import { type Context, currentScope, Tensor, temporary } from "./context.ts";
import type { OpRecord } from "./registry.ts";
import { prepare } from "./signature.ts";

export type Operand = Tensor | Scalar;

export function apply(op: OpRecord, operands: readonly Operand[], attrs: Attrs): Tensor[] {
  const { context, origin } = currentScope();
  const specs = operands.map((x) => (x instanceof Tensor ? x : scalarKind(x)));
  const signature = prepare(op, attrs, specs, context.defaultFloat);
  return temporary(executeOn(context, signature, operands, origin));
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
  const made: Tensor[] = [];
  try {
    const inputs = operands.map((operand, index) => {
      if (operand instanceof Tensor) return operand;
      const { dtype } = signature.inputs[index];
      attributed(signature.op, () => requireInRange(operand, dtype));
      made.push(context.scalar(operand, dtype));
      return made[made.length - 1];
    });
    return context.execute(signature, inputs, origin);
  } finally {
    for (const tensor of made) tensor.release();
  }
}
