/** A folder of bundles, and TensorFlow's `checkpoint` file, which lists them and names the latest. */

import { posix } from "node:path";
import type { StatusError } from "../../../core/status.ts";
import { damaged } from "../../damage.ts";
import type { Volume } from "../../files/volume.ts";
import { blaming, mostIndexBytes, type TensorToSave } from "../checkpoint.ts";
import { nullIfMissing } from "../file-set.ts";
import type { Job } from "../job.ts";
import { withStringNotes } from "../quantized.ts";
import { indexSuffix } from "./entries.ts";
import { removeBundle, writeBundle } from "./writer.ts";

export const listName = "checkpoint";

const mostListBytes = mostIndexBytes / 32;
const numbered = /^(.*)-(\d+)$/;
const ownStem = "ckpt";

const escapes: Readonly<Record<string, string>> = { n: "\n", r: "\r", t: "\t" };

/** C's escapes, which stand for the bytes of UTF-8. `quoted` has a character for each byte. */
function unescaped(quoted: string): string {
  const bytes = quoted.replace(
    /\\(?:([0-7]{1,3})|x([0-9a-f]{1,2})|(.))/gi,
    (_, octal, hex, other) =>
      other
        ? (escapes[other] ?? other)
        : String.fromCharCode(Number.parseInt(octal ?? hex, octal ? 8 : 16)),
  );
  return Buffer.from(bytes, "latin1").toString();
}

/** The paths that a `checkpoint` file lists, oldest first, as far as they can be read. */
export function parseList(bytes: Buffer): { paths: string[]; isWhole: boolean } {
  const lines = bytes
    .toString("latin1")
    .replace(/^\xef\xbb\xbf/, "")
    .split("\n");
  const all = new Set<string>();
  let latest: string | undefined;
  let isWhole = true;
  for (const line of lines) {
    const [, field, , quoted] = /^\s*(\w+)\s*:\s*(["'])(.*)\2\s*(#[^"']*)?$/.exec(line) ?? [];
    if (field === "model_checkpoint_path") latest = unescaped(quoted);
    else if (field === "all_model_checkpoint_paths") all.add(unescaped(quoted));
    else isWhole &&= /^(#|\w+_timestamps?\s*:|$)/.test(line.trim());
  }
  if (!latest) return { paths: [], isWhole: false };
  all.delete(latest);
  return { paths: [...all, latest], isWhole };
}

const stemOf = (name: string) => numbered.exec(name)?.[1];
const stepOf = (name: string) => Number(numbered.exec(name)?.[2]);

/** The names of the folder's bundles, by step. Null if it cannot be listed. */
async function bundlesIn(volume: Volume, folder: string): Promise<string[] | null> {
  const names = await volume.list(folder).catch((error: StatusError) => {
    if (error.code === "UNAVAILABLE") throw error;
    return null;
  });
  const indices = names?.filter((name) => name.endsWith(indexSuffix) && !name.startsWith("."));
  const bundles = indices?.map((name) => name.slice(0, -indexSuffix.length));
  return bundles?.sort((a, b) => (stepOf(a) || 0) - (stepOf(b) || 0)) ?? null;
}

/** Null if there is no list. */
async function readList(volume: Volume, uri: string): Promise<ReturnType<typeof parseList> | null> {
  if (!(await volume.probe(uri))) return null;
  const { paths, isWhole } = await volume.reading(uri, async (file) => {
    const list = parseList(await file.read(0, Math.min(file.size, mostListBytes)));
    return { ...list, isWhole: list.isWhole && file.size <= mostListBytes };
  });
  return paths.some((path) => /\p{Cc}/u.test(path))
    ? { paths: [], isWhole: false }
    : { paths, isWhole };
}

/**
 * Oldest first. If the list is damaged or missing, the bundles' own names stand in for it. A save
 * takes only ours for its series, since it will come to remove them.
 */
async function pathsIn(volume: Volume, folder: string, isSaving = false): Promise<string[]> {
  const uri = await volume.resolve(folder, listName);
  const list = await readList(volume, uri);
  if (list?.isWhole) return list.paths;
  const [bundles, listed] = [await bundlesIn(volume, folder), list?.paths ?? []];
  const own = bundles?.filter((name) => stemOf(name) === ownStem) ?? [];
  // Only its first line, which names the latest, is sure to be in order.
  const latest = listed.slice(-1);
  const found = [...own.filter((name) => name !== latest[0]), ...latest];
  if (found.length > 0 || isSaving || !list) return found;
  if (bundles && new Set(bundles.map((name) => stemOf(name) ?? name)).size <= 1) return bundles;
  const problem = "it has no model_checkpoint_path, so give the prefix of a checkpoint";
  return blaming(uri)(damaged(problem));
}

/** TensorFlow often lists absolute paths, which are wrong once the folder is moved or copied. */
async function prefixOf(volume: Volume, folder: string, path: string): Promise<string> {
  const isAbsolute = /^(\/|\w+:[\\/])/.test(path);
  const beside = await volume.resolve(
    folder,
    isAbsolute ? posix.basename(path.replaceAll("\\", "/")) : path,
  );
  if (!isAbsolute) return beside;
  const [notBeside, notThere] = await volume.exist([beside + indexSuffix, path + indexSuffix]);
  return notBeside && !notThere ? volume.resolve(path) : beside;
}

/** The prefixes, oldest first. A folder that is not there has none. */
export async function listSeries(volume: Volume, folder: string): Promise<string[]> {
  const prefixes = [];
  for (const path of await pathsIn(volume, folder))
    prefixes.push(await prefixOf(volume, folder, path));
  // A refusal must not pass for a run that has not begun.
  if (prefixes.length === 0)
    await volume.stat(await volume.resolve(folder, listName)).catch(nullIfMissing);
  return prefixes;
}

export async function latestIn(volume: Volume, folder: string): Promise<string | null> {
  const latest = (await pathsIn(volume, folder)).at(-1);
  return latest === undefined ? null : prefixOf(volume, folder, latest);
}

/** Saves the bundle `name`, makes it the latest, and only then removes all but the last `keep`. */
export async function addToSeries(
  files: Volume,
  folder: string,
  { name, keep }: { readonly name: string; readonly keep: number },
  tensors: readonly TensorToSave[],
  job: Job,
): Promise<string> {
  const [list, prefix] = [await files.resolve(folder, listName), await files.resolve(folder, name)];
  await files.locking(list, job.signal, async (volume) => {
    const earlier = new Map<string, string>();
    for (const path of await pathsIn(volume, folder, true))
      earlier.set(await prefixOf(volume, folder, path), path);
    earlier.delete(prefix);
    await writeBundle(volume, prefix, withStringNotes(tensors), job);
    const kept = [...earlier, [prefix, name]];
    const dropped = kept.splice(0, Math.max(0, kept.length - keep));
    const lines = [
      `model_checkpoint_path: ${JSON.stringify(name)}\n`,
      ...kept.map(([, path]) => `all_model_checkpoint_paths: ${JSON.stringify(path)}\n`),
    ];
    await volume.writing(list, (write) => write(Buffer.from(lines.join(""))));
    // A bundle in another folder, such as the one that training started from, is not ours.
    const folderOf = (uri: string) => uri.slice(0, uri.lastIndexOf("/"));
    for (const [old] of dropped)
      if (folderOf(old) === folderOf(list)) await removeBundle(volume, old).catch(() => {});
  });
  return prefix;
}
