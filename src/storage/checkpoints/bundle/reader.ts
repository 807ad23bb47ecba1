/** Reads TensorFlow's tensor bundle: `PREFIX.index`, and the shards that it points into. */

import { type DType, isDType } from "../../../core/dtype.ts";
import { elementCount, type Shape, sameShape } from "../../../core/shape.ts";
import { byteSize, formatSpec } from "../../../core/spec.ts";
import { StatusError } from "../../../core/status.ts";
import { damaged } from "../../damage.ts";
import type { OpenFile } from "../../files/file.ts";
import { crc32c, masked } from "../../tensorflow/checksum.ts";
import { dtypeName, shapeFrom } from "../../tensorflow/messages.ts";
import {
  blamed,
  blaming,
  claimedShape,
  type Memory,
  mostShards,
  requireAtMost,
  requireWithin,
  type StoredTensor,
} from "../checkpoint.ts";
import { type FileSet, nullIfMissing } from "../file-set.ts";
import { fillRun, sourceAt, stridesOf } from "../filling.ts";
import type { Job } from "../job.ts";
import { type Entry, entryMessage, indexSuffix, readIndex, shardSuffix } from "./entries.ts";
import { type Box, boxOf, requireTiling, sliceKey } from "./slices.ts";
import { unpackStrings } from "./strings.ts";

/** Some or all of a tensor, in one shard. */
interface Piece extends Box {
  readonly entry: Entry;
}

interface Bundle {
  readonly prefix: string;
  readonly isBigEndian: boolean;
  /** Null for one that is missing, which spoils only its own tensors. */
  readonly shards: readonly (OpenFile | null)[];
  /** By their keys in Latin-1, which keeps every byte. */
  readonly slices: ReadonlyMap<string, Uint8Array>;
}

const shapeOf = (entry: Entry): Shape => claimedShape(shapeFrom(entry.shape));

/** A quantised dtype is stored as the integer that it is named after. */
const dtypeOf = (entry: Entry): string => dtypeName(entry.dtype).replace(/^q/, "");

class BundleTensor implements StoredTensor {
  readonly name: string;
  readonly dtype: string;
  readonly shape: Shape;

  constructor(
    private readonly bundle: Bundle,
    private readonly key: Buffer,
    private readonly entry: Entry,
  ) {
    [this.name, this.dtype, this.shape] = [key.toString(), dtypeOf(entry), shapeOf(entry)];
  }

  get uri(): string {
    return this.bundle.prefix;
  }

  async check(job: Job): Promise<void> {
    const { dtype, name } = this;
    const pieces = this.pieces();
    for (const { entry, shape } of pieces) {
      const file = this.shardOf(entry);
      if (isDType(dtype) && byteSize({ dtype, shape }) !== entry.size)
        throw damaged(`${formatSpec({ dtype, shape })} does not take ${entry.size} bytes`);
      blamed(file.uri, name, () => requireWithin(file.size, entry.offset, entry.size));
    }
    if (this.entry.slices.length > 0) await requireTiling(pieces, this.shape, job);
  }

  async fill(memory: Memory, job: Job): Promise<void> {
    const strides = stridesOf(this.shape);
    const { isBigEndian } = this.bundle;
    for (const { entry, starts, shape } of this.pieces()) {
      const file = this.shardOf(entry);
      const start = starts.reduce((sum, at, axis) => sum + at * strides[axis], 0);
      let crc = 0;
      const witness = (bytes: Uint8Array) => {
        crc = crc32c(bytes, crc);
      };
      const run = { dtype: this.dtype as DType, shape, start, strides, isBigEndian, witness };
      const blame = blaming(file.uri, this.name);
      await fillRun(sourceAt(file, entry.offset), run, memory, job).catch(blame);
      if (masked(crc) !== entry.crc32c) blame(damaged("its checksum does not match"));
    }
  }

  async strings(mostBytes: number): Promise<Uint8Array[]> {
    const { entry, name } = this;
    const count = elementCount(this.shape);
    if (entry.slices.length > 0 || this.bundle.isBigEndian)
      throw new StatusError("UNIMPLEMENTED", "its strings are partitioned or big-endian");
    if (count > entry.size) throw damaged(`${entry.size} bytes cannot hold ${count} strings`);
    requireAtMost(entry.size + 16 * count, mostBytes, "bytes of strings");
    const file = this.shardOf(entry);
    const bytes = await file.read(entry.offset, entry.size).catch(blaming(file.uri, name));
    return blamed(file.uri, name, () => unpackStrings(bytes, count, entry.crc32c));
  }

  private pieces(): Piece[] {
    const { entry, shape } = this;
    if (entry.slices.length === 0) return [{ entry, shape, starts: shape.map(() => 0) }];
    return entry.slices.map((slice) => {
      const box = boxOf(slice, shape);
      const row = this.bundle.slices.get(sliceKey(this.key, slice).toString("latin1"));
      const own = row && entryMessage.decode(row);
      if (!own || own.dtype !== entry.dtype || !sameShape(shapeOf(own), box.shape))
        throw damaged("the entry of one of its slices is missing or does not fit");
      return { ...box, entry: own };
    });
  }

  private shardOf({ shard_id: shard }: Entry): OpenFile {
    const { shards, prefix } = this.bundle;
    const file = shards[shard];
    if (file === undefined) throw damaged(`it claims to be in shard ${shard} of ${shards.length}`);
    if (file) return file;
    const missing = new StatusError("NOT_FOUND", "the file that holds it does not exist");
    return blaming(prefix + shardSuffix(shard, shards.length), this.name)(missing);
  }
}

export async function readBundle(
  prefix: string,
  files: FileSet,
  job: Job,
): Promise<StoredTensor[]> {
  const index = await files.open(prefix + indexSuffix);
  const [header, rows] = await readIndex(index, job).catch(blaming(index.uri));
  const count = header.num_shards;
  blamed(index.uri, undefined, () => requireAtMost(count, mostShards, "shards"));
  const shards: (OpenFile | null)[] = Array.from({ length: count }, () => null);
  await job.forEach(shards.keys(), 4, async (shard) => {
    shards[shard] = await files.open(prefix + shardSuffix(shard, count)).catch(nullIfMissing);
  });
  const slices = new Map<string, Uint8Array>();
  const bundle = { prefix, isBigEndian: header.endianness === 1, shards, slices };
  const tensors: StoredTensor[] = [];
  for (const [at, [key, value]] of rows.entries()) {
    const read = () => new BundleTensor(bundle, key, entryMessage.decode(value));
    if (key[0] === 0) slices.set(key.toString("latin1"), value);
    else tensors.push(blamed(index.uri, key.toString(), read));
    if (at % 256 === 0) await job.step();
  }
  return tensors;
}
