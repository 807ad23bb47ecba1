/** Times a plan's kernels on the GPU's own clock, for a profile. */

import type { KernelTimer } from "../device.ts";
import { constants } from "./native/bindings.ts";
import { word } from "./native/library.ts";
import type { Stream } from "./stream.ts";

export class Stopwatch {
  private readonly startMs = performance.now();
  private readonly events: bigint[] = [];

  constructor(private readonly stream: Stream) {}

  /** Call before each kernel, and after the last. */
  mark(): void {
    const { driver, handle } = this.stream;
    const event = word((out) => driver.cuEventCreate(out, constants.CU_EVENT_DEFAULT));
    this.events.push(event);
    driver.cuEventRecord(event, handle);
  }

  /** Call once the stream has drained. */
  report(timer: KernelTimer): void {
    const ms = new Float32Array(1);
    let start = this.startMs;
    for (const [kernel, end] of this.events.slice(1).entries()) {
      this.stream.driver.cuEventElapsedTime(ms, this.events[kernel], end);
      timer(kernel, start, ms[0]);
      start += ms[0];
    }
  }

  free(): void {
    for (const event of this.events)
      this.stream.unattended((driver) => driver.cuEventDestroy_v2(event));
  }
}
