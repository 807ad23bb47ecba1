/** The files of a saved dataset, and `snapshot.metadata`, which says which run of them is current. */

import { asStatus, StatusError } from "../../../core/status.ts";
import { damaged } from "../../damage.ts";
import { naming } from "../../files/file.ts";
import type { Volume } from "../../files/volume.ts";
import { defineMessages } from "../../tensorflow/messages.ts";

export const metadataName = "snapshot.metadata";
export const specName = "dataset_spec.pb";
export const shardSuffix = ".shard";
export const fileSuffix = ".snapshot";

export const numbered = (index: number, suffix: string): string =>
  `${index}`.padStart(8, "0") + suffix;

export interface Metadata {
  readonly run_id: string;
  readonly creation_timestamp: number;
  readonly version: number;
  readonly dtype: readonly number[];
  /** Negative if the writer did not know. */
  readonly num_elements: number;
  readonly finalized: boolean;
}

export const formatVersion = 2;

export const metadataMessage = defineMessages(`
  message SnapshotMetadataRecord {
    string run_id = 2;
    int64 creation_timestamp = 3;
    int64 version = 4;
    repeated int32 dtype = 5;
    int64 num_elements = 6;
    bool finalized = 1000;
  }`)<Metadata>("SnapshotMetadataRecord");

const mostSmallFileBytes = 1 << 20;

/** Reads a spec or metadata file. An error of `parse` gets the file's name. */
export function readSmall<T>(files: Volume, uri: string, parse: (bytes: Buffer) => T): Promise<T> {
  return files.reading(uri, async (file) => {
    if (file.size > mostSmallFileBytes)
      throw damaged(`${file.uri}: it has ${file.size} bytes, which is too many for what it is`);
    const bytes = await file.read();
    try {
      return parse(bytes);
    } catch (error) {
      return naming(file.uri)(asStatus(error));
    }
  });
}

export function decodeMetadata(bytes: Buffer): Metadata {
  if (bytes.toString("latin1", 0, 13) === "element_spec:")
    throw new StatusError("UNIMPLEMENTED", "a distributed snapshot cannot be read");
  const metadata = metadataMessage.decode(bytes);
  // It becomes part of a path, which a later save deletes.
  if (!/^\d{1,20}$/.test(metadata.run_id)) throw damaged("it names no run");
  if (!Number.isSafeInteger(metadata.num_elements))
    throw damaged(`it claims ${metadata.num_elements} elements`);
  return metadata;
}

export const ifNotFound =
  <T>(otherwise: () => T) =>
  (error: unknown): T => {
    if (asStatus(error).code !== "NOT_FOUND") throw error;
    return otherwise();
  };
