/** Turns a graph of ops into primitives, writing out calls and compositions. */

import { widened } from "../core/dtype.ts";
import type { Shape } from "../core/shape.ts";
import { formatSpec, type KnownSpec, sameSpec, type TensorSpec } from "../core/spec.ts";
import { StatusError } from "../core/status.ts";
import { openAttrs, SizeReader } from "../graph/form.ts";
import { PrimitiveBuilder } from "../ir/builder.ts";
import type { Graph, Signature } from "../ir/graph.ts";
import type { PrimitiveGraph } from "../ir/primitives.ts";
import { type Dim, hintOf } from "../ir/sizes/expression.ts";
import { numbersOf } from "../ir/sizes/guards.ts";
import type { Value } from "../ir/value.ts";
import { expansionOf } from "../ops/expansion.ts";
import { findOp } from "../ops/registry.ts";
import { append } from "./appending.ts";
import type { Claims } from "./claims.ts";

/** Its shape is that of the example, so reading it fixes the sizes that it follows from. */
function outputSpec({ dtype, shape }: TensorSpec, sources: () => readonly Dim[]): KnownSpec {
  return {
    // An op on half floats works in float32 throughout, and only its results are rounded.
    dtype: widened(dtype),
    get shape() {
      numbersOf(sources());
      return shape as Shape;
    },
  };
}

function lowerOp(
  builder: PrimitiveBuilder,
  claims: Claims,
  signature: Signature,
  inputs: readonly Value[],
  dims: readonly Dim[] | undefined,
): readonly Value[] {
  const { lower, inlined, claimable } = findOp(signature.op);
  if (lower) {
    const sources = () => [...inputs.flatMap((input) => input.dims), ...(dims ?? [])];
    const specs = signature.outputs.map((spec) => outputSpec(spec, sources));
    const attrs = dims ? openAttrs(signature, dims) : signature.attrs;
    return stored(builder, signature, lower(builder, inputs, attrs, specs));
  }
  const claimed = claimable && claims.ops?.[signature.op]?.(builder, inputs, signature.attrs);
  if (claimed) return stored(builder, signature, claimed);
  const [outer, reader] = [builder.site, dims && new SizeReader(dims)];
  return expansionOf(signature).evaluate(inputs, ({ signature: part, origin }, values) => {
    // A fault is blamed on the op that the user wrote, not on its parts or the function around it.
    builder.site = inlined ? { node: outer.node, op: part.op, origin } : outer;
    return lowerOp(builder, claims, part, values, reader?.openFor(part));
  });
}

/** Holds the values to the op's signature, and rounds them to its dtypes. */
function stored(
  builder: PrimitiveBuilder,
  signature: Signature,
  values: readonly Value[],
): Value[] {
  return values.map((value, index) => {
    const { dtype, shape } = signature.outputs[index];
    const got = { dtype: value.dtype, shape: value.dims.map(hintOf) };
    const needs = { dtype: widened(dtype), shape };
    if (sameSpec(got, needs)) return builder.storedAs(value, dtype);
    const message = `${signature.op} was lowered to ${formatSpec(got)}, not ${formatSpec(needs)}`;
    throw new StatusError("INTERNAL", message);
  });
}

export interface LoweringOptions {
  /** Those of the parameters, if some of their sizes are open. */
  readonly shapes?: readonly (readonly Dim[])[];
  readonly claims?: Claims;
  /** The parameters that an output may be appended to in place. */
  readonly growing?: readonly number[];
}

export interface Lowered extends PrimitiveGraph<Dim> {
  /** Each of these outputs is a whole buffer, whose start along the axis is the tensor. */
  readonly rooms: readonly (readonly [output: number, axis: number, capacity: Dim])[];
}

export function lower(graph: Graph, options: LoweringOptions = {}): Lowered {
  const { shapes, claims = {}, growing = [] } = options;
  const builder = new PrimitiveBuilder(claims);
  const parameters = graph.parameters.map(({ dtype, shape }, index) =>
    builder.parameter(index, { dtype, shape: shapes?.[index] ?? (shape as Shape) }),
  );
  const growable = new Map(growing.map((index) => [parameters[index].node, parameters[index]]));
  const [fetched, roomy] = [new Set(graph.outputs), new Map<Value, [Value, axis: number]>()];
  let edge = parameters.length;
  const outputs = graph.evaluate(parameters, ({ signature, source, origin, dims }, inputs, at) => {
    builder.site = { node: source ?? at, op: signature.op, origin };
    const parameter = fetched.has(edge) ? growable.get(inputs[0]?.node) : undefined;
    edge += signature.outputs.length;
    const axis = parameter && findOp(signature.op).joinsAlong?.(signature);
    const appended = parameter && axis !== undefined && append(builder, inputs, axis, parameter);
    if (!appended) return lowerOp(builder, claims, signature, inputs, dims);
    roomy.set(appended.value, [appended.buffer, axis]);
    return [appended.value];
  });
  const rooms = outputs.flatMap((output, at) => {
    const [buffer, axis] = roomy.get(output) ?? [];
    return buffer ? [[at, axis as number, buffer.dims[axis as number]] as const] : [];
  });
  return { ...builder.finish(outputs.map((each) => roomy.get(each)?.[0] ?? each)), rooms };
}
