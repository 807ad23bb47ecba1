/**
 * Compiled libraries or plans on disk. The folder is private, since its files are run as code. Each file ends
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
  statfsSync,
  statSync,
  utimes,
} from "node:fs";
import { appendFile, link, readdir, readFile, rename, rm, stat } from "node:fs/promises";
import { homedir, tmpdir } from "node:os";
import { join, resolve } from "node:path";

const checksumBytes = 32;
const defaultLimit = 256 << 20;
const writesBetweenPrunes = 64;

/** A compile takes far less, but others may be writing too. */
const leastFreeBytes = 8 << 20;

/** Where files go while the cache's disk takes none. The second is memory. */
export const scratchFolders = [tmpdir(), "/dev/shm"];

function hasRoom(folder: string): boolean {
  try {
    const { bavail, bsize, blocks } = statfsSync(folder);
    accessSync(folder, constants.W_OK);
    // A file system with no limit has no blocks.
    return blocks === 0 || bavail * bsize >= leastFreeBytes;
  } catch {
    return false;
  }
}

const checksum = (bytes: Uint8Array): Buffer => createHash("sha256").update(bytes).digest();

/** What comes before the checksum, if that is right. */
function contentsOf(file: Buffer): Buffer | undefined {
  const contents = file.subarray(0, -checksumBytes);
  return checksum(contents).equals(file.subarray(-checksumBytes)) ? contents : undefined;
}

function isSound(path: string): boolean {
  try {
    return contentsOf(readFileSync(path)) !== undefined;
  } catch {
    return false;
  }
}

function markUsed(path: string): void {
  const now = new Date();
  utimes(path, now, now, () => {});
}

export interface DiskCacheOptions {
  readonly folder?: string;
  readonly extension?: string;
  /** In bytes. */
  readonly limit?: number;
}

export function defaultCacheDirectory(): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "tensorwire");
}

export function requirePrivate(path: string): void {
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

  private readonly limit: number;
  private readonly extension: string;
  private readonly folder: string;

  constructor(parent: string, options: DiskCacheOptions = {}) {
    [this.limit, this.extension] = [options.limit ?? defaultLimit, options.extension ?? "so"];
    this.folder = options.folder ?? "kernels";
    this.directory = resolve(parent, this.folder);
    this.ensureWritable();
  }

  moveTo(parent: string, { readsEarlier = false } = {}): void {
    if (!readsEarlier) this.searched.clear();
    this.problem = undefined;
    this.directory = resolve(parent, this.folder);
    this.ensureWritable();
  }

  /** The path of a sound library stored under `key`, if there is one. */
  find(key: string): string | undefined {
    const path = [...this.searched].map((folder) => this.pathOf(key, folder)).find(isSound);
    if (path) markUsed(path);
    return path;
  }

  /** The contents of a sound file stored under `key`, if there is one. */
  async read(key: string): Promise<Buffer | undefined> {
    for (const path of [...this.searched].map((folder) => this.pathOf(key, folder))) {
      const contents = await readFile(path).then(contentsOf, () => undefined);
      if (!contents) continue;
      markUsed(path);
      return contents;
    }
    return undefined;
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
      if (!hasRoom(this.directory)) throw new Error(`the disk of ${this.directory} is full`);
    } catch (error) {
      const parent = scratchFolders.find(hasRoom);
      if (parent === undefined) return;
      const spare = mkdtempSync(join(parent, "tensorwire-"));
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

  private pathOf(key: string, folder = this.directory): string {
    return join(folder, `${key}.${this.extension}`);
  }
}
