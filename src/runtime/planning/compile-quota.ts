/** How many graphs one tenant may have compiled in an hour. Kernels that are at hand cost nothing. */

import { StatusError } from "../../core/status.ts";

const hourMs = 60 * 60 * 1000;

export class CompileQuota {
  private spent = 0;
  private hourStart = performance.now();

  constructor(private readonly eachHour = Infinity) {}

  get hasRoom(): boolean {
    if (performance.now() - this.hourStart > hourMs)
      [this.spent, this.hourStart] = [0, performance.now()];
    return this.spent < this.eachHour;
  }

  /** For a device that has no generic kernels to go on with. */
  requireRoom(): void {
    if (this.hasRoom) return;
    const message = `a tenant can have at most ${this.eachHour} graphs compiled in an hour (--max-compiles)`;
    throw new StatusError("RESOURCE_EXHAUSTED", message, "overloaded");
  }

  spend(): void {
    this.spent++;
  }
}
