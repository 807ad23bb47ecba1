/**
 * Compiled libraries on disk. The folder is private, since its files are run as code. Each file ends
 * with its own checksum, because loading a truncated library would crash the process.
 */

import { createHash, randomUUID } from "node:crypto";
import {
  accessSync,
  constants,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  statSync,
  utimes,
} from "node:fs";
import { appendFile, link, readdir, readFile, rename, rm, stat } from "node:fs/promises";
import { homedir, tmpdir } from "node:os";
import { join, resolve } from "node:path";

const checksumBytes = 32;
const defaultLimit = 256 << 20;
const writesBetweenPrunes = 64;

const checksum = (bytes: Uint8Array): Buffer => createHash("sha256").update(bytes).digest();

export function defaultCacheDirectory(): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "tensorwire");
}

function privateDirectory(path: string): string {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  accessSync(path, constants.R_OK | constants.W_OK);
  const { uid, mode } = statSync(path);
  if (uid !== process.getuid?.() || mode & 0o022)
    throw new Error(`other users can write to ${path}`);
  return path;
}

export class DiskCache {
  readonly directory: string;
  /** Why the requested folder is not in use, in which case kernels last only for this process. */
  readonly problem: string | undefined;
  private writes = 0;

  constructor(
    parent: string,
    private readonly limit = defaultLimit,
  ) {
    try {
      this.directory = privateDirectory(resolve(parent, "kernels"));
    } catch (error) {
      this.problem = (error as Error).message;
      this.directory = mkdtempSync(join(tmpdir(), "tensorwire-"));
      process.once("exit", () => rmSync(this.directory, { recursive: true, force: true }));
    }
  }

  /** The path of a sound library stored under `key`, if there is one. */
  find(key: string): string | undefined {
    const path = this.pathOf(key);
    try {
      const bytes = readFileSync(path);
      if (!checksum(bytes.subarray(0, -checksumBytes)).equals(bytes.subarray(-checksumBytes)))
        return undefined;
    } catch {
      return undefined;
    }
    const now = new Date();
    utimes(path, now, now, () => {});
    return path;
  }

  /**
   * Stores one library under every key. `use` gets it by a path of its own, which no other server
   * that shares the folder will replace.
   */
  async store<T>(
    keys: readonly string[],
    build: (path: string) => Promise<void>,
    use: (path: string) => T,
  ): Promise<T> {
    privateDirectory(this.directory);
    const built = this.pathOf(`new-${randomUUID()}`);
    try {
      await build(built);
      await appendFile(built, checksum(await readFile(built)));
      const result = use(built);
      await Promise.all(keys.map((key) => this.publish(built, key)));
      return result;
    } finally {
      await rm(built, { force: true });
      if (this.writes++ % writesBetweenPrunes === 0) await this.prune();
    }
  }

  /** Removes the least recently used libraries until the rest fit the limit. */
  async prune(): Promise<void> {
    const paths = (await readdir(this.directory)).map((name) => join(this.directory, name));
    const stats = await Promise.all(paths.map((path) => stat(path).catch(() => null)));
    const files = stats.flatMap((facts, index) => (facts ? [{ path: paths[index], facts }] : []));
    let total = 0;
    for (const { path, facts } of files.sort((a, b) => b.facts.mtimeMs - a.facts.mtimeMs)) {
      total += facts.size / facts.nlink;
      if (total > this.limit) await rm(path, { force: true });
    }
  }

  /** A failure costs only a later compile, as on a file system without hard links. */
  private async publish(built: string, key: string): Promise<void> {
    const staged = `${built}.${key}`;
    await link(built, staged)
      .then(() => rename(staged, this.pathOf(key)))
      .catch(() => rm(staged, { force: true }));
  }

  private pathOf(key: string): string {
    return join(this.directory, `${key}.so`);
  }
}
