/** A folder of bundles, and TensorFlow's `checkpoint` file, which lists them and names the latest. */

import { posix } from "node:path";
import { damaged } from "../../damage.ts";
import type { Volume } from "../../files/volume.ts";
import { blaming, mostIndexBytes, requireAtMost, type TensorToSave } from "../checkpoint.ts";
import { nullIfMissing } from "../file-set.ts";
import type { Job } from "../job.ts";
import { inTurn } from "../writing.ts";
import { indexSuffix } from "./entries.ts";
import { removeBundle, writeBundle } from "./writer.ts";

export const listName = "checkpoint";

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

/** The paths that a `checkpoint` file lists, oldest first. */
export function parseList(bytes: Buffer): string[] {
  const lines = bytes
    .toString("latin1")
    .replace(/^\xef\xbb\xbf/, "")
    .split("\n");
  const all = new Set<string>();
  let latest: string | undefined;
  for (const line of lines) {
    const [, field, , quoted] = /^\s*(\w+)\s*:\s*(["'])(.*)\2\s*(#[^"']*)?$/.exec(line) ?? [];
    if (field === "model_checkpoint_path") latest = unescaped(quoted);
    else if (field === "all_model_checkpoint_paths") all.add(unescaped(quoted));
  }
  if (!latest) throw damaged("it has no model_checkpoint_path");
  all.delete(latest);
  return [...all, latest];
}

async function pathsIn(volume: Volume, folder: string): Promise<string[]> {
  const uri = await volume.resolve(folder, listName);
  const paths = await volume
    .reading(uri, async (file) => {
      requireAtMost(file.size, mostIndexBytes / 32, "bytes");
      return parseList(await file.read());
    })
    .catch(blaming(uri))
    .catch(nullIfMissing);
  return paths ?? [];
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
  return prefixes;
}

export async function latestIn(volume: Volume, folder: string): Promise<string | null> {
  const latest = (await pathsIn(volume, folder)).at(-1);
  return latest === undefined ? null : prefixOf(volume, folder, latest);
}

/** Saves the bundle `name`, makes it the latest, and only then removes all but the last `keep`. */
export async function addToSeries(
  volume: Volume,
  folder: string,
  { name, keep }: { readonly name: string; readonly keep: number },
  tensors: readonly TensorToSave[],
  job: Job,
): Promise<string> {
  const [list, prefix] = [
    await volume.resolve(folder, listName),
    await volume.resolve(folder, name),
  ];
  await inTurn(list, async () => {
    const earlier = new Map<string, string>();
    for (const path of await pathsIn(volume, folder))
      earlier.set(await prefixOf(volume, folder, path), path);
    earlier.delete(prefix);
    await writeBundle(volume, prefix, tensors, job);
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
