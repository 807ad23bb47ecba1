/** The disk cache of `hf://`: whole files by key, of which the least recently used make room. */

import { createHash, randomUUID } from "node:crypto";
import { readdir, readFile, rename, rm, stat, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { formatByteSize, parseByteSize } from "../../core/byte-size.ts";
import { StatusError } from "../../core/status.ts";
import { requirePrivate } from "../../devices/disk-cache.ts";
import type { FileReader, Root } from "./file-system.ts";
import { LocalFileSystem } from "./local.ts";

const mostFiles = 4096;

export const cacheLimitOf = ({ options }: Root): number => parseByteSize(options.cache ?? "32G");

/** Callers that want one file share its download. */
const filling = new Map<string, Promise<void>>();

export class HubCache {
  constructor(
    private readonly folder: string,
    private readonly mostBytes: number,
  ) {
    try {
      // Whoever could write here could change a model's weights.
      requirePrivate(folder);
    } catch (error) {
      const message = `hf:// needs a --cache-dir of the server's own: ${(error as Error).message}`;
      throw new StatusError("FAILED_PRECONDITION", message);
    }
  }

  /** `download` gives the file's `size` bytes, if they are not here yet. */
  async open(
    key: string,
    size: number,
    download: () => AsyncIterable<Uint8Array>,
  ): Promise<FileReader> {
    const path = this.pathOf(key);
    if (size > this.mostBytes)
      throw new StatusError(
        "RESOURCE_EXHAUSTED",
        `it is larger than the disk cache's ${formatByteSize(this.mostBytes)}; raise the root's cache=`,
      );
    const fill = async () => {
      if ((await stat(path).catch(() => null))?.size !== size)
        await this.put(path, size, download());
      // The cache may be read-only.
      await utimes(path, new Date(), new Date()).catch(() => {});
    };
    if (!filling.has(path))
      filling.set(
        path,
        fill().finally(() => filling.delete(path)),
      );
    await filling.get(path);
    return new LocalFileSystem(this.folder).open(nameOf(key));
  }

  /** Undefined if there is none. */
  recall(key: string): Promise<string | undefined> {
    return readFile(this.pathOf(key), "utf8").catch(() => undefined);
  }

  async note(key: string, text: string): Promise<void> {
    if ((await this.recall(key)) !== text) await this.put(this.pathOf(key), text.length, text);
  }

  private pathOf(key: string): string {
    return join(this.folder, nameOf(key));
  }

  private async put(path: string, size: number, contents: AsyncIterable<Uint8Array> | string) {
    await this.makeRoom(size);
    const partial = `${path}.${randomUUID()}`;
    try {
      await writeFile(partial, contents, { flush: true });
      await rename(partial, path);
    } finally {
      await rm(partial, { force: true });
    }
  }

  private async makeRoom(needed: number): Promise<void> {
    const paths = (await readdir(this.folder)).map((name) => join(this.folder, name));
    const facts = await Promise.all(paths.map((path) => stat(path).catch(() => null)));
    const files = facts.flatMap((each, at) => (each ? [{ ...each, path: paths[at] }] : []));
    let total = needed;
    for (const [rank, { path, size }] of files.sort((a, b) => b.mtimeMs - a.mtimeMs).entries()) {
      if (total + size > this.mostBytes || rank >= mostFiles) await rm(path, { force: true });
      else total += size;
    }
  }
}

const nameOf = (key: string): string => createHash("sha256").update(key).digest("hex");
