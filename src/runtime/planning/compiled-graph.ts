/** A program, bound to one graph's sizes. It starts on generic kernels, and fused ones take over. */

import { bind } from "../../compiler/bind.ts";
import type { Plan } from "../../compiler/plan.ts";
import type { Program, StoredSite, Variant } from "../../compiler/program.ts";
import type { Template } from "../../compiler/template.ts";
import { StatusError } from "../../core/status.ts";
import type { Device, Executable } from "../../devices/device.ts";
import type { FaultSite } from "../../ir/primitives.ts";
import type { Binding } from "../../ir/sizes/expression.ts";
import type { CompileQuota } from "./compile-quota.ts";

/** When fused kernels are made. Results are the same in every mode. */
export type Fusion = "background" | "always" | "never";

export interface Loader {
  readonly device: Device;
  readonly fusion: Fusion;
  /** The graph then stays on generic kernels. */
  onFusionError(error: unknown): void;
}

/** A graph that computes fewer elements is fused only once it has run again. */
const worthFusingAtOnce = 1 << 20;

/** Or once its program has served this many sizes. */
const worthFusingAtUses = 4;

const uses = new WeakMap<Program, number>();

const bytesNeeded = (plan: Plan): number =>
  plan.resultBytes.reduce((a, b) => a + b, plan.arenaBytes);

export class CompiledGraph {
  /** Once there is one, `executable` gives it. */
  fused: Executable | undefined;
  private generic: Promise<Executable> | undefined;
  private fusing: Promise<Executable | undefined> | undefined;
  private worthFusing: boolean;

  constructor(
    readonly program: Program,
    private readonly binding: Binding,
    private readonly loader: Loader,
  ) {
    const served = (uses.get(program) ?? 0) + 1;
    uses.set(program, served);
    this.worthFusing = served >= worthFusingAtUses || program.elements >= worthFusingAtOnce;
  }

  /** For each of the plan's checks. */
  faultSites(): FaultSite[][] {
    return (JSON.parse(this.program.faultSites) as StoredSite[][]).map((sites) =>
      sites.map(({ fault, ...site }) => ({
        ...site,
        fault: fault && new StatusError(fault[0], fault[1], fault[2] ?? undefined),
      })),
    );
  }

  /** Waits for fused kernels to compile only when generic ones would not fit in `availableBytes`. */
  async executable(availableBytes: number, quota: CompileQuota): Promise<Executable> {
    if (this.fused) return this.fused;
    const { fusion, device } = this.loader;
    if (fusion === "always") {
      quota.requireRoom();
      return this.fuse(quota);
    }
    // Kernels that are already at hand serve this very run.
    if (fusion === "background" && this.worthFusing && !this.fusing)
      await new Promise<unknown>((goOn) => {
        void Promise.resolve(this.startFusing(quota, () => goOn(null))).then(goOn);
      });
    this.worthFusing = true;
    if (this.fused) return this.fused;
    this.generic ??= (async () => device.load(this.plan("generic")))();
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
    if (this.loader.fusion === "background") await this.startFusing(quota);
  }

  plan(variant: Variant): Plan {
    return bind(this.program.templates[variant] as Template, this.binding);
  }

  private startFusing(
    quota: CompileQuota,
    onCompile?: () => void,
  ): Promise<Executable | undefined> | undefined {
    if (quota.hasRoom)
      this.fusing ??= this.fuse(quota, onCompile).catch(
        (error) => void this.loader.onFusionError(error),
      );
    return this.fusing;
  }

  private async fuse(quota: CompileQuota, onCompile?: () => void): Promise<Executable> {
    this.fused = await this.loader.device.load(this.plan("fused"), () => {
      quota.spend();
      onCompile?.();
    });
    this.generic = undefined;
    return this.fused;
  }
}
