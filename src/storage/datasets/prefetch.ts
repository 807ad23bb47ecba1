/** Makes elements in the background, while the client is busy with earlier ones. */

import { asStatus, type StatusError } from "../../core/status.ts";
import type { Cursor, Element, Pass, Recipe } from "./dataset.ts";
import { derived, partOf } from "./places.ts";

class Prefetching implements Cursor {
  private readonly ready: Element[] = [];
  private bytes = 0;
  /** The input's pull that is under way. It never rejects. */
  private pulling: Promise<void> | undefined;
  private failure: StatusError | undefined;
  private isDrained = false;
  private isClosed = false;

  constructor(
    private readonly pass: Pass,
    private readonly input: Cursor,
    private readonly size: number,
  ) {}

  async pull(most: number): Promise<Element[]> {
    while (this.ready.length === 0 && !this.isDrained) {
      if (this.failure) throw this.failure;
      await this.pass.pause();
      this.refill();
      await this.pulling;
    }
    const elements = this.ready.splice(0, most);
    for (const { bytes } of elements) this.bytes -= bytes;
    this.refill();
    return elements;
  }

  close(): void {
    this.isClosed = true;
    if (this.pulling) return;
    this.pass.drop(this.ready.splice(0));
    this.input.close();
  }

  private refill(): void {
    if (this.pulling || this.isDrained || this.failure) return;
    if (this.ready.length >= this.size || this.bytes > this.pass.available / 4) return;
    this.pulling = this.pass.inBackground(this.pullOnce());
  }

  private async pullOnce(): Promise<void> {
    let wasCancelled = false;
    try {
      const elements = await this.input.pull(this.size - this.ready.length);
      this.isDrained = elements.length === 0;
      this.ready.push(...elements);
      for (const { bytes } of elements) this.bytes += bytes;
    } catch (error) {
      // The input loses nothing to a cancel, and the next pull asks it again.
      wasCancelled = asStatus(error).code === "CANCELLED";
      if (!wasCancelled) this.failure = asStatus(error);
    }
    this.pulling = undefined;
    if (this.isClosed) this.close();
    else if (!wasCancelled) this.refill();
  }
}

export function prefetch(input: Recipe, size: number): Recipe {
  return derived(input, {
    readyAhead: size,
    part: input.part && ((start, end) => prefetch(partOf(input, start, end), size)),
    open: (pass, turn, from) => new Prefetching(pass, input.open(pass, turn, from), size),
  });
}
