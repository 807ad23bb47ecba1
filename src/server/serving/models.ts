/** `--model`: ONNX files that the server loads as it starts, with the tokenizers beside them. */

import { formatByteSize } from "../../core/byte-size.ts";
import { asStatus, invalid, StatusError } from "../../core/status.ts";
import { usingStored } from "../../onnx/import/files.ts";
import { loadModel } from "../../onnx/import/load.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import { splitUri } from "../../storage/checkpoints/file-set.ts";
import { Job } from "../../storage/checkpoints/job.ts";
import { type StorageOptions, volumeAround } from "../../storage/files/roots.ts";
import type { Volume } from "../../storage/files/volume.ts";
import { resultNames } from "../../storage/functions/results.ts";
import type { FunctionStore } from "../../storage/functions/store.ts";
import {
  type TextFile,
  type TextOptions,
  textFiles,
} from "../../storage/functions/text-options.ts";
import { definitionFor, type PublishedFunctions } from "./published.ts";

export interface NamedModel {
  readonly name: string;
  /** A path or a URI. */
  readonly source: string;
}

const usualNames = ["model.onnx", "onnx/model.onnx"];

const mostTextBytes = 64 << 20;

/** The first that is a file. */
async function firstFile(volume: Volume, uris: readonly string[]): Promise<string | undefined> {
  for (const uri of uris) if ((await volume.probe(uri))?.kind === "file") return uri;
  return undefined;
}

async function modelAt(volume: Volume, given: string): Promise<string> {
  const uri = await volume.resolve(given);
  const inside = usualNames.map((name) => `${uri.replace(/\/$/, "")}/${name}`);
  const found = await firstFile(volume, [uri, ...inside]);
  if (found) return found;
  await volume.stat(uri);
  const message = `${uri}: the folder has none of ${usualNames.join(", ")}; name the file`;
  throw new StatusError("NOT_FOUND", message);
}

/** The folder above counts if the tokenizer can only be there, or if the model is in its `onnx`. */
async function foldersOf(volume: Volume, uri: string): Promise<string[]> {
  const [beside] = splitUri(uri);
  const [above, name] = splitUri(beside.slice(0, -1));
  if (above.endsWith("//")) return [beside];
  const isShared = name === "onnx" || !(await firstFile(volume, [beside + textFiles[0]]));
  return isShared ? [beside, above] : [beside];
}

async function textOf(volume: Volume, uri: string): Promise<TextOptions | undefined> {
  const folders = await foldersOf(volume, uri);
  const read = async (name: TextFile): Promise<[TextFile, string][]> => {
    const places = folders.map((folder) => folder + name);
    const found = await firstFile(volume, places);
    if (!found) return [];
    return volume.reading(found, async (file) => {
      if (file.size <= mostTextBytes) return [[name, `${await file.read()}`]];
      throw invalid(`${found}: it can have at most ${formatByteSize(mostTextBytes)}`);
    });
  };
  // Each look at a hub is a round trip, so they go together.
  const files = Object.fromEntries((await Promise.all(textFiles.map(read))).flat());
  return textFiles[0] in files ? { files } : undefined;
}

/** Its weights are charged to `eager`. `copy` is told where to store it for other processes. */
export async function provideModel(
  functions: PublishedFunctions,
  eager: EagerContext,
  { name, source }: NamedModel,
  storage: StorageOptions,
  copy?: { readonly store: FunctionStore; readonly name: string },
): Promise<void> {
  try {
    const [volume, given] = volumeAround(source, storage);
    const uri = await modelAt(volume, given);
    const model = await usingStored(volume, uri, (files) => loadModel(eager, files, {}, new Job()));
    try {
      const inputs = model.inputs.map((input) => input.name);
      const text = inputs.includes("input_ids") ? await textOf(volume, uri) : undefined;
      const outputs = resultNames(model.nesting);
      await functions.provide(eager, name, model.function, { inputs, outputs, text });
      const definition = definitionFor(model.function, { inputs, outputs, text });
      await copy?.store.publish(eager, copy.name, model.function, definition, false);
    } finally {
      model.function.release();
    }
  } catch (error) {
    throw asStatus(error).within(`--model ${name}`);
  }
}
