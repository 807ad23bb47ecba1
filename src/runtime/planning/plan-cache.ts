/** Finds a graph's plans: by its structure, by its form, on disk, or else by planning it. */

import { LRUCache } from "lru-cache";
import { Family } from "../../compiler/family.ts";
import { bindingFor, bytesOfProgram, type Program, type Variant } from "../../compiler/program.ts";
import type { Aliasing } from "../../compiler/schedule.ts";
import { TimeSlice } from "../../core/time-slice.ts";
import type { Device } from "../../devices/device.ts";
import { type Form, formOf } from "../../graph/form.ts";
import { Optimizer } from "../../graph/optimizer.ts";
import { pack } from "../../graph/packing.ts";
import type { Graph } from "../../ir/graph.ts";
import type { Binding } from "../../ir/sizes/expression.ts";
import { CompiledGraph, type Fusion, type Loader } from "./compiled-graph.ts";
import { type Job, type RunOnHost, runJob } from "./job.ts";
import type { ProgramStore } from "./program-store.ts";
import type { WorkerPool } from "./worker-pool.ts";

export interface KeyedGraph {
  /** Equal keys mean equal graphs. */
  readonly key: string;
  readonly aliasing: Aliasing;
  build(): Graph;
}

/** On whose behalf a graph is planned. */
export interface Requester {
  readonly runOnHost: RunOnHost;
  readonly signal: AbortSignal;
}

export interface PlanCacheOptions {
  readonly fusion?: Fusion;
  readonly optimizer?: Optimizer;
  /** If false, every composed op runs as its composition. */
  readonly claiming?: boolean;
  /** Without them, every graph is planned on the event loop. */
  readonly workers?: WorkerPool;
  readonly store?: ProgramStore;
  readonly onFusionError?: Loader["onFusionError"];
}

const variantsFor: Record<Fusion, Variant[]> = {
  background: ["generic", "fused"],
  always: ["fused"],
  never: ["generic"],
};

/** A graph of fewer ops is planned in a few milliseconds, which a thread or a file would not save. */
const largeFromOps = 64;

const mostCachedBytes = 256 << 20;

/** What a device makes of one launch, about. */
const bytesPerLaunch = 512;

const bytesOfBound = ({ program }: CompiledGraph): number =>
  Object.values(program.templates).reduce(
    (most, { launches }) => Math.max(most, bytesPerLaunch * launches.kernels.length),
    bytesOfProgram(program),
  );

/** Even the largest entry is kept, or each of its runs would be planned again. */
const capped = (bytes: number): number => Math.min(bytes, mostCachedBytes * 0.75);

export class PlanCache implements Loader {
  readonly fusion: Fusion;
  readonly onFusionError: Loader["onFusionError"];
  private readonly optimizer: Optimizer;
  private readonly graphs = new LRUCache<string, CompiledGraph>({
    max: 1024,
    maxSize: mostCachedBytes,
    sizeCalculation: (graph) => capped(bytesOfBound(graph)),
  });
  private readonly families = new LRUCache<string, Family>({
    max: 1024,
    maxSize: mostCachedBytes,
    sizeCalculation: ({ bytes }) => capped(bytes),
  });
  /** How many graphs have been planned, and not served by an earlier program. */
  made = 0;

  constructor(
    readonly device: Device,
    private readonly options: PlanCacheOptions = {},
  ) {
    this.fusion = options.fusion ?? "background";
    this.optimizer = options.optimizer ?? new Optimizer();
    this.onFusionError = options.onFusionError ?? (() => {});
  }

  /** An empty cache for another device. Only a CPU has generic kernels to start on. */
  sibling(device: Device): PlanCache {
    const waits = this.fusion === "background" && device.description.type !== "CPU";
    return new PlanCache(device, { ...this.options, fusion: waits ? "always" : this.fusion });
  }

  find(key: string): CompiledGraph | undefined {
    return this.graphs.get(key);
  }

  async add({ key, build, aliasing }: KeyedGraph, requester: Requester): Promise<CompiledGraph> {
    const graph = build();
    const job = this.jobFor(aliasing, variantsFor[this.fusion]);
    const form = await new TimeSlice().finish(
      formOf(graph, JSON.stringify([job, this.optimizer.disabled])),
    );
    const { digest, sizes } = form;
    const store = this.isPortable(form) ? this.options.store : undefined;
    const stored = this.families.has(digest) ? [] : await store?.load(digest);
    const family = this.families.get(digest) ?? new Family(stored);
    this.families.set(digest, family);
    let found = family.find(sizes);
    if (!found) {
      const symbols = this.hasPlugin ? undefined : family.guessSymbols(sizes);
      const program = await this.plan(graph, form, { ...job, sizes, symbols }, requester);
      this.made++;
      family.add(program, sizes);
      void store?.save(digest, family.programs);
      found = [program, bindingFor(program, sizes) as Binding];
      // So that it is weighed again.
      this.families.delete(digest);
      this.families.set(digest, family);
    }
    const compiled = new CompiledGraph(...found, this);
    this.graphs.set(key, compiled);
    return compiled;
  }

  /** The code of the graph's fused kernels. */
  async source(graph: Graph, requester: Requester): Promise<string> {
    const form = await new TimeSlice().finish(formOf(graph));
    const job = { ...this.jobFor({}, ["fused"]), sizes: form.sizes };
    const program = await this.plan(graph, form, job, requester);
    const binding = bindingFor(program, form.sizes) as Binding;
    return this.device.source(new CompiledGraph(program, binding, this).plan("fused"));
  }

  /** A plugin's pass lives in this thread, and may rely on shapes or on a state of its own. */
  private get hasPlugin(): boolean {
    return this.optimizer.hasOutsidePass(this.device.description.type);
  }

  private isPortable({ ops }: Form): boolean {
    return ops >= largeFromOps && !this.hasPlugin;
  }

  private jobFor(aliasing: Aliasing, variants: readonly Variant[]): Omit<Job, "sizes"> {
    const [deviceType, { claiming = true }] = [this.device.description.type, this.options];
    return { aliasing, variants, deviceType, claiming };
  }

  private async plan(graph: Graph, form: Form, job: Job, requester: Requester): Promise<Program> {
    const [{ workers }, { optimizer }, { runOnHost, signal }] = [this.options, this, requester];
    if (!workers || !this.isPortable(form)) return runJob(graph, job, optimizer, runOnHost);
    const packed = await new TimeSlice().finish(pack(graph));
    return workers.run({ graph: packed, job, disabled: optimizer.disabled }, runOnHost, signal);
  }
}
