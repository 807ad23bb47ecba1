/** The tenants' workers, and the spare from which the next one starts. */

import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import type { Socket } from "node:net";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import type { FastifyBaseLogger } from "fastify";
import { DiskCache, scratchFolders } from "../../../devices/disk-cache.ts";
import type { StorageRoots } from "../../../storage/files/roots.ts";
import { limitsFrom } from "../../limits.ts";
import { restarting } from "../../operations/activity.ts";
import type { Samples } from "../../operations/metrics.ts";
import type { Past } from "../../session/session-ids.ts";
import type { Settings } from "../../settings.ts";
import type { Tokens } from "../../tenants/tokens.ts";
import { reachOf } from "../confinement/reach.ts";
import type { Assignment } from "../messages.ts";
import { CoreShares } from "./core-shares.ts";
import { MemoryShares } from "./memory-shares.ts";
import type { Shelves } from "./shelves.ts";
import { type Services, WorkerProcess } from "./worker-process.ts";

/** Serves the pages that need no token. No tenant can have this name. */
export const guest = ".guest";

/** A new spare keeps a core busy for a second, which should not be the second of a first request. */
const spareDelayMs = 1000;
const stopGraceMs = 3000;
const mostCrashesKept = 1024;

/** On a full or read-only disk, it is the tenant's saves that should fail, and say so. */
function unlessFull<T>(make: () => T): T | undefined {
  try {
    return make();
  } catch {
    return undefined;
  }
}

interface Needs {
  readonly settings: Settings;
  readonly secrets: readonly string[];
  readonly tokens: Tokens;
  readonly roots: StorageRoots;
  readonly shelves: Shelves;
  readonly log: FastifyBaseLogger;
  /** A worker has sent a request back. */
  onConnection(socket: Socket, address: string, from: string | undefined): void;
  /** A worker has ended, with these figures. */
  onEnd(samples: Samples, hasCrashed: boolean): void;
}

export class Workers {
  isDraining = false;
  private readonly active = new Map<string, WorkerProcess>();
  private readonly pasts = new Map<string, Past>();
  private readonly cores: CoreShares<WorkerProcess>;
  private readonly memory: MemoryShares;
  private readonly caches: string;
  private spare: WorkerProcess | undefined;
  private spareTimer: NodeJS.Timeout | undefined;

  constructor(private readonly needs: Needs) {
    const { settings } = needs;
    this.cores = new CoreShares(settings.threads ?? availableParallelism(), ({ link }, count) =>
      link.tell("allow", count),
    );
    this.memory = new MemoryShares(limitsFrom(settings).memoryLimit);
    this.caches = new DiskCache(settings.cacheDir, { folder: "tenants" }).directory;
  }

  /** Rejects if the flags are wrong in a way that only a worker finds. */
  async start(): Promise<void> {
    const { settings, shelves } = this.needs;
    if (settings.model?.length) {
      const importer = this.spawn();
      await shelves
        .stockModels(settings.model, this.caches, async (folder) => {
          await importer.whenWarm;
          await importer.link.call("storeModels", folder);
        })
        .finally(() => importer.stop(stopGraceMs));
    }
    this.spare = this.spawn();
    await this.spare.whenWarm;
  }

  all(): WorkerProcess[] {
    return [...this.active.values()];
  }

  /** The caller must pass it a connection, and it will not be retired before that. */
  async takingConnection(tenant: string): Promise<WorkerProcess> {
    const worker = this.active.get(tenant) ?? this.assign(tenant);
    worker.connections++;
    await worker.whenServing;
    return worker;
  }

  /** Call it when the tokens have changed. */
  updateTokens(): void {
    for (const [tenant, { link, whenServing }] of this.active)
      whenServing.then(
        () => link.tell("digests", this.needs.tokens.digestsOf(tenant)),
        () => {},
      );
  }

  async drain(seconds: number): Promise<boolean> {
    this.isDraining = true;
    return (await Promise.all(this.all().map((worker) => worker.drain(seconds)))).every(Boolean);
  }

  async stop(): Promise<void> {
    this.isDraining = true;
    await Promise.all([this.spare, ...this.all()].map((worker) => worker?.stop(stopGraceMs)));
  }

