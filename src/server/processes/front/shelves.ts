/** Reads workers the functions that are not their tenants' own: shared ones, and each `--model`. */

import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { StatusError } from "../../../core/status.ts";
import { MemoryAccount } from "../../../runtime/memory-account.ts";
import type { OpenFile } from "../../../storage/files/file.ts";
import type { StorageRoots } from "../../../storage/files/roots.ts";
import { FunctionStore, noSuchFunction } from "../../../storage/functions/store.ts";
import { functionsIn } from "../../../storage/tenant-storage.ts";
import type { NamedModel } from "../../serving/models.ts";
import { SharedFunctions, shelfOf } from "../../serving/shared.ts";
import type { Tokens } from "../../tenants/tokens.ts";
import type { Services, WorkerProcess } from "./worker-process.ts";

type ShelfServices = Pick<
  Services,
  "functionsChanged" | `${"find" | "open" | "read" | "close"}Shared`
>;

export class Shelves {
  private readonly stores = new Map<string, FunctionStore>();
  private readonly shared = new SharedFunctions((tenant) => this.storeOf(tenant));
  private readonly models = new Map<string, OpenFile>();
  private readonly opened = new Map<WorkerProcess, Map<number, OpenFile>>();
  private lastId = 0;

  constructor(
    private readonly roots: StorageRoots,
    private readonly tokens: Tokens,
  ) {}

  /** A model is imported once, by `store`. Its file stays open here, and has no name on the disk. */
  async stockModels(
    models: readonly NamedModel[],
    parent: string,
    store: (folder: string) => Promise<void>,
  ): Promise<void> {
    const folder = await mkdtemp(join(parent, ".models-"));
    try {
      await store(folder);
      const shelf = shelfOf(functionsIn(folder));
      for (const [at, { name }] of models.entries())
        this.models.set(name, await shelf.open(`${at}`, 1));
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }

  servicesFor(worker: WorkerProcess): ShelfServices {
    const files = new Map<number, OpenFile>();
    this.opened.set(worker, files);
    return {
      functionsChanged: () => void this.stores.delete(worker.tenant as string),
      findShared: async (name, version = undefined) => {
        const model = this.models.get(name);
        if (!model) return this.shared.find(name, version);
        if ((version ?? 1) !== 1) throw noSuchFunction(name);
        return { version: 1, uri: model.uri, signature: model.signature };
      },
      openShared: async (name, version) => {
        const file = this.models.get(name) ?? (await this.shared.open(name, version));
        files.set(++this.lastId, file);
        return { id: this.lastId, uri: file.uri, size: file.size, signature: file.signature };
      },
      readShared: async (id, offset, length) => {
        const file = files.get(id);
        if (!file) throw new StatusError("NOT_FOUND", "the function's file is not open");
        return file.read(offset, length);
      },
      closeShared: (id) => this.close(files, id),
    };
  }

  forget(worker: WorkerProcess): void {
    const files = this.opened.get(worker) ?? new Map();
    for (const id of files.keys()) this.close(files, id).catch(() => {});
    this.opened.delete(worker);
  }

  private async close(files: Map<number, OpenFile>, id: number): Promise<void> {
    const file = files.get(id);
    files.delete(id);
    if (![...this.models.values()].includes(file as OpenFile)) await file?.close();
  }

  private storeOf(tenant: string): FunctionStore | undefined {
    if (!this.tokens.has(tenant)) return undefined;
    const account = new MemoryAccount("the front's memory", Infinity);
    const store =
      this.stores.get(tenant) ?? new FunctionStore(this.roots.lastingVolumeOf(tenant, account));
    this.stores.set(tenant, store);
    return store;
  }
}
