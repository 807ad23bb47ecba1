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

function isSound(path: string): boolean {
  try {
    const bytes = readFileSync(path);
    return checksum(bytes.subarray(0, -checksumBytes)).equals(bytes.subarray(-checksumBytes));
  } catch {
    return false;
  }
}

export function defaultCacheDirectory(): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "tensorwire");
}

function requirePrivate(path: string): void {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  const { uid, mode } = statSync(path);
  if (uid !== process.getuid?.() || mode & 0o022)
    throw new Error(`other users can write to ${path}`);
}

export class DiskCache {
  /** Where new kernels go. */
  directory: string;
  /** Why that is not the requested folder, in which case new kernels last only for this process. */
  problem: string | undefined;
  /** A read-only folder still serves the kernels that it has. */
  private readonly searched = new Set<string>();
  private writes = 0;

  constructor(
    parent: string,
    private readonly limit = defaultLimit,
  ) {
    this.directory = resolve(parent, "kernels");
    this.ensureWritable();
  }

  /** The path of a sound library stored under `key`, if there is one. */
  find(key: string): string | undefined {
    const path = [...this.searched].map((folder) => join(folder, `${key}.so`)).find(isSound);
    const now = new Date();
    if (path) utimes(path, now, now, () => {});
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
    this.ensureWritable();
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

  /** The folder may also go bad while the server runs. */
  private ensureWritable(): void {
    try {
      this.searched.delete(this.directory);
      requirePrivate(this.directory);
      this.searched.add(this.directory);
      accessSync(this.directory, constants.W_OK);
    } catch (error) {
      const spare = mkdtempSync(join(tmpdir(), "tensorwire-"));
      process.once("exit", () => rmSync(spare, { recursive: true, force: true }));
      [this.directory, this.problem] = [spare, (error as Error).message];
      this.searched.add(spare);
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
