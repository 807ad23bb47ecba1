/** Turns a traced function into an ONNX graph, all but the values of its weights. */

import { isComplex } from "../../core/dtype.ts";
import type { HostTensor } from "../../core/host-tensor.ts";
import { formatSpec, namedShape, splitBound } from "../../core/spec.ts";
import { invalid, quote, StatusError } from "../../core/status.ts";
import type { Graph } from "../../ir/graph.ts";
import {
  type AttributeProto,
  dataTypeOf,
  type GraphProto,
  type TensorProto,
  type ValueInfoProto,
  type Written,
} from "../messages.ts";
import { type Attribute, type Body, Builder, isBody, pruned, type Value } from "./builder.ts";
import { translate } from "./translate.ts";

export interface Model {
  readonly graph: Written<GraphProto>;
  /** The name of each weight, or null if the graph does not use it. */
  readonly weights: readonly (string | null)[];
}

function valueInfo(value: Value): Written<ValueInfoProto> {
  const dim = namedShape(value)?.map((size) => {
    if (size === null) return {};
    return typeof size === "string"
      ? { dim_param: splitBound(size)[0] }
      : { dim_value: BigInt(size) };
  });
  const tensor_type = { elem_type: dataTypeOf(value.dtype), ...(dim && { shape: { dim } }) };
  return { name: value.name, type: { tensor_type } };
}

function attribute(name: string, value: Attribute): Written<AttributeProto> {
  if (typeof value === "number") return { name, type: 2, i: BigInt(value) };
  if (typeof value === "string") return { name, type: 3, s: Buffer.from(value) };
  if (isBody(value)) return { name, type: 5, g: graphProto(name, value) };
  if ("float" in value) return { name, type: 1, f: value.float };
  return { name, type: 7, ints: value.map(BigInt) };
}

const graphProto = (name: string, { inputs, nodes, outputs }: Body): Written<GraphProto> => ({
  name,
  input: inputs.map(valueInfo),
  output: outputs.map(valueInfo),
  node: nodes.map((node) => ({
    op_type: node.type,
    input: node.inputs,
    output: node.outputs,
    attribute: Object.entries(node.attributes).map((entry) => attribute(...entry)),
  })),
});

export const tensorProto = (
  name: string,
  { dtype, shape }: Pick<HostTensor, "dtype" | "shape">,
): Written<TensorProto> => ({ name, data_type: dataTypeOf(dtype), dims: shape.map(BigInt) });

/** Adds a suffix for as long as the name is taken, and then takes it. */
function claim(taken: Set<string>, name: string, suffix: string): string {
  if (taken.has(name)) return claim(taken, name + suffix, suffix);
  taken.add(name);
  return name;
}

/** Gives each unknown size of an input or an output a name, if it has none. */
function withNamedSizes(value: Value, taken: Set<string>): Value {
  if (value.shape === null || isComplex(value.dtype))
    throw invalid(
      `${quote(value.name)} is ${formatSpec(value)}, but an ONNX model's inputs and outputs must be real, and of known rank`,
    );
  const names = value.shape.map((size, axis) =>
    size === null ? (value.names?.[axis] ?? claim(taken, `${value.name}_${axis}`, "_")) : null,
  );
  return { ...value, names };
}

/** The graph's parameters are the inputs, and then the weights. */
export function modelOf(
  graph: Graph,
  inputNames: readonly string[],
  resultNames: readonly string[],
): Model {
  if (resultNames.length === 0) throw invalid("an ONNX model must give at least one tensor");
  if ([...inputNames, ...resultNames].includes(""))
    throw invalid("an input or a result has an empty name");
  const taken = new Set(inputNames);
  const outputNames = resultNames.map((name) => claim(taken, name, "_out"));
  const g = new Builder([...taken]);
  const args = graph.parameters.map(
    ({ dtype, shape, names }, at): Value =>
      at < inputNames.length
        ? { name: inputNames[at], dtype, shape, names }
        : g.fresh("weight", { dtype, shape }),
  );
  const results = () => translate(g, graph, args);
  const [used, refusals] = [new Set<string>(), new Set<string>()];
  const body = pruned(
    g.body(args.slice(0, inputNames.length), results, outputNames),
    used,
    refusals,
  );
  if (refusals.size > 0)
    throw new StatusError(
      "UNIMPLEMENTED",
      `ONNX Runtime cannot run these ops of the function: ${[...refusals].sort().join("; ")}`,
    );

  const sizeNames = new Set(args.flatMap(({ names }) => names?.filter((x) => x !== null) ?? []));
  const [inputs, outputs] = [body.inputs, body.outputs].map((values) =>
    values.map((value) => withNamedSizes(value, sizeNames)),
  );
  const initializer = [...g.constants]
    .filter(([name]) => used.has(name))
    .map(([name, tensor]) => ({ ...tensorProto(name, tensor), raw_data: tensor.bytes }));
  return {
    graph: { ...graphProto("main", { ...body, inputs, outputs }), initializer },
    weights: args.slice(inputNames.length).map(({ name }) => (used.has(name) ? name : null)),
  };
}
