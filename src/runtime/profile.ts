/** The kernels that ran while a session was being profiled. */

import type { Plan } from "../compiler/plan.ts";
import { type KernelSummary, summarizeLaunch } from "../compiler/summary.ts";
import type { KernelTimer } from "../devices/device.ts";

/** Later runs still count in a kernel's totals. */
const mostEvents = 100_000;
const mostKernels = 20_000;

interface ProfiledKernel extends KernelSummary {
  readonly device: string;
  calls: number;
  seconds: number;
}

export interface ProfileReport {
  readonly seconds: number;
  readonly kernels: readonly ProfiledKernel[];
  /** Seconds count from the profile's start. */
  readonly events: readonly (readonly [kernel: number, start: number, seconds: number])[];
  /** Runs that were left out of `events`. */
  readonly dropped: number;
}

export class Profile {
  private readonly started = performance.now();
  private readonly kernels: ProfiledKernel[] = [];
  private readonly events: ProfileReport["events"][number][] = [];
  private readonly indices = new Map<string, number>();
  private dropped = 0;

  /** `note` goes after each kernel's name. */
  timer(plan: Plan, device: string, note?: string): KernelTimer {
    const summaries: KernelSummary[] = [];
    return (at, startMs, ms) => {
      const kernel = plan.launches.kernels[at];
      summaries[kernel] ??= summarizeLaunch(plan, at);
      const summary = summaries[kernel];
      const name = note ? `${summary.name} (${note})` : summary.name;
      this.add({ ...summary, name }, device, startMs, ms);
    };
  }

  /** `startMs` is on the clock of `performance.now`. */
  add(summary: KernelSummary, device: string, startMs: number, ms: number): void {
    const index = this.indexOf(summary, device);
    if (index !== undefined) {
      this.kernels[index].calls++;
      this.kernels[index].seconds += ms / 1e3;
    }
    if (index === undefined || this.events.length >= mostEvents) this.dropped++;
    else this.events.push([index, (startMs - this.started) / 1e3, ms / 1e3]);
  }

  report(): ProfileReport {
    const { kernels, events, dropped } = this;
    return { seconds: (performance.now() - this.started) / 1e3, kernels, events, dropped };
  }

  private indexOf(summary: KernelSummary, device: string): number | undefined {
    const key = JSON.stringify([summary, device]);
    if (!this.indices.has(key) && this.kernels.length < mostKernels)
      this.indices.set(key, this.kernels.push({ ...summary, device, calls: 0, seconds: 0 }) - 1);
    return this.indices.get(key);
  }
}
