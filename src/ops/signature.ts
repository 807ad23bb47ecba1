/** Checks a call of an op, once for each distinct combination of attrs and input specs. */

import { LRUCache } from "lru-cache";
import { type DType, promote } from "../core/dtype.ts";
import { HostTensor } from "../core/host-tensor.ts";
import { defaultDType, promoteScalar, type ScalarKind, scalarKinds } from "../core/scalar.ts";
import { formatShape, maxRank } from "../core/shape.ts";
import type { TensorSpec } from "../core/spec.ts";
import { attributed, invalid, quote, StatusError } from "../core/status.ts";
import { type Attrs, Graph, type Signature } from "../ir/graph.ts";
import { attrKey, knownSizes } from "./attrs.ts";
import { findOp, inputAt, type OpRecord } from "./registry.ts";

export type OperandSpec = TensorSpec | ScalarKind;

/** Past this, byte offsets would no longer be exact in a double. */
const mostElements = 2 ** 48;

/** The heap that a signature keeps alive, in plain ops of about half a kilobyte. */
export function weightOf({ attrs, inputs, outputs }: Signature): number {
  let weight = 1 + ((inputs.length + outputs.length) >> 4);
  for (const name in attrs) {
    const value = attrs[name];
    if (value instanceof Graph) weight += value.nodes.length;
    else if (value instanceof HostTensor) weight += value.bytes.length >> 9;
    else if (Array.isArray(value) || typeof value === "string") weight += value.length >> 6;
  }
  return weight;
}

const checked = new LRUCache<string, Signature>({
  max: 16_384,
  maxSize: 1 << 20,
  sizeCalculation: weightOf,
});
let signaturesMade = 0;

/** In the result, each scalar operand has the spec of the tensor that it must become. */
export function prepare(
  op: OpRecord,
  givenAttrs: Attrs,
  operands: readonly OperandSpec[],
  defaultFloat: DType,
): Signature {
  return attributed(op.name, () => {
    const attrs = parseAttrs(op, givenAttrs);
    requireArity(op, operands.length);
    const inputs = resolveScalars(op, attrs, operands, defaultFloat);
    let key = `${op.name} ${defaultFloat}`;
    for (const name in attrs) key += ` ${attrKey(attrs[name])}`;
    for (const { dtype, shape } of inputs) key += ` ${dtype}${formatShape(shape)}`;
    let signature = checked.get(key);
    if (!signature) {
      Object.assign(attrs, op.settle?.(inputs, attrs));
      const outputs =
        standInFor({ op: op.name, attrs, inputs, defaultFloat })?.outputs ??
        op
          .infer(inputs, attrs, defaultFloat)
          .map(({ dtype, shape }) =>
            requireAddressable({ dtype, shape: shape && knownSizes(shape) }),
          );
      const graph = op.unfold?.(inputs, attrs, defaultFloat);
      signature = graph
        ? prepare(findOp("call"), { function: graph }, inputs, defaultFloat)
        : { id: signaturesMade++, op: op.name, attrs, inputs, outputs, defaultFloat };
      checked.set(key, signature);
    }
    return signature;
  });
}

/** See `OpRecord.standIns`. Null too if they are refused, since an error must give the true sizes. */
export function standInFor({
  op: name,
  attrs,
  inputs,
  defaultFloat,
}: Omit<Signature, "id" | "outputs">): Signature | null {
  const op = findOp(name);
  const standIns = op.standIns?.(inputs);
  try {
    return standIns ? prepare(op, attrs, standIns, defaultFloat) : null;
  } catch (error) {
    if (error instanceof StatusError) return null;
    throw error;
  }
}

export function parseAttrs(op: OpRecord, given: Attrs): Attrs {
  for (const name in given) {
    if (Object.hasOwn(op.attrs, name)) continue;
    const known = Object.keys(op.attrs).join(", ") || "none";
    throw invalid(`has no attr ${quote(name)}; its attrs are: ${known}`);
  }
  const attrs: Record<string, unknown> = {};
  for (const name in op.attrs) {
    const [attr, value] = [op.attrs[name], given[name]];
    const defaulted = value === undefined && "default" in attr;
    attrs[name] = defaulted ? attr.default : attributed(name, () => attr.parse(value));
  }
  return attrs;
}

export function requireArity({ inputs }: OpRecord, count: number): void {
  const variadic = inputs.at(-1)?.variadic ?? false;
  const least = inputs.length - (variadic ? 1 : 0);
  if (variadic ? count >= least : count === least) return;
  const names = inputs.map(({ name }) => name).join(", ");
  const needs = `${variadic ? "at least " : ""}${least} input${least === 1 ? "" : "s"}`;
  throw invalid(`needs ${needs}${names && ` (${names})`}, got ${count}`);
}

function resolveScalars(
  op: OpRecord,
  attrs: Attrs,
  operands: readonly OperandSpec[],
  defaultFloat: DType,
): TensorSpec[] {
  let shared: DType | null | undefined;
  return operands.map((operand, index) => {
    if (typeof operand !== "string") return { dtype: operand.dtype, shape: operand.shape };
    if (inputAt(op, index).standalone) {
      return { dtype: defaultDType(operand, defaultFloat), shape: [] };
    }
    if (!shared) {
      const promoted = operands.filter((_, at) => !inputAt(op, at).standalone);
      const tensors = promoted.filter((each) => typeof each !== "string");
      const ofTensors = tensors.length > 0 ? resultDType(tensors, defaultFloat) : null;
      shared = op.scalarDType?.(attrs, operand, ofTensors) ?? resultDType(promoted, defaultFloat);
    }
    return { dtype: shared, shape: [] };
  });
}

/** Promotes the tensors first; scalars then widen the result only if their kind does not fit. */
export function resultDType(operands: readonly OperandSpec[], defaultFloat: DType): DType {
  const ofTensors = operands
    .filter((operand) => typeof operand !== "string")
    .reduce<DType>((dtype, spec) => promote(dtype, spec.dtype), "bool");
  return scalarKinds
    .filter((kind) => operands.includes(kind))
    .reduce((dtype, kind) => promoteScalar(dtype, kind, defaultFloat), ofTensors);
}

export function requireAddressable({ dtype, shape }: TensorSpec): TensorSpec {
  if (shape && shape.length > maxRank) {
    throw invalid(`a tensor can have at most ${maxRank} axes, got ${shape.length}`);
  }
  if (shape && shape.reduce<number>((count, size) => count * (size || 1), 1) > mostElements) {
    const message = `a tensor can have at most 2^48 elements, got shape ${formatShape(shape)}`;
    throw new StatusError("RESOURCE_EXHAUSTED", message, "memory_limit");
  }
  return { dtype, shape };
}
