/** Writes what `tf.data.Dataset.load` reads. */

import { randomBytes } from "node:crypto";
import { formatByteSize } from "../../../core/byte-size.ts";
import { type Shape, sameShape } from "../../../core/shape.ts";
import { byteSize, formatSpec } from "../../../core/spec.ts";
import { invalid } from "../../../core/status.ts";
import type { Volume } from "../../files/volume.ts";
import { dtypeNumber } from "../../tensorflow/messages.ts";
import { type Pass, piecesOf, type Recipe } from "../dataset.ts";
import { nameOf } from "../structure.ts";
import type { Chunks } from "./byte-reader.ts";
import { type Compression, compressed, workingBytes } from "./compression.ts";
import { encodeElementSpec } from "./element-spec.ts";
import {
  decodeMetadata,
  fileSuffix,
  formatVersion,
  metadataMessage,
  metadataName,
  numbered,
  readSmall,
  shardSuffix,
  specName,
} from "./layout.ts";
import { RecordWriter, writtenChunkBytes } from "./records.ts";
import { headerOf, mostRecordBytes } from "./tensor-proto.ts";

const elementsAtOnce = 256;

export interface Saving {
  readonly compression: Compression | null;
  /** In bytes. The total is a guess from the elements so far. */
  readonly progress?: { done: number; total: number };
}

async function* recordsOf(
  recipe: Recipe,
  order: number[],
  pass: Pass,
  how: Saving,
  written: { count: number },
): Chunks {
  const [writer, cursor] = [new RecordWriter(), recipe.open(pass)];
  const { progress = { done: 0, total: 0 } } = how;
  const latest: { shape: Shape; header: Uint8Array; size: number }[] = [];
  const framingOf = (at: number, shape: Shape) => {
    if (latest[at] && sameShape(latest[at].shape, shape)) return latest[at];
    const spec = { dtype: recipe.components[at].dtype, shape };
    latest[at] = { shape, header: headerOf(spec), size: byteSize(spec) };
    if (latest[at].header.length + latest[at].size <= mostRecordBytes) return latest[at];
    const tensor = `${nameOf(recipe.structure, at)} is ${formatSpec(spec)}`;
    throw invalid(`${tensor}, but a record holds under ${formatByteSize(2 ** 31)}`);
  };
  try {
    for (let done = 0; ; ) {
      const elements = await cursor.pull(elementsAtOnce);
      if (elements.length === 0) break;
      for (const element of elements) {
        for (const at of order) {
          const { header, size } = framingOf(at, element.shapes[at]);
          for (const chunk of writer.add(header, piecesOf(element, at), size)) {
            yield chunk;
            await pass.pause();
          }
          done += header.length + size;
        }
        progress.total = Math.round((done / ++written.count) * recipe.length);
        progress.done = done;
      }
      pass.drop(elements);
    }
    yield writer.rest();
  } finally {
    cursor.close();
  }
}

/**
 * The records go into a new run, and replacing the metadata switches to it. The spec cannot be
 * replaced in the same instant, so the run has a copy, which `loadDataset` prefers.
 */
export async function saveDataset(
  files: Volume,
  uri: string,
  recipe: Recipe,
  pass: Pass,
  how: Saving,
): Promise<void> {
  if (recipe.length === Infinity) throw invalid("a dataset with no end cannot be saved; take some");
  pass.charge(3 * writtenChunkBytes + workingBytes);
  const { bytes: spec, order } = encodeElementSpec(recipe.structure, recipe.components);
  const runId = `${randomBytes(8).readBigUInt64LE()}`;
  const path = (...names: string[]) => files.resolve(uri, ...names);
  const put = async (volume: Volume, bytes: Uint8Array, ...names: string[]) =>
    volume.writing(await path(...names), (write) => write(bytes));
  const currentRun = async () =>
    readSmall(files, await path(metadataName), decodeMetadata).then(
      ({ run_id }) => run_id,
      () => null,
    );
  // What stays behind is only wasted room.
  const discard = async (run: string) =>
    files.remove(await path(run), { recursive: true }).catch(() => {});
  const written = { count: 0 };
  const metadata = () =>
    metadataMessage.encode({
      run_id: runId,
      creation_timestamp: Date.now() * 1000,
      version: formatVersion,
      dtype: order.map((at) => dtypeNumber(recipe.components[at].dtype)),
      num_elements: written.count,
      finalized: true,
    });

  let mayBeCurrent = false;
  try {
    const records = await path(runId, numbered(0, shardSuffix), numbered(0, fileSuffix));
    await files.writing(records, async (write) => {
      for await (const chunk of compressed(
        recordsOf(recipe, order, pass, how, written),
        how.compression,
      ))
        await write(chunk);
    });
    await put(files, spec, runId, specName);
    const previous = await files.locking(await path(metadataName), pass.signal, async (locked) => {
      const previous = await currentRun();
      pass.signal.throwIfAborted();
      // A write that reports a failure may still have happened.
      mayBeCurrent = true;
      await put(locked, metadata(), metadataName);
      await put(locked, spec, specName);
      return previous;
    });
    if (previous !== null) await discard(previous);
  } catch (error) {
    if (!mayBeCurrent) await discard(runId);
    throw error;
  }
}
