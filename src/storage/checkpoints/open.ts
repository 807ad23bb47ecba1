/** Finds what a URI means, and opens it in its format. */

import { invalid, StatusError } from "../../core/status.ts";
import { damaged } from "../damage.ts";
import type { OpenFile } from "../files/file.ts";
import type { Volume } from "../files/volume.ts";
import { anySuffix, indexSuffix } from "./bundle/entries.ts";
import { readBundle } from "./bundle/reader.ts";
import { latestIn, listName } from "./bundle/series.ts";
import {
  blamed,
  blaming,
  byName,
  type Checkpoint,
  type Contents,
  type Format,
  suggesting,
} from "./checkpoint.ts";
import { FileSet, nullIfMissing, splitUri } from "./file-set.ts";
import { ggufMagic, readGguf } from "./gguf/reader.ts";
import type { Job } from "./job.ts";
import { npyMagic, readNpy, unnamed } from "./npy.ts";
import { readNpz, zipMagic } from "./npz.ts";
import { withoutStringNotes } from "./quantized.ts";
import { readSafetensors } from "./safetensors.ts";
import { readShards } from "./sharded-safetensors.ts";

export interface OpenCheckpoint extends Checkpoint {
  /** Changes whenever one of its files does. */
  readonly version: string;
  close(): Promise<void>;
}

type Found = readonly [format: Format, uri: string, contents: Contents];

const mostTries = 5;

/** Where a folder with no `checkpoint` file keeps its weights: as model hubs do, or a SavedModel. */
const usualNames = [
  "model.safetensors.index.json",
  "model.safetensors",
  "variables/variables.index",
];

async function readFile(file: OpenFile, files: FileSet, job: Job): Promise<Found> {
  const { uri } = file;
  const start = await file.read(0, Math.min(file.size, 32));
  const startsWith = (magic: Uint8Array) => start.subarray(0, magic.length).equals(magic);
  const extension = /\.(\w+)$/.exec(uri)?.[1].toLowerCase();
  if (startsWith(Buffer.from("version https://git-lfs")))
    throw damaged("it is a Git LFS pointer and not the file itself; run `git lfs pull`");
  if (startsWith(ggufMagic)) return ["gguf", uri, await readGguf(file, job)];
  // Contents count for more than a name, and any two bytes can start a safetensors file.
  if (start.toString("latin1", 5, 9) === "\0\0\0{")
    return ["safetensors", uri, await readSafetensors(file)];
  if (start[0] === 0x80 && start[1] >= 2 && start[1] <= 5 && extension !== "safetensors")
    throw invalid("it is a pickle, which could run code; save it as safetensors");
  if (startsWith(zipMagic)) return ["npz", uri, { tensors: await readNpz(file, job) }];
  if (startsWith(npyMagic) || extension === "npy")
    return ["npy", uri, { tensors: [await readNpy(file).catch(blaming(uri, unnamed))] }];
  if (extension === "npz") return ["npz", uri, { tensors: await readNpz(file, job) }];
  if (extension === "gguf") return ["gguf", uri, await readGguf(file, job)];
  if (extension === "json") return ["safetensors", uri, await readShards(file, files, job)];
  if (extension === "safetensors") return ["safetensors", uri, await readSafetensors(file)];
  throw damaged(
    "it is not a safetensors, GGUF, .npy or .npz file, or part of a TensorFlow checkpoint",
  );
}

async function notFound(volume: Volume, uri: string): Promise<StatusError> {
  const [folder, name] = splitUri(uri);
  const names = (await volume.list(folder).catch(() => [])).map((x) => x.replace(anySuffix, ""));
  const others = new Set(names.filter((other) => other !== name));
  const problem = names.includes(name) ? `its ${indexSuffix} file is missing` : "it does not exist";
  return new StatusError("NOT_FOUND", `${uri}: ${problem}${suggesting(name, others)}`);
}

/** Only an outage leaves it open whether a guessed name is there. */
function nullIfBlocked(error: StatusError): null {
  if (error.code === "UNAVAILABLE") throw error;
  return null;
}

async function find(uri: string, files: FileSet, job: Job): Promise<Found> {
  const { volume } = files;
  const bundleAt = async (prefix: string): Promise<Found> => [
    "tensorflow",
    prefix,
    await withoutStringNotes(await readBundle(prefix, files, job), job),
  ];
  const isThere = async (other: string) =>
    (await volume.probe(other).catch(nullIfBlocked))?.kind === "file";
  const facts = await volume.probe(uri);
  const [parent, name] = splitUri(uri);
  if (facts?.kind === "file" && anySuffix.test(uri)) return bundleAt(uri.replace(anySuffix, ""));
  if (facts?.kind === "file" && name !== listName)
    return readFile(await files.open(uri), files, job).catch(blaming(uri));
  if (await isThere(uri + indexSuffix)) return bundleAt(uri);
  // A web server cannot say that something is a folder, so what is missing is tried as one too.
  const folder = facts?.kind === "file" ? parent : uri;
  const latest = await latestIn(volume, folder);
  if (latest !== null) return bundleAt(latest);
  for (const usual of usualNames) {
    const inside = await volume.resolve(folder, usual);
    if (await isThere(inside)) return find(inside, files, job);
  }
  if (!facts && !(await volume.stat(uri).catch(nullIfMissing))) throw await notFound(volume, uri);
  const message = `${uri}: the folder has none of ${[listName, ...usualNames].join(", ")}`;
  throw new StatusError("NOT_FOUND", message);
}

/** Reads the names, dtypes and shapes, and no values. */
export async function openCheckpoint(
  volume: Volume,
  given: string,
  job: Job,
): Promise<OpenCheckpoint> {
  const resolved = await volume.resolve(given);
  for (let tries = 0; tries < mostTries; tries++) {
    const files = new FileSet(volume);
    try {
      const [format, uri, found] = await find(resolved, files, job);
      const tensors = blamed(uri, undefined, () => byName(found.tensors));
      const { metadata = {} } = found;
      const isOneFile = format !== "tensorflow" && !/\.json$/i.test(uri);
      if (isOneFile || (await files.areCurrent(job)))
        return {
          format,
          uri,
          tensors,
          metadata,
          version: files.version,
          close: () => files.close(),
        };
    } catch (error) {
      await files.close();
      throw error;
    }
    await files.close();
  }
  throw new StatusError("ABORTED", `${resolved}: it is replaced again and again; try later`);
}
