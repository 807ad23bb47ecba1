/** Follows which traced tensors are formulas over sizes. `ops/size-formulas.ts` says what for. */

import { isInteger } from "../core/dtype.ts";
import { allAxes, maxRank } from "../core/shape.ts";
import type { TensorSpec } from "../core/spec.ts";
import { invalid } from "../core/status.ts";
import type { Signature } from "../ir/graph.ts";
import type { Tensor } from "../ops/context.ts";
import { expansionOf } from "../ops/expansion.ts";
import { findOp } from "../ops/registry.ts";
import { type Formula, isModest } from "../ops/size-formulas.ts";

type Formulas<Source = Tensor> = readonly Formula<Source>[];

const followed = new WeakMap<Tensor, Formulas>();

/** A number, or a vector that could be a shape. */
function lengthOf({ shape }: TensorSpec): number | null {
  const length = shape?.length === 0 ? 1 : shape?.length === 1 ? shape[0] : null;
  return length !== null && length <= maxRank ? length : null;
}

const mayBeSizes = (spec: TensorSpec): boolean => spec.dtype === "int64" && lengthOf(spec) !== null;

/** The formulas of an op's outputs, where it has such, from those of its inputs. */
export function sizesThrough<Source>(
  signature: Signature,
  inputs: readonly (Formulas<Source> | undefined)[],
): (Formulas<Source> | undefined)[] {
  const { sizes, compose, measure } = findOp(signature.op);
  const { outputs, attrs } = signature;
  const none = outputs.map(() => undefined);
  if (inputs.includes(undefined) || !outputs.every(mayBeSizes)) return none;
  if (sizes) {
    const formulas = sizes(inputs as Formulas<Source>[], attrs);
    return formulas?.every(isModest) ? [formulas] : none;
  }
  if (!compose || inputs.length === 0 || (measure && attrs.size === null)) return none;
  return expansionOf(signature).evaluate(inputs, (node, parts) =>
    sizesThrough(node.signature, parts),
  );
}

/** Call for each op of a trace. */
export function followSizes(
  signature: Signature,
  inputs: readonly Tensor[],
  outputs: readonly Tensor[],
): void {
  if (!outputs.some(mayBeSizes)) return;
  const [of] = inputs;
  const formulas = findOp(signature.op).givesShape
    ? [of.shape?.map((size, axis) => size ?? { of, axis })]
    : sizesThrough(
        signature,
        inputs.map((input) => followed.get(input)),
      );
  for (const [at, each] of formulas.entries()) if (each) followed.set(outputs[at], each);
}

/** A formula for each element. Those of a tensor that has not been followed are read as it runs. */
export function sizesIn(tensor: Tensor): Formulas {
  const length = lengthOf(tensor);
  if (length !== null && isInteger(tensor.dtype))
    return followed.get(tensor) ?? allAxes(length).map((entry) => ({ of: tensor, entry }));
  throw unknownOption();
}

export const unknownOption = () =>
  invalid(
    "this option must be known while tracing, but got a traced tensor or a float argument; pass an int, or let the function close over the value",
    "dtype",
  );
