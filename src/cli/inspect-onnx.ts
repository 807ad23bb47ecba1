/** `tensorwire inspect` of an ONNX model. Whether it will load is found out by loading it. */

import { formatByteSize } from "../core/byte-size.ts";
import { formatShape } from "../core/shape.ts";
import { asStatus } from "../core/status.ts";
import { CpuDevice } from "../devices/cpu/device.ts";
import { usingStored } from "../onnx/import/files.ts";
import { loadModel, usingModel } from "../onnx/import/load.ts";
import { allNodes, graphsIn, opOf } from "../onnx/import/nodes.ts";
import { storedBytes } from "../onnx/import/tensors.ts";
import {
  dataTypeName,
  type GraphProto,
  type ModelProto,
  type TensorProto,
  type ValueInfoProto,
} from "../onnx/messages.ts";
import { DeviceSet } from "../runtime/device-set.ts";
import { createEager } from "../runtime/eager.ts";
import { PlanCache } from "../runtime/planning/plan-cache.ts";
import { limitsFrom } from "../server/limits.ts";
import { requireModestGraph } from "../server/session/graph-size.ts";
import { Job } from "../storage/checkpoints/job.ts";
import type { Volume } from "../storage/files/volume.ts";
import { aligned, printable } from "./tables.ts";

interface Declared {
  readonly name: string;
  readonly dtype: string;
  readonly shape: readonly (number | string | null)[] | null;
}

interface Description {
  readonly producer: string;
  readonly opsets: Readonly<Record<string, number>>;
  readonly inputs: readonly Declared[];
  readonly outputs: readonly Declared[];
  readonly ops: Readonly<Record<string, number>>;
  readonly weights: { readonly count: number; readonly bytes: number };
}

function declared({ name, type }: ValueInfoProto): Declared {
  const tensor = type?.tensor_type;
  if (!tensor) return { name, dtype: type?.sequence_type ? "sequence" : "other", shape: null };
  const shape = tensor.shape?.dim.map(({ dim_value: size, dim_param }) =>
    size === undefined || size < 0 ? dim_param || null : Number(size),
  );
  return { name, dtype: dataTypeName(tensor.elem_type), shape: shape ?? null };
}

/** 0 for a dtype that we lack, which the verdict names. */
function bytesIn(weight: TensorProto): number {
  try {
    return storedBytes(weight);
  } catch {
    return 0;
  }
}

function describe(model: ModelProto, graph: GraphProto): Description {
  const [nodes, counts] = [[...allNodes(graph.node)], new Map<string, number>()];
  for (const node of nodes) counts.set(opOf(node), (counts.get(opOf(node)) ?? 0) + 1);
  const weights = [graph, ...nodes.flatMap(graphsIn)].flatMap(({ initializer }) => initializer);
  const weightNames = new Set(weights.map(({ name }) => name));
  return {
    producer: `${model.producer_name} ${model.producer_version}`.trim(),
    opsets: Object.fromEntries(
      model.opset_import.map(({ domain, version }) => [domain || "ai.onnx", Number(version)]),
    ),
    inputs: graph.input.filter(({ name }) => !weightNames.has(name)).map(declared),
    outputs: graph.output.map(declared),
    ops: Object.fromEntries([...counts].sort((a, b) => b[1] - a[1])),
    weights: { count: weights.length, bytes: weights.reduce((sum, x) => sum + bytesIn(x), 0) },
  };
}

function linesOf({ producer, opsets, inputs, outputs, ops, weights }: Description): string[] {
  const specs = (label: string, all: readonly Declared[]) =>
    all.map(({ name, dtype, shape }) => [label, `${name}: ${dtype}${formatShape(shape)}`]);
  const pairs = (counts: object) => Object.entries(counts).map((pair) => pair.join(" "));
  const rows = [
    ["producer", producer || "not named"],
    ["opsets", pairs(opsets).join(", ")],
    ...specs("input", inputs),
    ...specs("output", outputs),
    ["ops", pairs(ops).join(", ")],
    [
      "weights",
      `${formatByteSize(weights.bytes)} in ${weights.count} tensor${weights.count === 1 ? "" : "s"}`,
    ],
  ];
  return aligned(rows.map((row) => row.map(printable)));
}

export async function inspectOnnx(volume: Volume, uri: string, json = false): Promise<void> {
  const eager = createEager(new DeviceSet(new PlanCache(await CpuDevice.open())));
  await usingStored(volume, uri, async (files) => {
    const found = await usingModel(eager, files.model, async (...parts) => describe(...parts));
    if (!json) console.log(linesOf(found).join("\n"));
    const problem = await loadModel(eager, files, {}, new Job())
      .then((model) => requireModestGraph(model.function.graph, limitsFrom().maxGraphOps))
      .catch((error) => asStatus(error).message);
    const verdict = { loads: !problem, problem: problem ?? null };
    if (json) console.log(JSON.stringify({ uri, format: "onnx", ...found, ...verdict }));
    else console.log((problem ?? `${uri}: it loads`).split("\n").map(printable).join("\n"));
    if (problem) process.exitCode = 1;
  });
}
