/** Turns a graph of ops into primitives, writing out calls and compositions. */

import { type DType, widened } from "../core/dtype.ts";
import { bufferSpec, type Encoding } from "../core/encoding.ts";
import type { Shape } from "../core/shape.ts";
import { formatSpec, type KnownSpec, sameSpec, type TensorSpec } from "../core/spec.ts";
import { StatusError } from "../core/status.ts";
import { openAttrs, SizeReader } from "../graph/form.ts";
import { PrimitiveBuilder } from "../ir/builder.ts";
import { decoded } from "../ir/encoded/decode.ts";
import type { Graph, Signature } from "../ir/graph.ts";
import type { PrimitiveGraph } from "../ir/primitives.ts";
import { type Dim, hintOf } from "../ir/sizes/expression.ts";
import { numbersOf } from "../ir/sizes/guards.ts";
import { EncodedValue, type Value } from "../ir/value.ts";
import { expansionOf } from "../ops/expansion.ts";
import { findOp } from "../ops/registry.ts";
import { append } from "./appending.ts";
import type { Claims } from "./claims.ts";
import { type WeightUse, weightUseOf } from "./weights.ts";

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
  /** Those of the parameters that are not dense. If this is given, outputs may be encoded too. */
  readonly encodings?: Encodings;
}

export type Encodings = readonly (readonly [index: number, encoding: Encoding])[];

export interface Lowered extends PrimitiveGraph<Dim> {
  /** Each of these outputs is a whole buffer, whose start along the axis is the tensor. */
  readonly rooms: readonly (readonly [output: number, axis: number, capacity: Dim])[];
  /** Each of these outputs is the buffer of an encoded matrix. */
  readonly encodings: Encodings;
  readonly weights: WeightUse;
}

export function parameterOf(
  builder: PrimitiveBuilder,
  index: number,
  { dtype, shape }: { dtype: DType; shape: readonly Dim[] },
  encoding: Encoding | undefined,
): Value {
  if (!encoding) return builder.parameter(index, { dtype, shape });
  const spec = { dtype, shape: numbersOf(shape) };
  return decoded(builder, builder.parameter(index, bufferSpec(spec, encoding)), spec, encoding);
}

/** With dense outputs. */
export const finished = (builder: PrimitiveBuilder, outputs: readonly Value[]): Lowered => ({
  ...builder.finish(outputs),
  rooms: [],
  encodings: [],
  weights: { packable: [], unpacked: [] },
});

export function lower(graph: Graph, options: LoweringOptions = {}): Lowered {
  const { shapes, claims = {}, growing = [] } = options;
  const [builder, given] = [new PrimitiveBuilder(claims), new Map(options.encodings)];
  const parameters = graph.parameters.map(({ dtype, shape }, at) =>
    parameterOf(builder, at, { dtype, shape: shapes?.[at] ?? (shape as Shape) }, given.get(at)),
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
  const encodings: [number, Encoding][] = [];
  const buffers = outputs.map((output, at) => {
    if (!options.encodings || !(output instanceof EncodedValue))
      return roomy.get(output)?.[0] ?? output;
    encodings.push([at, { axis: output.axis, quantization: output.source.quantization }]);
    return output.source.buffer;
  });
  const lowered = finished(builder, buffers);
  if (!claims.narrowProducts) return { ...lowered, rooms, encodings };
  return { ...lowered, rooms, encodings, weights: weightUseOf(lowered, parameters, given) };
}
