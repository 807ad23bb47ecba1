/** The files that one checkpoint holds open, so that it goes on reading the version that it found. */

import { StatusError } from "../../core/status.ts";
import type { OpenFile } from "../files/file.ts";
import type { Volume } from "../files/volume.ts";
import type { Job } from "./job.ts";

export class FileSet {
  private readonly files: OpenFile[] = [];

  constructor(readonly volume: Volume) {}

  async open(uri: string): Promise<OpenFile> {
    const file = await this.volume.open(uri);
    this.files.push(file);
    return file;
  }

  /** Changes whenever one of the files does. */
  get version(): string {
    const versions = this.files.map(({ uri, size, signature }) => `${uri} ${size} ${signature}`);
    return versions.sort().join("\n");
  }

  /**
   * Whether the files are of one save. The index, which was opened first, is looked at first: if the
   * others are unchanged after that, it named those very files.
   */
  async areCurrent(job: Job): Promise<boolean> {
    let changed = 0;
    const check = async ({ uri, signature }: OpenFile) => {
      const facts = await this.volume.probe(uri);
      if (!facts || (signature && facts.signature !== signature)) changed++;
    };
    for (const files of [this.files.slice(0, 1), this.files.slice(1)])
      await job.forEach(files, 4, check);
    return changed === 0;
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.files.splice(0).map((file) => file.close()));
  }
}

export function nullIfMissing(error: unknown): null {
  if (error instanceof StatusError && error.code === "NOT_FOUND") return null;
  throw error;
}

/** Of a URI as `Volume.resolve` gives it. The name is free of the URI's escapes. */
export function splitUri(uri: string): [folder: string, name: string] {
  const cut = uri.lastIndexOf("/") + 1;
  const name = uri.slice(cut);
  return [uri.slice(0, cut), /^(file|https):/.test(uri) ? decodeURIComponent(name) : name];
}

/** Clears up after a save, which has succeeded even if this cannot. */
export async function removeWhere(
  volume: Volume,
  folder: string,
  isStale: (name: string) => boolean,
): Promise<void> {
  for (const name of (await volume.list(folder).catch(() => [])).filter(isStale))
    await volume.remove(await volume.resolve(folder, name)).catch(() => {});
}
