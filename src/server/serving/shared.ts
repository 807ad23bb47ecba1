/** The functions that tenants have shared. Of the others, a caller learns nothing. */

import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { LRUCache } from "lru-cache";
import type { StatusError } from "../../core/status.ts";
import type { OpenFile } from "../../storage/files/file.ts";
import { functionFormat } from "../../storage/functions/format.ts";
import {
  type FunctionStore,
  noSuchFunction,
  type StoredVersion,
} from "../../storage/functions/store.ts";
import { readHead } from "../../storage/sealed.ts";

/** Where a function's versions are found. */
export interface Shelf {
  find(name: string, version?: number): Promise<StoredVersion>;
  /** The caller closes it. */
  open(name: string, version: number): Promise<OpenFile>;
}

export const shelfOf = (store: FunctionStore): Shelf => ({
  find: (name, version) => store.find(name, version),
  open: async (name, version) => store.files.open((await store.find(name, version)).uri),
});

async function isShared(file: OpenFile): Promise<boolean> {
  const { header } = await readHead(file, functionFormat);
  const script = new URL("shared-flag.js", import.meta.url);
  const options = {
    workerData: header,
    transferList: [header.buffer as ArrayBuffer],
    execArgv: [],
  };
  return (await once(new Worker(script, options), "message"))[0];
}

/** Its names are `TENANT:NAME`. */
export class SharedFunctions implements Shelf {
  private readonly verdicts = new LRUCache<string, boolean>({ max: 4096 });

  constructor(private readonly storeOf: (tenant: string) => FunctionStore | undefined) {}

  find(name: string, version?: number): Promise<StoredVersion> {
    return this.asking(name, async (shelf, own) => {
      const stored = await shelf.find(own, version);
      if (!this.verdicts.get(`${stored.uri} ${stored.signature}`))
        await (await this.open(name, stored.version)).close();
      return stored;
    });
  }

  open(name: string, version: number): Promise<OpenFile> {
    return this.asking(name, async (shelf, own) => {
      const file = await shelf.open(own, version);
      const key = `${file.uri} ${file.signature}`;
      try {
        if (!this.verdicts.has(key)) this.verdicts.set(key, await isShared(file));
        if (this.verdicts.get(key)) return file;
        throw noSuchFunction(name);
      } catch (error) {
        await file.close();
        throw error;
      }
    });
  }

  private async asking<T>(
    name: string,
    ask: (shelf: Shelf, own: string) => Promise<T>,
  ): Promise<T> {
    const cut = name.indexOf(":");
    const store = this.storeOf(name.slice(0, cut).toLowerCase());
    try {
      if (store) return await ask(shelfOf(store), name.slice(cut + 1));
    } catch (error) {
      if ((error as StatusError).code === "UNAVAILABLE")
        throw noSuchFunction(name).within("its storage is unavailable");
    }
    throw noSuchFunction(name);
  }
}
