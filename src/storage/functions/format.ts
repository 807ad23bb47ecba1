/**
 * The file of a published function. Each part is followed by its SHA-256.
 *
 *     "TWFN", the format's version and the header's length, as little-endian u32
 *     the header, in JSON
 *     each weight's bytes; those of its encoded buffer, if it is quantised
 */

import { createHash } from "node:crypto";
import { formatByteSize } from "../../core/byte-size.ts";
import { type Encoding, parseQuantized } from "../../core/encoding.ts";
import { isKnown } from "../../core/shape.ts";
import type { KnownSpec } from "../../core/spec.ts";
import { asStatus, invalid, StatusError } from "../../core/status.ts";
import type { DeviceBuffer } from "../../devices/device.ts";
import type { Graph } from "../../ir/graph.ts";
import * as attr from "../../ops/attrs.ts";
import { bufferBytes, type Layout } from "../../runtime/transfer.ts";
import type { OpenFile } from "../files/file.ts";
import type { Write } from "../files/volume.ts";
import { readGraphs, type StoredGraph, writeGraphs } from "./graph-text.ts";
import { migrated } from "./migration.ts";
import { type Nesting, parseNesting, resultNames } from "./results.ts";
import { parseStepping, type Stepping } from "./stepping.ts";
import { parseTextOptions, type TextOptions } from "./text-options.ts";

const magic = "TWFN";
const formatVersion = 2;
const [preambleBytes, digestBytes, chunkBytes] = [12, 32, 4 << 20];
const mostHeaderBytes = 64 << 20;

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

const digestOf = (...parts: Uint8Array[]): Buffer =>
  parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest();

export async function writeFunction(
  write: Write,
  definition: Definition,
  weights: readonly Pick<DeviceBuffer, "read">[],
): Promise<void> {
  const { graph, inputNames: inputs, nesting: outputs, ...others } = definition;
  const header = Buffer.from(
    JSON.stringify({ inputs, outputs, ...others, graphs: writeGraphs(graph) }),
  );
  if (header.length > mostHeaderBytes)
    throw new StatusError(
      "RESOURCE_EXHAUSTED",
      `a graph and its tokenizer can take at most ${formatByteSize(mostHeaderBytes)} to store`,
    );
  const preamble = Buffer.alloc(preambleBytes, magic);
  preamble.writeUInt32LE(formatVersion, 4);
  preamble.writeUInt32LE(header.length, 8);
  await write(Buffer.concat([preamble, header, digestOf(preamble, header)]));
  for (const [at, spec] of weightSpecs(definition).entries()) {
    const [hash, size] = [createHash("sha256"), bufferBytes(spec)];
    for (let offset = 0; offset < size; offset += chunkBytes) {
      const chunk = await weights[at].read(offset, Math.min(chunkBytes, size - offset));
      hash.update(chunk);
      await write(chunk);
    }
    await write(hash.digest());
  }
}

const damaged = ({ uri }: OpenFile, problem: string) =>
  new StatusError("DATA_LOSS", `${uri}: ${problem}`);

export async function readHeader(file: OpenFile): Promise<Header> {
  const preamble = await file.read(0, Math.min(file.size, preambleBytes));
  if (preamble.length < preambleBytes || preamble.toString("latin1", 0, 4) !== magic)
    throw damaged(file, "it is not a published function");
  const [version, length] = [preamble.readUInt32LE(4), preamble.readUInt32LE(8)];
  if (version > formatVersion) {
    const message = `${file.uri}: it has format ${version}, and this server reads up to ${formatVersion}; upgrade the server`;
    throw new StatusError("FAILED_PRECONDITION", message);
  }
  const end = preambleBytes + length + digestBytes;
  if (length > mostHeaderBytes || end > file.size) throw damaged(file, "its header is cut short");
  const rest = await file.read(preambleBytes, length + digestBytes);
  const text = rest.subarray(0, length);
  if (!digestOf(preamble, text).equals(rest.subarray(length)))
    throw damaged(file, "its header is corrupt");
  try {
    return { ...JSON.parse(text.toString()), version, end };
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
    const graph = await readGraphs(header.graphs, check, (...op) => migrated(header.version, op));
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
  const chunk = new Uint8Array(Math.min(chunkBytes, file.size));
  let start = end;
  for (const [at, spec] of weightSpecs(definition).entries()) {
    const [buffer, hash, size] = [allocate(spec), createHash("sha256"), bufferBytes(spec)];
    for (let offset = 0; offset < size; offset += chunkBytes) {
      const part = chunk.subarray(0, size - offset);
      await file.readInto(start + offset, part);
      hash.update(part);
      buffer.write(offset, part);
    }
    if (!hash.digest().equals(await file.read(start + size, digestBytes)))
      throw damaged(file, `its weight ${at} is corrupt`);
    start += size + digestBytes;
  }
}
