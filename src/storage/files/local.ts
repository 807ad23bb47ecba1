/** `file://`. Symbolic links are followed only as far as they stay inside the root. */

import { randomUUID } from "node:crypto";
import type { BigIntStats } from "node:fs";
import {
  constants,
  lstat,
  mkdir,
  open,
  readdir,
  realpath,
  rename,
  rm,
  rmdir,
  stat,
  unlink,
} from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { LRUCache } from "lru-cache";
import { type StatusCode, StatusError } from "../../core/status.ts";
import {
  type FileFacts,
  type FileReader,
  type FileSystem,
  type FileWriter,
  folder,
} from "./file-system.ts";

const partialPrefix = ".tensorwire-partial-";
/** A partial file that is this old was left by a server that was killed. */
const abandonedAfterMs = 60 * 60 * 1000;
/** The system reads no more in one call. */
const longestRead = 1 << 30;

const meanings: Readonly<Record<string, readonly [StatusCode, string]>> = {
  ENOENT: ["NOT_FOUND", "it does not exist"],
  ENOTDIR: ["FAILED_PRECONDITION", "a file is in the place of one of its folders"],
  EEXIST: ["FAILED_PRECONDITION", "a file is in the place of one of its folders"],
  EISDIR: ["FAILED_PRECONDITION", "it is a folder"],
  ENOTEMPTY: ["FAILED_PRECONDITION", "the folder is not empty"],
  ELOOP: ["FAILED_PRECONDITION", "its links go round in a circle"],
  ENAMETOOLONG: ["INVALID_ARGUMENT", "the name is too long"],
  EACCES: ["PERMISSION_DENIED", "the server's user may not do that"],
  EPERM: ["PERMISSION_DENIED", "the server's user may not do that"],
  EROFS: ["PERMISSION_DENIED", "the disk is read-only"],
  ENOSPC: ["RESOURCE_EXHAUSTED", "the disk is full"],
  EDQUOT: ["RESOURCE_EXHAUSTED", "the disk quota is used up"],
  EFBIG: ["RESOURCE_EXHAUSTED", "the file is larger than the system allows"],
};

const codeOf = (error: unknown): string => (error as NodeJS.ErrnoException).code ?? "";

function translated(error: unknown): never {
  if (error instanceof StatusError) throw error;
  const [code, message] = meanings[codeOf(error)] ?? [
    "UNAVAILABLE",
    `the disk gave ${codeOf(error)}`,
  ];
  throw new StatusError(code, message);
}

const ifMissing =
  <T>(value: T) =>
  (error: unknown): T =>
    codeOf(error) === "ENOENT" ? value : translated(error);

const signatureOf = ({ ino, size, mtimeNs }: BigIntStats): string => `${ino} ${size} ${mtimeNs}`;

/** Where the path leads, even if its end does not exist yet. */
async function resolved(path: string): Promise<string> {
  const real = await realpath(path).catch(ifMissing(null));
  return real ?? join(await resolved(dirname(path)), basename(path));
}

const swept = new LRUCache<string, true>({ max: 1024, ttl: abandonedAfterMs });

async function sweep(directory: string): Promise<void> {
  if (swept.has(directory)) return;
  swept.set(directory, true);
  for (const name of await readdir(directory)) {
    if (!name.startsWith(partialPrefix)) continue;
    const { mtimeMs } = await lstat(join(directory, name));
    if (Date.now() - mtimeMs > abandonedAfterMs) await unlink(join(directory, name));
  }
}

/** A rename outlasts a power cut only once its folder has been flushed. */
async function renameDurably(from: string, to: string): Promise<void> {
  await rename(from, to);
  const directory = await open(dirname(to));
  await directory.sync().finally(() => directory.close());
}

export class LocalFileSystem implements FileSystem {
  constructor(private readonly root: string) {}

  async stat(path: string): Promise<FileFacts | null> {
    const facts = await stat(await this.locate(path), { bigint: true }).catch(ifMissing(null));
    if (!facts || facts.isDirectory()) return facts && folder;
    // Opening a pipe could wait for ever.
    if (!facts.isFile()) throw new StatusError("FAILED_PRECONDITION", "it is not a regular file");
    return { kind: "file", size: Number(facts.size), signature: signatureOf(facts) };
  }

  async open(path: string): Promise<FileReader> {
    const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
    const file = await open(await this.locate(path), flags).catch(translated);
    const facts = await file.stat({ bigint: true });
    return {
      size: Number(facts.size),
      signature: signatureOf(facts),
      async read(offset, into) {
        for (let done = 0; done < into.length; ) {
          const length = Math.min(longestRead, into.length - done);
          const { bytesRead } = await file
            .read(into, done, length, offset + done)
            .catch(translated);
          if (bytesRead === 0)
            throw new StatusError("DATA_LOSS", "it was cut short while it was read");
          done += bytesRead;
        }
      },
      close: () => file.close(),
    };
  }

  async list(path: string): Promise<string[]> {
    const names = await readdir(await this.locate(path)).catch(ifMissing([]));
    return names.filter((name) => !name.startsWith(partialPrefix));
  }

  async create(path: string): Promise<FileWriter> {
    const target = await this.placeFor(path);
    await sweep(dirname(target)).catch(() => {});
    const partial = join(dirname(target), partialPrefix + randomUUID());
    const file = await open(partial, "wx").catch(translated);
    return {
      write: (bytes) => file.writeFile(bytes).catch(translated),
      commit: () =>
        file
          .sync()
          .then(() => file.close())
          .then(() => renameDurably(partial, target))
          .catch(translated),
      abandon: async () =>
        void (await Promise.allSettled([file.close(), rm(partial, { force: true })])),
    };
  }

  async remove(path: string): Promise<void> {
    const target = await this.entry(path);
    if (!(await lstat(target).catch(translated)).isDirectory())
      return unlink(target).catch(translated);
    for (const name of await readdir(target).catch(translated)) {
      if (name.startsWith(partialPrefix)) await rm(join(target, name), { force: true });
    }
    return rmdir(target).catch(translated);
  }

  async removeLink(path: string): Promise<boolean> {
    const target = await this.entry(path);
    const isLink = (await lstat(target).catch(ifMissing(null)))?.isSymbolicLink() ?? false;
    if (isLink) await unlink(target).catch(translated);
    return isLink;
  }

  async rename(from: string, to: string): Promise<void> {
    await renameDurably(await this.entry(from), await this.placeFor(to)).catch(translated);
  }

  private async placeFor(path: string): Promise<string> {
    const target = await this.locate(path);
    await mkdir(dirname(target), { recursive: true }).catch(translated);
    return target;
  }

  /** The name itself, where it is a link. */
  private async entry(path: string): Promise<string> {
    return join(await this.locate(dirname(path)), basename(path));
  }

  private async locate(path: string): Promise<string> {
    const [root, real] = await Promise.all([this.root, join(this.root, path)].map(resolved));
    if (real === root || real.startsWith(join(root, "/"))) return real;
    throw new StatusError("PERMISSION_DENIED", "a link leads out of the storage root");
  }
}
