/** Threads that plan, so that a large graph holds up no other request. They start when needed. */

import { once } from "node:events";
import { Worker } from "node:worker_threads";
import type { Program } from "../../compiler/program.ts";
import { cores } from "../../core/cores.ts";
import { StatusError } from "../../core/status.ts";
import { unlessAborted } from "../../core/waiting.ts";
import type { RunOnHost } from "./job.ts";
import type { Reply, Task } from "./worker.ts";

/** A thread's heap is not given back until it ends. */
const idleMs = 20_000;

export class WorkerPool {
  private readonly idle = new Map<Worker, NodeJS.Timeout>();
  private readonly waiting = new Set<() => void>();
  private busy = 0;

  /** With several, a short job need not wait for another session's long one. */
  constructor(private readonly most = 4) {}

  /** A cancel ends the thread. */
  async run(task: Task, runOnHost: RunOnHost, signal: AbortSignal): Promise<Program> {
    while (this.busy >= Math.min(this.most, 2 * cores.allowed))
      await unlessAborted(new Promise<void>((wake) => this.waiting.add(wake)), signal);
    const worker = this.take();
    try {
      const reply = await cores.during(converse(worker, task, runOnHost, signal));
      worker.unref();
      this.idle.set(worker, setTimeout(() => this.end(worker), idleMs).unref());
      if ("error" in reply) throw new StatusError(...reply.error);
      return reply.program;
    } finally {
      if (!this.idle.has(worker)) this.end(worker);
      this.busy--;
      for (const wake of this.waiting) wake();
      this.waiting.clear();
    }
  }

  private take(): Worker {
    const [worker = new Worker(new URL("worker.js", import.meta.url), { execArgv: [] })] =
      this.idle.keys();
    clearTimeout(this.idle.get(worker));
    this.idle.delete(worker);
    this.busy++;
    worker.ref();
    return worker;
  }

  private end(worker: Worker): void {
    this.idle.delete(worker);
    // It may yet run out of memory, and an error that nothing listens for would end the process.
    void worker.on("error", () => {}).terminate();
  }
}

async function converse(
  worker: Worker,
  task: Task,
  runOnHost: RunOnHost,
  signal: AbortSignal,
): Promise<Exclude<Reply, { evaluate: unknown }>> {
  for (let message: unknown = task; ; ) {
    worker.postMessage(message);
    const [reply] = (await unlessAborted(once(worker, "message"), signal).catch(explain)) as [
      Reply,
    ];
    if (!("evaluate" in reply)) return reply;
    message = await runOnHost(reply.evaluate);
  }
}

function explain(error: NodeJS.ErrnoException): never {
  if (error.code !== "ERR_WORKER_OUT_OF_MEMORY") throw error;
  const advice = "split the function, or give Node a larger --max-old-space-size";
  throw new StatusError("RESOURCE_EXHAUSTED", `the graph is too large to plan; ${advice}`);
}
