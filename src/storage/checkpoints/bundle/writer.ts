/**
 * Writes TensorFlow's tensor bundle. The index finds its data by the count of shards, so a save
 * uses another count than the bundle that it replaces: one, or else two with the second empty. The
 * old files are then untouched until the new index takes over from them all at once.
 */

import { invalid, type StatusError } from "../../../core/status.ts";
import type { Volume, Write } from "../../files/volume.ts";
import { crc32c, masked } from "../../tensorflow/checksum.ts";
import { dtypeNumber, shapeMessage } from "../../tensorflow/messages.ts";
import { mostIndexBytes, quoteName, requireAtMost, type TensorToSave } from "../checkpoint.ts";
import { nullIfMissing, removeWhere, splitUri } from "../file-set.ts";
import { Job } from "../job.ts";
import { writeNumbers } from "../writing.ts";
import {
  anySuffix,
  entryMessage,
  formatVersion,
  headerMessage,
  indexSuffix,
  readIndex,
  shardSuffix,
} from "./entries.ts";
import { packStrings } from "./strings.ts";
import { type Row, tableOf } from "./table.ts";

async function writeTensor(tensor: TensorToSave, write: Write, job: Job) {
  if (tensor.dtype === "string") {
    const { bytes, crc } = packStrings(tensor.strings);
    await write(bytes);
    return { size: bytes.length, crc32c: crc };
  }
  let [size, crc] = [0, 0];
  const summing: Write = (bytes) => {
    const written = write(bytes);
    [size, crc] = [size + bytes.length, crc32c(bytes, crc)];
    return written;
  };
  await writeNumbers(tensor, summing, job);
  return { size, crc32c: masked(crc) };
}

/** 0 if there is no bundle to keep whole. */
function shardCountAt(volume: Volume, prefix: string): Promise<number> {
  return volume
    .reading(prefix + indexSuffix, async (file) => (await readIndex(file, new Job()))[0].num_shards)
    .catch((error: StatusError) => {
      if (error.code === "NOT_FOUND" || error.code === "DATA_LOSS") return 0;
      throw error;
    });
}

/** Removes the shards that an index of `count` of them does not use. */
function removeOtherShards(volume: Volume, prefix: string, count: number): Promise<void> {
  const [folder, stem] = splitUri(prefix);
  return removeWhere(
    volume,
    folder,
    (name) =>
      name.startsWith(`${stem}.data-`) &&
      name.replace(anySuffix, "") === stem &&
      Number(name.slice(-5)) !== count,
  );
}

export function writeBundle(
  files: Volume,
  prefix: string,
  tensors: readonly TensorToSave[],
  job: Job,
): Promise<void> {
  const odd = tensors.find(({ name }) => name === "" || name.startsWith("\0"));
  if (odd)
    throw invalid(`a TensorFlow checkpoint keeps the name ${quoteName(odd.name)} for itself`);
  return files.locking(prefix + indexSuffix, job.signal, async (volume) => {
    const count = (await shardCountAt(volume, prefix)) === 1 ? 2 : 1;
    const header = headerMessage.encode({
      num_shards: count,
      version: { producer: formatVersion },
    });
    const rows: Row[] = [[Buffer.alloc(0), header]];
    try {
      await volume.writing(prefix + shardSuffix(0, count), async (write) => {
        let offset = 0;
        for (const tensor of tensors) {
          const stored = await writeTensor(tensor, write, job);
          const spec = { dtype: dtypeNumber(tensor.dtype), shape: shapeMessage(tensor.shape) };
          rows.push([
            Buffer.from(tensor.name),
            entryMessage.encode({ ...spec, offset, ...stored }),
          ]);
          offset += stored.size;
        }
      });
      if (count === 2) await volume.writing(prefix + shardSuffix(1, count), async () => {});
      const index = tableOf(rows);
      requireAtMost(index.length, mostIndexBytes, "bytes of index");
      await volume.writing(prefix + indexSuffix, (write) => job.step().then(() => write(index)));
    } catch (error) {
      // A commit that reports a failure may still have happened, so the index decides what stays.
      await shardCountAt(volume, prefix).then(
        (kept) => removeOtherShards(volume, prefix, kept),
        () => {},
      );
      throw error;
    }
    await removeOtherShards(volume, prefix, count);
  });
}

/** The index goes first, so that what is left never looks like a whole bundle. */
export function removeBundle(files: Volume, prefix: string): Promise<void> {
  return files.locking(prefix + indexSuffix, undefined, async (volume) => {
    await volume.remove(prefix + indexSuffix).catch(nullIfMissing);
    await removeOtherShards(volume, prefix, 0);
  });
}
