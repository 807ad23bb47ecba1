/** Chooses a format and saves in it. What was at the URI stays whole until the save has succeeded. */

import { invalid, StatusError } from "../../core/status.ts";
import type { Volume, Write } from "../files/volume.ts";
import { writeBundle } from "./bundle/writer.ts";
import { type Format, formats, type Metadata, type TensorToSave } from "./checkpoint.ts";
import type { Job } from "./job.ts";
import { npyHeader } from "./npy.ts";
import { writeNpz } from "./npz.ts";
import { writeSafetensors } from "./safetensors.ts";
import { indexSuffix, writeShards } from "./sharded-safetensors.ts";
import { requireNumbers, writeNumbers } from "./writing.ts";

export interface SaveOptions {
  readonly format?: Format;
  /** Of sharded safetensors. A larger tensor has a shard to itself. */
  readonly shardBytes?: number;
  readonly metadata?: Metadata;
}

const defaultShardBytes = 4 * 2 ** 30;

function formatOf(uri: string): Format {
  const extension = /\.(safetensors|npz|npy)$/i.exec(uri)?.[1].toLowerCase();
  if (extension || uri.endsWith(indexSuffix)) return (extension ?? "safetensors") as Format;
  throw invalid(
    `${uri}: end the name in .safetensors, .npz or .npy, or give a format: ${formats.join(", ")}`,
  );
}

/** Gives the URI in full. */
export async function saveCheckpoint(
  volume: Volume,
  given: string,
  tensors: readonly TensorToSave[],
  options: SaveOptions,
  job: Job,
): Promise<string> {
  const uri = await volume.resolve(given);
  const { format = formatOf(uri), shardBytes, metadata } = options;
  if (metadata && format !== "safetensors")
    throw invalid(`${uri}: only safetensors has metadata, and the format is ${format}`);
  const isSharded = format === "safetensors" && uri.endsWith(indexSuffix);
  if (shardBytes !== undefined && !isSharded)
    throw invalid(`${uri}: to save in shards, end the name in ${indexSuffix}`);
  const inOneFile = (fill: (write: Write) => Promise<void>) =>
    volume.writing(uri, (write) => fill(write).then(() => job.requireRunning()));
  if (format === "tensorflow") {
    if (/(^|\/)\.{0,2}$/.test(given))
      throw invalid(
        `${uri}: a TensorFlow checkpoint needs a prefix in the folder, such as "model"`,
      );
    if ((await volume.probe(uri))?.kind === "file")
      throw new StatusError(
        "FAILED_PRECONDITION",
        `${uri}: a load would find this file, and not the checkpoint; choose another prefix`,
      );
    await writeBundle(volume, uri, tensors, job);
  } else if (format === "safetensors") {
    const numbers = requireNumbers(tensors, format, "complex128");
    if (isSharded)
      await writeShards(volume, uri, numbers, shardBytes ?? defaultShardBytes, job, metadata);
    else await inOneFile((write) => writeSafetensors(numbers, write, job, metadata));
  } else {
    const numbers = requireNumbers(tensors, `.${format}`, "bfloat16");
    if (format === "npy" && numbers.length !== 1)
      throw invalid(`${uri}: a .npy file holds one tensor, got ${numbers.length}; use .npz`);
    await inOneFile(async (write) => {
      if (format === "npz") return writeNpz(numbers, write, job);
      await write(npyHeader(numbers[0]));
      await writeNumbers(numbers[0], write, job);
    });
  }
  return uri;
}