  private assign(tenant: string): WorkerProcess {
    if (this.isDraining) throw restarting();
    const assignment = this.assignmentFor(tenant);
    const worker = this.spare && !this.spare.hasEnded ? this.spare : this.spawn();
    this.spare = undefined;
    clearTimeout(this.spareTimer);
    this.spareTimer = setTimeout(() => {
      if (!this.isDraining) this.spare = this.spawn();
    }, spareDelayMs).unref();
    worker.assign(assignment);
    this.active.set(tenant, worker);
    this.needs.log.info({ tenant, worker: worker.pid }, "worker started");
    return worker;
  }

  private assignmentFor(tenant: string): Assignment {
    const { settings, secrets, tokens, roots } = this.needs;
    const cacheDir = join(this.caches, tenant);
    const { own, shared, all } = roots.localFoldersOf(tenant);
    // A rule can only name a folder that exists.
    const writable = [cacheDir, ...(tenant === guest ? [] : own)];
    for (const folder of writable) unlessFull(() => mkdirSync(folder, { recursive: true }));
    const scratch = scratchFolders.flatMap(
      (parent) => unlessFull(() => mkdtempSync(join(parent, "tensorwire-worker-"))) ?? [],
    );
    const reach = reachOf({
      // Kernels hold no tensors, so those that the server's own user compiled are for all.
      readable: [...shared, join(settings.cacheDir, "kernels")],
      writable: [...writable, ...scratch],
      secretFiles: secrets,
      secretFolders: [...all, settings.cacheDir, this.caches],
      hasPlugins: Boolean(settings.plugin?.length),
    });
    return {
      tenant,
      digests: tokens.digestsOf(tenant),
      cacheDir,
      scratch,
      reach,
      past: this.pastOf(tenant),
    };
  }

  private pastOf(tenant: string): Past {
    return this.pasts.get(tenant) ?? { endings: [], crashes: [] };
  }

  private spawn(): WorkerProcess {
    const worker: WorkerProcess = new WorkerProcess(
      (made) => this.servicesFor(made),
      (needed, wanted) => this.memory.claim(worker, needed, wanted),
    );
    void worker.ended.then((cause) => this.bury(worker, cause));
    return worker;
  }

  private servicesFor(worker: WorkerProcess): Services {
    const { settings, shelves, onConnection } = this.needs;
    return {
      ...shelves.servicesFor(worker),
      settings: () => settings,
      connection: (address, socket) => socket && onConnection(socket, `${address}`, worker.tenant),
      demand: (isWanted) => this.cores.demand(worker, isWanted && !worker.hasEnded),
      idle: (connections, { endings }, samples) => {
        const tenant = worker.tenant as string;
        if (connections !== worker.connections || this.active.get(tenant) !== worker) return;
        this.pasts.set(tenant, { ...this.pastOf(tenant), endings });
        worker.samples = samples;
        this.retire(worker, false);
        void worker.stop(stopGraceMs);
      },
    };
  }

  private retire(worker: WorkerProcess, hasCrashed: boolean): void {
    if (this.active.get(worker.tenant as string) !== worker) return;
    this.active.delete(worker.tenant as string);
    this.needs.onEnd(worker.samples, hasCrashed);
  }

  private bury(worker: WorkerProcess, cause: string | undefined): void {
    const { tenant, pid, boots } = worker;
    const { log, shelves } = this.needs;
    worker.endChildren();
    this.cores.demand(worker, false);
    this.memory.forget(worker);
    shelves.forget(worker);
    if (tenant === undefined) return;
    this.retire(worker, cause !== undefined);
    for (const folder of worker.scratch) unlessFull(() => rmSync(folder, { recursive: true }));
    log[cause ? "error" : "info"]({ tenant, worker: pid }, `worker ${cause ?? "ended"}`);
    if (!cause) return;
    const { endings, crashes } = this.pastOf(tenant);
    const all = [...crashes, ...[...boots].map((boot) => [boot, cause] as const)];
    this.pasts.set(tenant, { endings, crashes: all.slice(-mostCrashesKept) });
  }
}
