/** Gives back to the system what ended sessions have left. */

import type { Device } from "../../devices/device.ts";
import { heap } from "../heap.ts";
import type { Activity } from "../operations/activity.ts";

/** A full collection holds everything up, so it waits to see that no other client is coming. */
const collectAfterMs = 1000;

export class Tidier {
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly host: Device,
    private readonly activity: Activity,
  ) {}

  tidy(): void {
    this.host.trim?.();
    clearTimeout(this.timer);
    this.timer = setTimeout(() => void this.collect(), collectAfterMs).unref();
  }

  private async collect(): Promise<void> {
    if (this.activity.quietMs < collectAfterMs / 2) return;
    await heap.shrink();
    this.host.trim?.();
  }
}
