/**
 * The file of a published function. It is sealed; its header is JSON, and its buffers are the weights.
 * A quantised weight has the bytes of its encoded buffer.
 */

import { type Encoding, parseQuantized } from "../../core/encoding.ts";
import { isKnown } from "../../core/shape.ts";
import type { KnownSpec } from "../../core/spec.ts";
import { asStatus, invalid } from "../../core/status.ts";
import type { DeviceBuffer } from "../../devices/device.ts";
import type { Graph } from "../../ir/graph.ts";
import * as attr from "../../ops/attrs.ts";
import { bufferBytes, type Layout } from "../../runtime/transfer.ts";
import type { OpenFile } from "../files/file.ts";
import type { Write } from "../files/volume.ts";
import {
  BufferReader,
  damaged,
  digestBytes,
  type Format,
  readHead,
  writeBuffer,
  writeHead,
} from "../sealed.ts";
import { readGraphs, type StoredGraph, writeGraphs } from "./graph-text.ts";
import { migrated } from "./migration.ts";
import { type Nesting, parseNesting, resultNames } from "./results.ts";
import { parseStepping, type Stepping } from "./stepping.ts";
import { parseTextOptions, type TextOptions } from "./text-options.ts";

export const functionFormat: Format = {
  magic: "TWFN",
  version: 2,
  noun: "a published function",
  contents: "a graph and its tokenizer",
  mostHeaderBytes: 64 << 20,
};

/** What a publisher says of a function, unchecked. */
export interface Description {
  readonly inputs: unknown;
  readonly outputs: unknown;
  readonly shared?: unknown;
  readonly state?: unknown;
  readonly until?: unknown;
  readonly text?: unknown;
}

export interface Definition extends Stepping {
  /** It takes the inputs, and then the weights. */
  readonly graph: Graph;
  readonly inputNames: readonly string[];
  readonly nesting: Nesting;
  /** Whether other tenants may call it. */
  readonly shared: boolean;
  readonly text?: TextOptions;
  /** By weight, for those that are quantised. */
  readonly encodings?: readonly (Encoding | undefined)[];
}

export interface Header extends Description {
  readonly version: number;
  readonly graphs: readonly StoredGraph[];
  readonly encodings?: unknown;
  /** Where the weights begin. */
  readonly end: number;
}

export const weightSpecs = ({ graph, inputNames, encodings }: Definition): Layout[] =>
  (graph.parameters.slice(inputNames.length) as KnownSpec[]).map(({ dtype, shape }, at) => ({
    dtype,
    shape,
    encoding: encodings?.[at],
  }));

export function define(graph: Graph, given: Description): Definition {
  const { inputs, outputs, shared } = given;
  const inputNames = attr.list(attr.string(), "").parse(inputs);
  const nesting = parseNesting(outputs, graph.outputs.length);
  for (const names of [inputNames, resultNames(nesting)]) {
    if (new Set(names).size < names.length)
      throw invalid("two inputs, or two results, have one name");
  }
  const definition = { graph, inputNames, nesting, shared: shared === true };
  if (
    inputNames.length > graph.parameters.length ||
    !weightSpecs(definition).every(({ shape }) => isKnown(shape))
  )
    throw invalid("its inputs and weights do not match its graph");
  const stepping = parseStepping(given, graph, inputNames, resultNames(nesting));
  return { ...definition, ...stepping, text: parseTextOptions(given.text, inputNames) };
}

export async function writeFunction(
  write: Write,
  definition: Definition,
  weights: readonly Pick<DeviceBuffer, "read">[],
): Promise<void> {
  const { graph, inputNames: inputs, nesting: outputs, ...others } = definition;
  const header = Buffer.from(
    JSON.stringify({ inputs, outputs, ...others, graphs: writeGraphs(graph) }),
  );
  await writeHead(write, functionFormat, header);
  for (const [at, spec] of weightSpecs(definition).entries())
    await writeBuffer(write, weights[at], bufferBytes(spec));
}

export async function readHeader(file: OpenFile): Promise<Header> {
  const { header, version, end } = await readHead(file, functionFormat);
  try {
    return { ...JSON.parse(header.toString()), version, end };
  } catch {
    throw damaged(file, "its header is not JSON");
  }
}

/** A tenant can write any bytes here, checksums included, so nothing is taken on trust. */
export async function readDefinition(
  file: OpenFile,
  header: Header,
  check: (graph: Graph) => void,
): Promise<Definition> {
  let definition: Definition;
  try {
    const graph = await readGraphs(header.graphs, check, {
      migrate: (...op) => migrated(header.version, op),
    });
    definition = define(graph, header);
    const given: unknown[] = Array.isArray(header.encodings) ? header.encodings : [];
    const encodings = weightSpecs(definition).map((spec, at) =>
      given[at] ? parseQuantized(given[at], spec) : undefined,
    );
    definition = { ...definition, encodings };
  } catch (thrown) {
    const error = asStatus(thrown);
    if (error.code === "RESOURCE_EXHAUSTED") throw error.within(file.uri);
    throw damaged(file, `its graph is not valid: ${error.message}`);
  }
  const size = weightSpecs(definition).reduce(
    (sum, spec) => sum + bufferBytes(spec) + digestBytes,
    header.end,
  );
  if (size !== file.size)
    throw damaged(file, `it has ${file.size} bytes, but its weights need ${size}`);
  return definition;
}

export async function readWeights(
  file: OpenFile,
  { end }: Header,
  definition: Definition,
  allocate: (spec: Layout) => DeviceBuffer,
): Promise<void> {
  const buffers = new BufferReader(file, end, "weight");
  for (const spec of weightSpecs(definition)) await buffers.next(allocate(spec), bufferBytes(spec));
}
