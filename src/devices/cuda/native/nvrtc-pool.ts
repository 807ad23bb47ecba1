/** Keeps NVRTC's processes between jobs, since starting one takes as long as several kernels do. */

import { type ChildProcess, fork } from "node:child_process";
import { extname } from "node:path";
import { StatusError } from "../../../core/status.ts";
import type { Facts, Job, Outcome } from "./nvrtc-process.ts";

const script = new URL(`nvrtc-process${extname(import.meta.url)}`, import.meta.url);

/** Each holds over 100M, so one that has had no job for this long is ended. */
const idleMs = 20_000;

function ask(child: ChildProcess, job: Job | undefined): Promise<Outcome> {
  return new Promise((resolve) => {
    const settle = (outcome: Outcome) => {
      child.off("message", settle).off("error", onError).off("close", onClose);
      resolve(outcome);
    };
    const onError = ({ message }: Error) => settle({ error: message });
    const onClose = (code: number | null, signal: string | null) =>
      settle({ error: `NVRTC ended with ${signal ?? code}` });
    child.on("message", settle).on("error", onError).on("close", onClose).send({ job });
  });
}

export class NvrtcPool {
  /** Each with the timer that ends it. */
  private readonly idle = new Map<ChildProcess, NodeJS.Timeout>();

  constructor(private readonly file: string) {}

  /** Jobs that overlap each get a process. With no job, it only loads the library. */
  async run(job?: Job): Promise<Facts> {
    const child = this.take();
    const outcome = await ask(child, job);
    if ("error" in outcome) {
      child.kill();
      throw new StatusError("INTERNAL", outcome.error);
    }
    this.rest(child);
    return outcome;
  }

  private take(): ChildProcess {
    const child = [...this.idle.keys()].at(-1);
    if (!child) return this.start();
    this.forget(child);
    child.ref();
    child.channel?.ref();
    return child;
  }

  private start(): ChildProcess {
    const child = fork(script, [this.file], { stdio: ["ignore", "ignore", "inherit", "ipc"] });
    return child.once("exit", () => this.forget(child));
  }

  /** An idle process does not keep this one alive, and ends with it. */
  private rest(child: ChildProcess): void {
    const end = () => {
      this.forget(child);
      child.kill();
    };
    this.idle.set(child, setTimeout(end, idleMs).unref());
    child.unref();
    child.channel?.unref();
  }

  private forget(child: ChildProcess): void {
    clearTimeout(this.idle.get(child));
    this.idle.delete(child);
  }
}
