/**
 * Some nodes cannot be traced without a value or a size that only a call has, such as axes that are
 * an input. Such a node and all that follow it become one op. That op traces them once it knows more,
 * and keeps the result for the next call like it.
 */

import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { HostTensor } from "../../core/host-tensor.ts";
import { elementCount, isKnown } from "../../core/shape.ts";
import { formatSpec, type KnownSpec, type TensorSpec } from "../../core/spec.ts";
import { invalid, quote } from "../../core/status.ts";
import { TimeSlice } from "../../core/time-slice.ts";
import type { Graph } from "../../ir/graph.ts";
import { agreed } from "../../ops/arguments.ts";
import * as attr from "../../ops/attrs.ts";
import { Tensor } from "../../ops/context.ts";
import { defineMultiOp } from "../../ops/define.ts";
import { byRunningAgain } from "../../ops/table/control.ts";
import {
  decodeModel,
  encodeModel,
  type GraphProto,
  type NodeProto,
  type ValueInfoProto,
} from "../messages.ts";
import { ImportContext } from "./context.ts";
import { labelOf, makeNode, namesDefined, namesOf, namesRead, separator } from "./nodes.ts";
import { asTensor, unsupported, type Value } from "./record.ts";
import { Small, type Undecided } from "./small.ts";
import { declaredSpec, hostTensorOf, tensorProtoOf, typeProtoOf } from "./tensors.ts";
import { Tracer } from "./tracer.ts";

const mostElementsRead = 1 << 16;

function specsOf(values: readonly ValueInfoProto[]): TensorSpec[] {
  return values.map(({ name, type }) => {
    const spec = declaredSpec(type);
    if (!spec)
      throw unsupported(
        "a sequence or an untyped output after a node that needs a call's values or sizes",
      ).within(quote(name));
    return { dtype: spec.dtype, shape: spec.shape };
  });
}

interface Remainder {
  readonly graph: GraphProto;
  readonly digest: string;
}

const decoded = new WeakMap<HostTensor, Remainder>();

function remainderIn(model: HostTensor): Remainder {
  const known = decoded.get(model);
  if (known) return known;
  const { graph } = decodeModel(model.bytes);
  if (!graph) throw invalid("model has no graph");
  const remainder = { graph, digest: createHash("sha256").update(model.bytes).digest("base64") };
  decoded.set(model, remainder);
  return remainder;
}

const traces = new LRUCache<string, Graph>({
  max: 1024,
  maxSize: 200_000,
  sizeCalculation: ({ nodes }) => 1 + nodes.length,
});

async function traceWith(
  graph: GraphProto,
  specs: readonly TensorSpec[],
  values: ReadonlyMap<number, Small>,
): Promise<Graph> {
  const [context, timeSlice] = [new ImportContext(), new TimeSlice()];
  try {
    const tracer = new Tracer(context);
    for (const each of graph.initializer)
      tracer.values.set(each.name, Small.from(hostTensorOf(each)));
    for (const [at, { name }] of graph.input.entries()) {
      const parameter = context.trace.addParameter(specs[at]);
      tracer.values.set(name, values.get(at) ?? parameter);
    }
    const results = await traceAll(tracer, graph, async () => timeSlice.yieldIfDue());
    return context.finish(results.map(asTensor)).graph;
  } finally {
    context.close();
  }
}

