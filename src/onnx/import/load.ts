/** Turns an ONNX file into a traced function. */

import { releaseAll } from "../../core/counted.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { shapesAgree } from "../../core/shape.ts";
import type { TensorSpec } from "../../core/spec.ts";
import { asStatus, invalid, quote } from "../../core/status.ts";
import { Tensor, type Variable } from "../../ops/context.ts";
import type { TracedFunction } from "../../ops/function.ts";
import * as ops from "../../ops/index.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import type { Handle } from "../../runtime/handle.ts";
import { allocate } from "../../runtime/transfer.ts";
import type { Job } from "../../storage/checkpoints/job.ts";
import type { Nesting } from "../../storage/functions/results.ts";
import type { GraphProto, ModelProto, ValueInfoProto } from "../messages.ts";
import { ImportContext } from "./context.ts";
import { type ModelFile, type ModelFiles, parseModel, requireModest } from "./files.ts";
import { type FlatModel, flatten, randomKey } from "./flatten.ts";
import { allNodes, ownName } from "./nodes.ts";
import { unsupported, type Value } from "./record.ts";
import { traceAll } from "./remainder.ts";
import { requireSupported } from "./survey.ts";
import { declaredSpec } from "./tensors.ts";
import { Tracer } from "./tracer.ts";
import { externalFiles, loadWeights, trainableNames } from "./weights.ts";

export interface NamedSpec extends TensorSpec {
  readonly name: string;
}

/** The caller owns the function and the variables. */
export interface Model {
  readonly function: TracedFunction;
  readonly inputs: readonly NamedSpec[];
  /** One for each of the function's results. The elements of a sequence share its name. */
  readonly outputs: readonly NamedSpec[];
  /** The results by the file's names. */
  readonly nesting: Nesting;
  readonly variables: ReadonlyMap<string, Variable>;
}

export interface LoadOptions {
  readonly trainable?: boolean;
  /** Called only for a model that draws random numbers. By default each call draws the same. */
  randomState?(): Variable;
}

/** Gives `use` the decoded file, whose bytes are good only until it ends. */
export async function usingModel<T>(
  eager: EagerContext,
  file: ModelFile,
  use: (model: ModelProto, graph: GraphProto) => Promise<T>,
): Promise<T> {
  let copy: Tensor | undefined;
  try {
    requireModest(file);
    if (file.whole) return await use(...parseModel(await file.whole()));
    const [tensor, { buffer }] = allocate(
      eager,
      { dtype: "uint8", shape: [file.size] },
      eager.devices.host,
    );
    copy = tensor;
    const bytes = await buffer.read(0, file.size);
    await file.readInto(0, bytes);
    return await use(...parseModel(bytes));
  } catch (error) {
    throw asStatus(error).code === "INTERNAL" ? error : asStatus(error).within(file.uri);
  } finally {
    copy?.release();
  }
}

/** Checks all that can be checked without the weights. */
export function checked(model: ModelProto, graph: GraphProto): FlatModel {
  const flat = flatten(model, graph);
  requireSupported(flat.graph);
  return flat;
}

/** The files of external data that the model needs. */
export const filesNeeded = (eager: EagerContext, file: ModelFile): Promise<string[]> =>
  usingModel(eager, file, async (model, graph) => externalFiles(checked(model, graph)));

export function loadModel(
  eager: EagerContext,
  files: ModelFiles,
  options: LoadOptions,
  job: Job,
): Promise<Model> {
  return usingModel(eager, files.model, async (proto, graph) => {
    const flat = checked(proto, graph);
    const trained = options.trainable ? trainableNames(flat) : new Set<string>();
    const weights = await loadWeights(eager, flat, files, trained, job);
    const context = new ImportContext(eager);
    let model: Model;
    try {
      for (const weight of weights.values()) context.hold(weight);
      const [tracer, variables] = [new Tracer(context), new Map<string, Variable>()];
      for (const [name, weight] of weights) {
        const variable = trained.has(name) ? context.hold(eager.variable(weight)) : undefined;
        if (variable) variables.set(variables.has(ownName(name)) ? name : ownName(name), variable);
        tracer.values.set(name, variable ? context.read(variable) : weight);
      }
      model = { ...(await traceModel(tracer, flat.graph, options, job)), variables };
      for (const each of [model.function, ...variables.values()]) each.retain();
    } finally {
      context.close();
    }
    // The weights that were folded or permuted take the place of the file's.
    await eager.flush();
    const failure = model.function.environment.captures
      .map((x) => (x as Handle).failure)
      .find(Boolean);
    if (!failure) return model;
    releaseAll([model.function, ...model.variables.values()]);
    throw failure;
  });
}

function drawKey(context: ImportContext, { randomState }: LoadOptions): Tensor {
  const state = randomState?.();
  const none = ops.constant({ value: HostTensor.of("uint64", [2], [0n, 0n]) });
  const [key, next] = ops.randomBits(state ? context.read(state) : none, ops.zeros({ shape: [1] }));
  if (state) context.assign(state, next);
  return key;
}

async function traceModel(
  tracer: Tracer,
  graph: GraphProto,
  options: LoadOptions,
  job: Job,
): Promise<Omit<Model, "variables">> {
  const { context, values } = tracer;
  const inputs = graph.input.map(({ name, type }) => ({
    ...(declaredSpec(type) as TensorSpec),
    name,
  }));
  // Exporters give one name to sizes that differ, and ONNX Runtime lets them, so names tie nothing.
  for (const { name, dtype, shape } of inputs) {
    if (values.has(name)) throw invalid(`two inputs are named ${quote(name)}`);
    values.set(name, context.trace.addParameter({ dtype, shape }));
  }
  if ([...allNodes(graph.node)].some(({ input }) => input[0] === randomKey))
    values.set(
      randomKey,
      context.run(() => drawKey(context, options)),
    );
  const results = await traceAll(tracer, graph, () => job.step());
  const tensors: Tensor[] = [];
  const outputs: NamedSpec[] = [];
  const add = (x: Tensor, declared: ValueInfoProto) =>
    tensors.push(x) && outputs.push(outputSpec(x, declared)) - 1;
  const nest = (value: Value, declared: ValueInfoProto): Nesting => {
    if (!value) throw unsupported(`the empty output ${quote(declared.name)}`);
    return value instanceof Tensor
      ? add(value, declared)
      : value.map((x) => add(x, { ...declared, type: null }));
  };
  const distinct = new Map(
    graph.output.map((declared, at) => [declared.name, [results[at], declared] as const]),
  );
  const fields = Object.fromEntries([...distinct].map(([name, output]) => [name, nest(...output)]));
  return { function: context.finish(tensors), inputs, outputs, nesting: { fields } };
}

/** What tracing found, with the file's names for the sizes that it left open. */
function outputSpec({ dtype, shape }: Tensor, { name, type }: ValueInfoProto): NamedSpec {
  const declared = declaredSpec(type);
  if (!declared?.shape || !shapesAgree(shape, declared.shape)) return { name, dtype, shape };
  const sizes = declared.shape.map((size, axis) => shape?.[axis] ?? size);
  return {
    name,
    dtype,
    shape: sizes,
    names: declared.names?.map((each, axis) => (sizes[axis] === null ? each : null)),
  };
}
