/** Programs on disk, so that a server that has restarted need not plan the same graphs again. */

import { createHash } from "node:crypto";
import { readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { deserialize, serialize } from "node:v8";
import type { Program } from "../../compiler/program.ts";
import { DiskCache } from "../../devices/disk-cache.ts";

/** Of one form. Each is written again whenever the family gains another. */
const mostStored = 4;

/** A stored program is good only for the very code that made it, whatever its version says. */
async function compilerIdentity(): Promise<string> {
  const [root, hash] = [fileURLToPath(new URL("../..", import.meta.url)), createHash("sha256")];
  for (const folder of [
    "core",
    "ir",
    "ops",
    "graph",
    "autodiff",
    "transforms",
    "compiler",
    "devices",
    "runtime",
  ]) {
    const names = await readdir(join(root, folder), { recursive: true });
    const code = names.filter((name) => /(?<!\.d)\.[jt]s$/.test(name)).sort();
    for (const text of await Promise.all(code.map((name) => readFile(join(root, folder, name)))))
      hash.update(text);
  }
  return hash.update(process.versions.v8).digest("hex");
}

export class ProgramStore {
  readonly disk: DiskCache;
  /** Taken at the start, while the files are those that were loaded. Without it, nothing is kept. */
  private readonly identity = compilerIdentity().catch(() => undefined);

  constructor(cacheDirectory: string) {
    this.disk = new DiskCache(cacheDirectory, { folder: "plans", extension: "plan" });
  }

  /** A file that is damaged, or is another's, counts as absent. */
  async load(key: string): Promise<Program[]> {
    const name = await this.nameOf(key);
    const bytes = name && (await this.disk.read(name));
    const [storedAs, programs] = bytes ? deserialize(bytes) : [];
    return bytes && storedAs === name ? programs : [];
  }

  /** A failure, as on a full disk, costs only planning again. */
  async save(key: string, programs: readonly Program[]): Promise<void> {
    const name = await this.nameOf(key);
    const write = (path: string) => writeFile(path, serialize([name, programs.slice(-mostStored)]));
    if (name) await this.disk.store([name], write, () => {}).catch(() => {});
  }

  private async nameOf(key: string): Promise<string | undefined> {
    const identity = await this.identity;
    return identity && createHash("sha256").update(identity).update(key).digest("hex");
  }
}