const onnxGraph = defineMultiOp({
  name: "onnx_graph",
  namespace: "raw",
  doc: "Runs the nodes of an imported model that could not be traced before a call.",
  inputs: ["...args"],
  standalone: ["args"],
  attrs: {
    model: attr.tensor(
      "The bytes of a model that has those nodes, and an input for each of `args`.",
    ),
    reads: attr.list(attr.size(), "The arguments whose elements the nodes are traced for."),
    sized: attr.bool("Whether they are traced for the arguments' sizes too."),
  },
  outputs: "list",
  checksValues: true,
  infer({ args, model, reads }) {
    const { input, output } = remainderIn(model).graph;
    agreed("argument", specsOf(input), args);
    if (reads.some((at) => at >= args.length)) throw invalid("reads must number the arguments");
    // Exporters often declare sizes that hold only for their example.
    return specsOf(output).map(({ dtype }) => ({ dtype, shape: null }));
  },
  async interpret(interpreter, { args, model, reads, sized }) {
    const { graph, digest } = remainderIn(model);
    const values = new Map<number, Small>();
    for (const at of reads) {
      const { dtype, shape } = args[at] as KnownSpec;
      if (elementCount(shape) > mostElementsRead)
        throw invalid(`${formatSpec(args[at])} is too large to hold sizes or axes`);
      values.set(at, Small.of(dtype, shape, await interpreter.read(args[at])));
    }
    const specs = sized ? args.map(({ dtype, shape }) => ({ dtype, shape })) : specsOf(graph.input);
    const facts = [
      ...specs.map(formatSpec),
      ...[...values].map(([at, x]) => `${at} ${attr.attrKey(x.toHost())}`),
    ];
    const key = createHash("sha256")
      .update([digest, ...facts].join("\n"))
      .digest("base64");
    const traced = traces.get(key) ?? (await traceWith(graph, specs, values));
    traces.set(key, traced);
    const types = traced.outputSpecs().map(({ dtype }) => ({ dtype, shape: null }));
    agreed("output", specsOf(graph.output), types);
    return interpreter.call(traced, args);
  },
  gradient: byRunningAgain,
});

/** What the nodes read from before them, with each sequence taken apart and a node to rebuild it. */
function liveValues(tracer: Tracer, nodes: readonly NodeProto[], outputs: readonly string[]) {
  const [tensors, rebuilding] = [new Map<string, Tensor>(), [] as NodeProto[]];
  // A branch or a body that was given up on has left values behind.
  const own = new Set(namesDefined(nodes));
  for (const name of new Set([...nodes.flatMap(namesRead), ...outputs])) {
    if (own.has(name)) continue;
    const value = tracer.named(name);
    if (value instanceof Tensor) tensors.set(name, value);
    else if (!value) rebuilding.push(makeNode("Optional", [], [name]));
    else {
      const parts = value.map((_, at) => `${name}${separator}${at}`);
      for (const [at, part] of parts.entries()) tensors.set(part, value[at]);
      rebuilding.push(makeNode("SequenceConstruct", parts, [name]));
    }
  }
  return { tensors, rebuilding };
}

function putOff(
  tracer: Tracer,
  nodes: readonly NodeProto[],
  output: readonly ValueInfoProto[],
  { needed }: Undecided,
): Tensor[] {
  const { tensors, rebuilding } = liveValues(tracer, nodes, namesOf(output));
  const constants = [...tensors].filter(
    (entry): entry is [string, Small] => entry[1] instanceof Small && entry[1].isConstant,
  );
  for (const [name] of constants) tensors.delete(name);
  const args = [...tensors.values()];
  const sized = !args.includes(needed as Tensor);
  const reads = [...args.keys()].filter((at) =>
    sized ? args[at] instanceof Small : args[at] === needed,
  );
  if (reads.length === 0 && args.every(({ shape }) => isKnown(shape)))
    throw unsupported("a size or an axis that depends on the values inside a node").within(
      labelOf(nodes[0]),
    );
  const graph = {
    node: [...rebuilding, ...nodes],
    initializer: constants.map(([name, value]) => tensorProtoOf(name, value.toHost())),
    input: [...tensors].map(([name, spec]) => ({ name, type: typeProtoOf(spec) })),
    output: specsOf(output).map(({ dtype }, at) => ({
      name: output[at].name,
      type: typeProtoOf({ dtype, shape: null }),
    })),
  };
  const bytes = Buffer.from(encodeModel({ graph }));
  return onnxGraph(args, { model: new HostTensor("uint8", [bytes.length], bytes), reads, sized });
}

/** Gives the graph's outputs. Its inputs and initializers must be among the tracer's values. */
export async function traceAll(
  tracer: Tracer,
  { node, output }: GraphProto,
  pause: () => Promise<void>,
): Promise<Value[]> {
  const [rest, why] = (await tracer.trace(node, pause)) ?? [];
  if (rest && why) return tracer.context.run(() => putOff(tracer, rest, output, why));
  return output.map(({ name }) => tracer.named(name));
}
