/** Loads a flat model's initializers: small ones for the importer to compute with, and the rest onto the device. */

import { isComplex, isFloat } from "../../core/dtype.ts";
import { elementCount } from "../../core/shape.ts";
import { byteSize } from "../../core/spec.ts";
import { asStatus, quote } from "../../core/status.ts";
import type { Tensor } from "../../ops/context.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import type { StoredTensor } from "../../storage/checkpoints/checkpoint.ts";
import { chunksIn, type Job } from "../../storage/checkpoints/job.ts";
import { loadTensors } from "../../storage/checkpoints/tensors.ts";
import type { TensorProto } from "../messages.ts";
import { type ModelFile, type ModelFiles, placeOf, requireHolds } from "./files.ts";
import type { FlatModel } from "./flatten.ts";
import { allNodes, opOf, ownName } from "./nodes.ts";
import { importerOf } from "./ops/index.ts";
import { mostElements, Small } from "./small.ts";
import {
  decodeInto,
  hasNibbles,
  hostTensorOf,
  inlineBytes,
  isExternal,
  specOf,
  storedBytes,
} from "./tensors.ts";

/** Floats with at least one axis, but for constants in the code and for settings and statistics. */
export function trainableNames({ graph, literals }: FlatModel): Set<string> {
  const fixed = new Set(literals);
  for (const node of allNodes(graph.node))
    for (const at of importerOf(opOf(node))?.fixed ?? []) fixed.add(node.input[at]);
  const isWeight = (tensor: TensorProto) => {
    const { dtype, shape } = specOf(tensor);
    return isFloat(dtype) && shape.length > 0 && !shape.includes(0) && !fixed.has(tensor.name);
  };
  return new Set(graph.initializer.filter(isWeight).map(({ name }) => name));
}

type Read = (offset: number, length: number) => Promise<Uint8Array>;

const blamed = (tensor: TensorProto, error: unknown) =>
  asStatus(error).within(`the weight ${quote(ownName(tensor.name))}`);

/** The files that the weights need, beside the model's own. */
export function externalFiles({ graph }: FlatModel): string[] {
  const names = graph.initializer.filter(isExternal).map((tensor) => {
    try {
      return placeOf(tensor).name;
    } catch (error) {
      throw blamed(tensor, error);
    }
  });
  return [...new Set(names)];
}

async function readerOf(
  tensor: TensorProto,
  opened: ReadonlyMap<string, ModelFile>,
): Promise<Read> {
  if (!isExternal(tensor)) {
    const bytes = inlineBytes(tensor);
    return async (offset, length) => bytes.subarray(offset, offset + length);
  }
  const place = placeOf(tensor);
  const file = opened.get(place.name) as ModelFile;
  await requireHolds(file, place.offset + storedBytes(tensor));
  return async (offset, length) => {
    const bytes = Buffer.allocUnsafeSlow(length);
    await file.readInto(place.offset + offset, bytes);
    return bytes;
  };
}

function toLoad(tensor: TensorProto, read: Read, uri: string): StoredTensor {
  const [spec, growth] = [specOf(tensor), hasNibbles(tensor) ? 2 : 1];
  return {
    ...spec,
    name: ownName(tensor.name),
    uri,
    async fill(memory, job) {
      for (const [offset, length] of chunksIn(byteSize(spec))) {
        const stored = await read(offset / growth, Math.ceil(length / growth));
        decodeInto(memory.view(offset, length), stored, tensor);
        await job.step(length);
      }
    },
  };
}

/** The caller owns the tensors. Every claim of the file is checked before any memory is taken. */
export async function loadWeights(
  eager: EagerContext,
  model: FlatModel,
  files: ModelFiles,
  trained: ReadonlySet<string>,
  job: Job,
): Promise<Map<string, Tensor>> {
  const opened = new Map<string, ModelFile>();
  for (const name of externalFiles(model)) opened.set(name, await files.beside(name));
  const [weights, large] = [new Map<string, Tensor>(), new Map<string, StoredTensor>()];
  for (const tensor of model.graph.initializer) {
    const { dtype, shape } = specOf(tensor);
    const read = await readerOf(tensor, opened).catch((error) =>
      Promise.reject(blamed(tensor, error)),
    );
    if (elementCount(shape) > mostElements(dtype) || isComplex(dtype) || trained.has(tensor.name))
      large.set(tensor.name, toLoad(tensor, read, files.model.uri));
    else
      weights.set(
        tensor.name,
        Small.from(hostTensorOf(tensor, await read(0, storedBytes(tensor)))),
      );
    await job.step();
  }
  const handles = await loadTensors(eager, [...large.values()], undefined, job);
  for (const [at, name] of [...large.keys()].entries()) weights.set(name, handles[at]);
  return weights;
}
