/** A session's loads and saves: those in progress, and the checkpoint that it listed last. */

import { crc32 } from "@node-rs/crc32";
import { StatusError } from "../../core/status.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import type { Checkpoint } from "../../storage/checkpoints/checkpoint.ts";
import { Job } from "../../storage/checkpoints/job.ts";
import { type OpenCheckpoint, openCheckpoint } from "../../storage/checkpoints/open.ts";
import type { Volume } from "../../storage/files/volume.ts";

/** Long enough for a client's next command, and no longer, since open files are scarce. */
const heldForMs = 2000;

interface Held {
  readonly checkpoint: OpenCheckpoint;
  readonly listing: number;
  readonly timer: NodeJS.Timeout;
}

export class Transfers {
  private readonly jobs = new Set<Job>();
  private held: Held | undefined;

  constructor(
    private readonly eager: EagerContext,
    private readonly files: Volume,
  ) {}

  get areBusy(): boolean {
    return this.jobs.size > 0;
  }

  /** In bytes. */
  get progress(): { done: number; total: number } {
    const sum = (part: "done" | "total") => [...this.jobs].reduce((all, job) => all + job[part], 0);
    return { done: sum("done"), total: sum("total") };
  }

  /** Call it before awaiting anything, so that no cancel is missed. */
  async run<T>(work: (job: Job) => Promise<T>): Promise<T> {
    const job = new Job(this.eager.signal);
    this.jobs.add(job);
    try {
      return await work(job);
    } finally {
      job.end();
      this.jobs.delete(job);
    }
  }

  /**
   * The checkpoint stays open a moment for a command that gives its `listing`. That one then reads
   * the version that was listed, and a loop over the tensors parses the index once. A later
   * command is refused if the files have changed, or its caller would have parts of two saves.
   */
  async reading<T>(
    uri: string,
    given: unknown,
    job: Job,
    use: (checkpoint: Checkpoint, listing: number) => Promise<T>,
  ): Promise<T> {
    const held = this.held?.listing === given ? this.take() : void (await this.close());
    const checkpoint = held?.checkpoint ?? (await openCheckpoint(this.files, uri, job));
    const listing = held?.listing ?? crc32(checkpoint.version) >>> 1;
    try {
      if (typeof given === "number" && given !== listing)
        throw new StatusError(
          "ABORTED",
          `${checkpoint.uri}: it was replaced since it was listed; open it again`,
        );
      return await use(checkpoint, listing);
    } finally {
      this.held = { checkpoint, listing, timer: setTimeout(() => this.close(), heldForMs).unref() };
    }
  }

  async close(): Promise<void> {
    await this.take()?.checkpoint.close();
  }

  private take(): Held | undefined {
    const { held } = this;
    clearTimeout(held?.timer);
    this.held = undefined;
    return held;
  }
}
