/** The rows of a bundle's index, and the names of its files. */

import { StatusError } from "../../../core/status.ts";
import { damaged } from "../../damage.ts";
import type { OpenFile } from "../../files/file.ts";
import { defineMessages, type ShapeMessage } from "../../tensorflow/messages.ts";
import { mostIndexBytes, requireAtMost } from "../checkpoint.ts";
import type { Job } from "../job.ts";
import { type Row, readTable } from "./table.ts";

export const formatVersion = 1;

export interface Header {
  readonly num_shards: number;
  /** 1 is big. */
  readonly endianness: number;
  readonly version: {
    readonly producer: number;
    readonly min_consumer?: number;
    readonly bad_consumers?: readonly number[];
  } | null;
}

export interface SliceMessage {
  /** With no length, an extent is its whole axis. */
  readonly extent: readonly { readonly start: number; readonly length?: number }[];
}

export interface Entry {
  readonly dtype: number;
  readonly shape: ShapeMessage | null;
  readonly shard_id: number;
  readonly offset: number;
  readonly size: number;
  readonly crc32c: number;
  readonly slices: readonly SliceMessage[];
}

const message = defineMessages(`
  message VersionDef { int32 producer = 1; int32 min_consumer = 2; repeated int32 bad_consumers = 3; }
  message BundleHeaderProto { int32 num_shards = 1; int32 endianness = 2; VersionDef version = 3; }
  message TensorSliceProto {
    message Extent { int64 start = 1; oneof has_length { int64 length = 2; } }
    repeated Extent extent = 1;
  }
  message BundleEntryProto {
    int32 dtype = 1;
    TensorShapeProto shape = 2;
    int32 shard_id = 3;
    int64 offset = 4;
    int64 size = 5;
    fixed32 crc32c = 6;
    repeated TensorSliceProto slices = 7;
  }`);

export const headerMessage = message<Header>("BundleHeaderProto");
export const entryMessage = message<Entry>("BundleEntryProto");

const padded = (number: number): string => `${number}`.padStart(5, "0");

export const indexSuffix = ".index";
export const shardSuffix = (shard: number, count: number): string =>
  `.data-${padded(shard)}-of-${padded(count)}`;
/** Matches the end of the name of any file of a bundle. */
export const anySuffix = /\.(index|data-\d{5}-of-\d{5})$/;

export async function readIndex(file: OpenFile, job: Job): Promise<[Header, Row[]]> {
  requireAtMost(file.size, mostIndexBytes, "bytes of index");
  const [first, ...rows] = await readTable(await file.read(), job);
  if (first?.[0].length !== 0) throw damaged("it has no header");
  const header = headerMessage.decode(first[1]);
  const { min_consumer = 0, bad_consumers = [] } = header.version ?? {};
  if (min_consumer > formatVersion || bad_consumers.includes(formatVersion))
    throw new StatusError(
      "INVALID_ARGUMENT",
      `it is too new for a reader of version ${formatVersion}`,
    );
  return [header, rows];
}
