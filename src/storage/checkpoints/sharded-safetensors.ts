/** Several safetensors files, and a JSON index that says which of them holds each tensor. */

import { byteSize } from "../../core/spec.ts";
import type { StatusError } from "../../core/status.ts";
import { damaged } from "../damage.ts";
import type { OpenFile } from "../files/file.ts";
import type { Volume } from "../files/volume.ts";
import {
  blaming,
  byName,
  type Contents,
  type Metadata,
  mostIndexBytes,
  mostShards,
  mostTensors,
  type NumbersToSave,
  quoteName,
  requireAtMost,
  type StoredTensor,
  unreadable,
} from "./checkpoint.ts";
import { type FileSet, removeWhere, splitUri } from "./file-set.ts";
import type { Job } from "./job.ts";
import { asStored } from "./quantized.ts";
import { jsonObject, readSafetensors, writeSafetensors } from "./safetensors.ts";

export const indexSuffix = ".safetensors.index.json";

async function weightMapOf(index: OpenFile): Promise<[tensor: string, shard: string][]> {
  requireAtMost(index.size, mostIndexBytes, "bytes of index");
  const { weight_map: map } = jsonObject(await index.read(), "it");
  const pairs = typeof map === "object" && map !== null ? Object.entries(map) : null;
  if (!pairs?.every(([, shard]) => typeof shard === "string"))
    throw damaged("it has no weight_map from tensors to files");
  requireAtMost(pairs.length, mostTensors, "tensors");
  return pairs;
}

/** A shard that is missing or damaged spoils only its own tensors. */
export async function readShards(index: OpenFile, files: FileSet, job: Job): Promise<Contents> {
  const pairs = await weightMapOf(index);
  const names = new Set(pairs.map(([, shard]) => shard));
  requireAtMost(names.size, mostShards, "shards");
  const finders = new Map<string, (name: string) => StoredTensor | undefined>();
  const notes = new Map<string, Metadata | undefined>();
  let [count, metadataBytes] = [0, 0];
  await job.forEach(names, 4, async (shard) => {
    const uri = await files.volume.resolve(splitUri(index.uri)[0], shard);
    try {
      const { tensors, metadata } = await readSafetensors(await files.open(uri)).catch(
        blaming(uri),
      );
      const named = byName(tensors);
      finders.set(shard, (name) => named.get(name));
      // Shards mostly repeat one another's.
      const text = JSON.stringify(metadata);
      if (!notes.has(text)) metadataBytes += text.length;
      notes.set(text, metadata);
      count += tensors.length;
    } catch (error) {
      const entry = unreadable("", uri, error as StatusError);
      finders.set(shard, (name) => ({ ...entry, name }));
    }
    requireAtMost(count, mostTensors, "tensors");
    requireAtMost(metadataBytes, mostIndexBytes, "bytes of metadata");
  });
  const tensors = pairs.map(
    ([name, shard]) =>
      finders.get(shard)?.(name) ??
      unreadable(name, index.uri, damaged(`it is not in ${quoteName(shard)}`)),
  );
  const entries = [...notes.keys()].sort().flatMap((text) => Object.entries(notes.get(text) ?? {}));
  return { tensors, metadata: Object.fromEntries(entries) };
}

function intoShards(tensors: readonly NumbersToSave[], mostBytes: number): NumbersToSave[][] {
  const shards: NumbersToSave[][] = [];
  let room = -1;
  for (const tensor of tensors) {
    if (byteSize(asStored(tensor)) > room) {
      shards.push([]);
      room = mostBytes;
    }
    shards[shards.length - 1].push(tensor);
    room -= byteSize(asStored(tensor));
  }
  return shards;
}

/** The new shards take names that the old index does not use, so replacing it switches them all. */
export function writeShards(
  files: Volume,
  uri: string,
  tensors: readonly NumbersToSave[],
  shardBytes: number,
  job: Job,
  metadata?: Metadata,
): Promise<void> {
  const [folder, indexName] = splitUri(uri);
  const stem = indexName.slice(0, -indexSuffix.length);
  const shards = intoShards(tensors, shardBytes);
  requireAtMost(shards.length, mostShards, "shards");
  const padded = (number: number) => `${number}`.padStart(5, "0");
  const namesWith = (mark: string) =>
    shards.map(
      (_, at) => `${stem}-${padded(at + 1)}-of-${padded(shards.length)}${mark}.safetensors`,
    );
  const isShard = (name: string) =>
    name.startsWith(stem) && /^-\d{5}-of-\d{5}(\.b)?\.safetensors$/.test(name.slice(stem.length));
  const namesInUse = () =>
    files.reading(uri, weightMapOf).then(
      (pairs) => new Set(pairs.map(([, shard]) => shard)),
      (error) => {
        if (error.code === "NOT_FOUND" || error.code === "DATA_LOSS") return new Set<string>();
        throw error;
      },
    );
  return files.locking(uri, job.signal, async (volume) => {
    const taken = await namesInUse();
    const names = namesWith(namesWith("").some((name) => taken.has(name)) ? ".b" : "");
    const weights = shards.flatMap((shard, at) => shard.map(({ name }) => [name, names[at]]));
    const sizes = {
      total_size: tensors.reduce((sum, tensor) => sum + byteSize(asStored(tensor)), 0),
    };
    const index = Buffer.from(
      `${JSON.stringify({ metadata: sizes, weight_map: Object.fromEntries(weights) }, null, 2)}\n`,
    );
    requireAtMost(index.length, mostIndexBytes, "bytes of index");
    try {
      for (const [at, shard] of shards.entries())
        await volume.writing(await volume.resolve(folder, names[at]), (write) =>
          writeSafetensors(shard, write, job, metadata),
        );
      await volume.writing(uri, (write) => job.step().then(() => write(index)));
    } finally {
      // A commit that reports a failure may still have happened, so the index decides what stays.
      const used = await namesInUse().catch(() => null);
      if (used) await removeWhere(volume, folder, (name) => isShard(name) && !used.has(name));
    }
  });
}
