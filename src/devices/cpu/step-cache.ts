/** Each kernel's steps on one target, by the kernel's text. When a size changes, most stay as they were. */

import { LRUCache } from "lru-cache";
import { isUpdate } from "../../compiler/commit.ts";
import { readKernel } from "../../compiler/kernel-text.ts";
import type { Plan } from "../../compiler/plan.ts";
import { stepsOf } from "./kernels/steps.ts";
import { KernelSteps } from "./step-table.ts";
import type { CpuTarget } from "./toolchain.ts";

const cache = () =>
  new LRUCache<string, KernelSteps>({
    maxSize: 4 << 20,
    sizeCalculation: (_, text) => text.length,
  });

export class StepCache {
  private readonly generic = cache();
  private readonly fused = cache();

  constructor(
    readonly target: CpuTarget,
    private readonly threads: number,
  ) {}

  /** It pauses now and then. */
  *ofPlan({ kernels, fused }: Plan): Generator<void, KernelSteps[]> {
    const all: KernelSteps[] = [];
    for (const text of kernels) if (all.push(this.of(text, fused)) % 16 === 0) yield;
    return all;
  }

  of(text: string, fused: boolean): KernelSteps {
    const known = fused ? this.fused : this.generic;
    const found = known.get(text);
    if (found) return found;
    const [kernel, target, threads] = [readKernel(text), this.target, this.threads];
    const made = new KernelSteps(
      stepsOf(kernel, { target, threads, generic: !fused }),
      isUpdate(kernel),
      threads,
    );
    known.set(text, made);
    return made;
  }
}
