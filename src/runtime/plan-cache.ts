/**
 * Compiled graphs, found by structure or else by form. A graph starts on generic kernels; fused ones
 * take over.
 */

import { LRUCache } from "lru-cache";
import { makePlan } from "../compiler/bind.ts";
import type { Claims } from "../compiler/claims.ts";
import { Family, type Program } from "../compiler/family.ts";
import { lower } from "../compiler/lower.ts";
import type { Aliasing, Plan } from "../compiler/plan.ts";
import { claimsOf } from "../devices/claims.ts";
import type { Device, Executable } from "../devices/device.ts";
import { formOf } from "../graph/form.ts";
import { Optimizer } from "../graph/optimizer.ts";
import type { Evaluator } from "../graph/properties.ts";
import type { Graph } from "../ir/graph.ts";
import type { FaultSite } from "../ir/primitives.ts";
import type { Binding, Dim } from "../ir/sizes/expression.ts";
import type { CompileQuota } from "./compile-quota.ts";

export interface KeyedGraph {
  /** Equal keys mean equal graphs. */
  readonly key: string;
  readonly aliasing: Aliasing;
  build(): Graph;
}

/** When fused kernels are made. Results are the same in every mode. */
export type Fusion = "background" | "always" | "never";

/** A graph that computes fewer elements is fused only once it has run again. */
const worthFusingAtOnce = 1 << 20;

/** Or once its program has served this many sizes. */
const worthFusingAtUses = 4;

const mostCachedPrimitives = 500_000;

const bytesNeeded = (plan: Plan): number =>
  plan.resultBytes.reduce((a, b) => a + b, plan.arenaBytes);

export class CompiledGraph {
  /** Once there is one, `executable` gives it. */
  fused: Executable | undefined;
  private generic: Executable | Promise<Executable> | undefined;
  private fusing: Promise<Executable | undefined> | undefined;
  private worthFusing: boolean;

  constructor(
    readonly program: Program,
    private readonly binding: Binding,
    private readonly cache: PlanCache,
  ) {
    const { nodes } = program.primitives;
    this.worthFusing =
      ++program.uses >= worthFusingAtUses ||
      nodes.reduce((sum, { count }) => sum + binding.of(count), 0) >= worthFusingAtOnce;
  }

  /** `check` is an index of the plan's checks. */
  sitesOf(check: number): readonly FaultSite[] {
    return [...this.program.primitives.checks.values()][check];
  }

  /** Waits for fused kernels only when generic ones would not fit in `availableBytes`. */
  async executable(availableBytes: number, quota: CompileQuota): Promise<Executable> {
    if (this.fused) return this.fused;
    const { fusion, device } = this.cache;
    if (fusion === "always") {
      quota.requireRoom();
      return this.fuse(quota);
    }
    if (fusion === "background" && this.worthFusing) this.startFusing(quota);
    this.worthFusing = true;
    if (this.fused) return this.fused;
    this.generic ??= device.load(this.plan(false));
    let generic: Executable;
    try {
      generic = await this.generic;
    } catch (error) {
      this.generic = undefined;
      throw error;
    }
    if (fusion === "never" || bytesNeeded(generic.plan) <= availableBytes) return generic;
    return (await this.startFusing(quota)) ?? generic;
  }

  /** Ends once no faster kernels are on their way. */
  async whenFused(quota: CompileQuota): Promise<void> {
    if (this.cache.fusion === "background") await this.startFusing(quota);
  }

  plan(fuse: boolean): Plan {
    return this.program.plan(fuse, this.binding);
  }

  private startFusing(quota: CompileQuota): Promise<Executable | undefined> | undefined {
    if (quota.hasRoom)
      this.fusing ??= this.fuse(quota).catch((error) => void this.cache.onFusionError(error));
    return this.fusing;
  }

  private async fuse(quota: CompileQuota): Promise<Executable> {
    const loading = this.cache.device.load(this.plan(true));
    if (loading instanceof Promise) quota.spend();
    // Kernels that are already at hand serve this very run.
    this.fused = loading instanceof Promise ? await loading : loading;
    this.generic = undefined;
    return this.fused;
  }
}

export interface PlanCacheOptions {
  readonly fusion?: Fusion;
  readonly optimizer?: Optimizer;
  /** If false, every composed op runs as its composition. */
  readonly claiming?: boolean;
  /** The graph then stays on generic kernels. */
  readonly onFusionError?: (error: unknown) => void;
}

export class PlanCache {
  readonly fusion: Fusion;
  readonly onFusionError: (error: unknown) => void;
  private readonly optimizer: Optimizer;
  private readonly claims: Claims;
  private readonly graphs = new LRUCache<string, CompiledGraph>({
    max: 1024,
    maxSize: mostCachedPrimitives,
    sizeCalculation: ({ program }) => program.weight,
  });
  private readonly families = new LRUCache<string, Family>({
    max: 1024,
    maxSize: mostCachedPrimitives,
    sizeCalculation: ({ weight }) => weight,
  });
  /** How many graphs have been lowered, and not served by an earlier program. */
  made = 0;

  constructor(
    readonly device: Device,
    options: PlanCacheOptions = {},
  ) {
    this.fusion = options.fusion ?? "background";
    this.optimizer = options.optimizer ?? new Optimizer();
    this.claims = options.claiming === false ? {} : claimsOf(device.description.type);
    this.onFusionError = options.onFusionError ?? (() => {});
  }

  /** An empty cache for another device. Only a CPU has generic kernels to start on. */
  sibling(device: Device): PlanCache {
    const { optimizer, onFusionError } = this;
    const waits = this.fusion === "background" && device.description.type !== "CPU";
    return new PlanCache(device, {
      fusion: waits ? "always" : this.fusion,
      optimizer,
      onFusionError,
    });
  }

  find(key: string): CompiledGraph | undefined {
    return this.graphs.get(key);
  }

  async add({ key, build, aliasing }: KeyedGraph, evaluate: Evaluator): Promise<CompiledGraph> {
    const [graph, { type }] = [build(), this.device.description];
    const { digest, sizes } = formOf(graph, JSON.stringify(aliasing));
    const family = this.families.get(digest) ?? new Family(this.claims);
    const known = family.find(sizes);
    const optimize = (dims?: readonly Dim[]) =>
      this.optimizer.optimize(graph, type, evaluate, dims);
    const [program, binding] =
      known ?? (await family.add(sizes, aliasing, optimize, !this.optimizer.needsShapes(type)));
    if (!known) {
      this.made++;
      // So that it is weighed again.
      this.families.delete(digest);
      this.families.set(digest, family);
    }
    const compiled = new CompiledGraph(program, binding, this);
    this.graphs.set(key, compiled);
    return compiled;
  }

  /** The code of the graph's fused kernels. */
  async source(graph: Graph, evaluate: Evaluator): Promise<string> {
    const optimized = await this.optimizer.optimize(graph, this.device.description.type, evaluate);
    return this.device.source(makePlan(lower(optimized, { claims: this.claims }), { fuse: true }));
  }
}
