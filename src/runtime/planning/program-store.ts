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
  for (const folder of ["core", "ir", "ops", "graph", "autodiff", "compiler", "devices"]) {
    const names = await readdir(join(root, folder), { recursive: true });
    const code = names.filter((name) => /(?<!\.d)\.[jt]s$/.test(name)).sort();
    for (const text of await Promise.all(code.map((name) => readFile(join(root, folder, name)))))
      hash.update(text);
  }
  return hash.update(process.versions.v8).digest("hex");
}

export class ProgramStore {
  private readonly disk: DiskCache;
  private identity: Promise<string> | undefined;

  constructor(cacheDirectory: string) {
    this.disk = new DiskCache(cacheDirectory, { folder: "plans", extension: "plan" });
  }

  /** A file that is damaged counts as absent. */
  async load(key: string): Promise<Program[]> {
    const bytes = await this.disk.read(await this.nameOf(key));
    return bytes ? deserialize(bytes) : [];
  }

  /** A failure, as on a full disk, costs only planning again. */
  async save(key: string, programs: readonly Program[]): Promise<void> {
    const write = (path: string) => writeFile(path, serialize(programs.slice(-mostStored)));
    await this.disk.store([await this.nameOf(key)], write, () => {}).catch(() => {});
  }

  private async nameOf(key: string): Promise<string> {
    this.identity ??= compilerIdentity();
    return createHash("sha256")
      .update(await this.identity)
      .update(key)
      .digest("hex");
  }
}
