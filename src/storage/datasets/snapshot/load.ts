/** Opens what `tf.data.Dataset.save` writes. Only the small files are read until it is iterated. */

import { asStatus, invalid, quote, StatusError } from "../../../core/status.ts";
import type { MemoryAccount } from "../../../runtime/memory-account.ts";
import { suggesting } from "../../checkpoints/checkpoint.ts";
import { damaged } from "../../damage.ts";
import type { Volume } from "../../files/volume.ts";
import { Dataset, heapBytesOfComponent, Pass } from "../dataset.ts";
import { after } from "../places.ts";
import { heapBytesOf } from "../structure.ts";
import { type Column, decodeElementSpec, liesUnder } from "./element-spec.ts";
import {
  decodeMetadata,
  fileSuffix,
  formatVersion,
  ifNotFound,
  metadataName,
  numbered,
  readSmall,
  shardSuffix,
  specName,
} from "./layout.ts";
import { type Snapshot, SnapshotCursor } from "./shards.ts";

const mostFiles = 100_000;

/** A leading dot marks what archivers and file managers leave beside a file. */
const having = (names: string[], suffix: string): string[] =>
  names.filter((name) => name.endsWith(suffix) && !name.startsWith("."));

type Found = AsyncIterable<readonly [shard: string, file: string]>;

async function* listed(files: Volume, run: string, names: string[]): Found {
  for (const shard of having(names, shardSuffix))
    for (const name of having(await files.list(await files.resolve(run, shard)), fileSuffix))
      yield [shard, name];
}

/** Tries names in order. TensorFlow numbers shards from 0, or from 1 if it kept checkpoints. */
async function* guessed(files: Volume, run: string): Found {
  for (let [shard, file] = [0, 0]; ; ) {
    const names = [numbered(shard, shardSuffix), numbered(file, fileSuffix)] as const;
    if (await files.probe(await files.resolve(run, ...names))) {
      yield names;
      file++;
    } else if (file === 0 && shard > 0) return;
    else [shard, file] = [shard + 1, 0];
  }
}

/** Of each shard. With no listing, as over HTTPS, only the count can show that none was missed. */
async function filesOf(
  files: Volume,
  run: string,
  isCounted: boolean,
  signal: AbortSignal,
): Promise<string[][]> {
  const names = await files.list(run).catch((error) => {
    if (["UNIMPLEMENTED", "PERMISSION_DENIED"].includes(asStatus(error).code) && isCounted)
      return null;
    return ifNotFound((): string[] => [])(error);
  });
  const shards = new Map<string, string[]>();
  let count = 0;
  for await (const [shard, file] of names ? listed(files, run, names) : guessed(files, run)) {
    signal.throwIfAborted();
    if (++count > mostFiles)
      throw new StatusError("RESOURCE_EXHAUSTED", `${run}: it has over ${mostFiles} files`);
    if (!shards.has(shard)) shards.set(shard, []);
    shards.get(shard)?.push(await files.resolve(run, shard, file));
  }
  return [...shards.values()];
}

async function countElements(snapshot: Snapshot, pass: Pass): Promise<number> {
  const cursor = new SnapshotCursor(snapshot, pass);
  try {
    for (let count = 0; ; ) {
      const elements = await cursor.pull(Infinity);
      if (elements.length === 0) return count;
      count += elements.length;
      pass.drop(elements);
    }
  } finally {
    cursor.close();
    pass.close();
  }
}

async function notADataset(files: Volume, uri: string): Promise<never> {
  if (await files.stat(uri).catch(() => null))
    throw new StatusError(
      "NOT_FOUND",
      `${uri}: it is not a saved dataset: it has no ${metadataName}`,
    );
  const cut = uri.lastIndexOf("/") + 1;
  const others = await files.list(uri.slice(0, cut)).catch(() => []);
  throw new StatusError(
    "NOT_FOUND",
    `${uri}: it does not exist${suggesting(uri.slice(cut), others)}`,
  );
}

function requireReadable(
  uri: string,
  columns: readonly Column[],
  excluded: readonly string[],
): void {
  const paths = columns.map(({ path }) => path);
  const unknown = excluded.find((top) => !paths.some((path) => liesUnder(path, top)));
  if (unknown !== undefined)
    throw invalid(
      `${uri}: it has no part ${quote(unknown)} to exclude${suggesting(unknown, paths)}`,
    );
  if (!columns.some(({ spec }) => spec)) {
    const kinds = columns.flatMap(({ kind, isExcluded }) => (isExcluded ? [] : kind));
    const held = [...new Set(kinds)].join(", ") || "nothing";
    throw new StatusError("UNIMPLEMENTED", `${uri}: no tensor can hold what it has: ${held}`);
  }
  const odd = columns.filter(({ spec, isExcluded }) => !spec && !isExcluded);
  if (odd.length === 0) return;
  const parts = odd.slice(0, 20).map(({ path, kind }) => `${quote(path)} (${kind})`);
  const message = `${uri}: no tensor can hold ${parts.join(", ")}; list those in exclude to load the rest`;
  throw new StatusError("UNIMPLEMENTED", message);
}

export async function loadDataset(
  files: Volume,
  given: string,
  account: MemoryAccount,
  signal: AbortSignal,
  excluded: readonly string[] = [],
): Promise<Dataset> {
  const uri = await files.resolve(given);
  const metadataUri = await files.resolve(uri, metadataName);
  const metadata = await readSmall(files, metadataUri, decodeMetadata).catch(
    ifNotFound(() => notADataset(files, uri)),
  );
  if (!metadata.finalized)
    throw damaged(`${metadataUri}: it is cut short, or the save that wrote it did not finish`);
  if (metadata.version !== formatVersion) {
    const message = `${metadataUri}: only version ${formatVersion} can be read, not ${metadata.version}`;
    throw new StatusError("UNIMPLEMENTED", message);
  }
  const run = await files.resolve(uri, metadata.run_id);
  // See `saveDataset` for why a run may have a spec of its own.
  const specUri = await files.resolve(
    (await files.probe(await files.resolve(run, specName))) ? run : uri,
    specName,
  );
  const { structure, columns } = await readSmall(files, specUri, (bytes) =>
    decodeElementSpec(bytes, excluded),
  );
  if (columns.map(({ dtypeNumber }) => dtypeNumber).join() !== metadata.dtype.join())
    throw damaged(`${uri}: ${specName} and ${metadataName} disagree about an element's dtypes`);
  const components = columns.flatMap(({ spec }) => spec ?? []);
  requireReadable(uri, columns, excluded);
  return Dataset.make(account, async (allowance) => {
    const isCounted = metadata.num_elements >= 0;
    const shards = await filesOf(files, run, isCounted, signal);
    const names = [...shards.flat(), ...columns.map(({ name, path }) => name + path)];
    const nameBytes = names.reduce((sum, name) => sum + heapBytesOfComponent + 2 * name.length, 0);
    allowance.charge(0, heapBytesOf(structure) + nameBytes);
    const uncounted = { files, uri, columns, shards, length: null };
    const length = isCounted
      ? metadata.num_elements
      : await countElements(uncounted, new Pass(account, signal));
    const snapshot = { ...uncounted, length };
    const open = (pass: Pass, _turn?: number, from?: number) =>
      after(pass, new SnapshotCursor(snapshot, pass), from);
    const outline = `${length} elements`;
    return { structure, components, length, outline, version: metadata.run_id, depth: 0, open };
  });
}
