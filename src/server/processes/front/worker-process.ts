/** One worker, as the front sees it: a spare at first, and then one tenant's until it ends. */

import { type ChildProcess, fork } from "node:child_process";
import type { Socket } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { StatusError } from "../../../core/status.ts";
import type { Samples } from "../../operations/metrics.ts";
import type { TenantStatus } from "../../operations/status.ts";
import { Link } from "../link.ts";
import { type Assignment, claims, type FrontCalls, type WorkerCalls } from "../messages.ts";

/** The calls that are about more than the process itself. */
export type Services = Omit<FrontCalls, "failed" | "assignment" | "serving" | "restored">;

export type Claim = (needed: number, wanted: number) => Promise<[number, number]>;

/** A step of a loop may hold a worker for the first, and a large body for some of the second. */
const [briefStallMs, longestStallMs] = [500, 15_000];

class Deferred<T> {
  resolve: (value: T) => void = () => {};
  reject: (error: StatusError) => void = () => {};
  readonly promise = new Promise<T>((resolve, reject) => Object.assign(this, { resolve, reject }));

  constructor() {
    this.promise.catch(() => {});
  }
}

export class WorkerProcess {
  tenant: string | undefined;
  /** What the ids of its sessions start with. */
  readonly boots = new Set<string>();
  /** Connections that it has been given, or is about to be. */
  connections = 0;
  hasEnded = false;
  scratch: readonly string[] = [];
  /** What it last said, for when it is too busy to answer. */
  status: TenantStatus[] = [];
  samples: Samples = [];
  readonly link: Link<FrontCalls, WorkerCalls>;
  /** Gives the cause, unless it ended as it should. */
  readonly ended: Promise<string | undefined>;
  private readonly child: ChildProcess;
  private readonly warm = new Deferred<void>();
  private readonly assignment = new Deferred<Assignment>();
  private readonly serving = new Deferred<void>();

  constructor(servicesFor: (worker: WorkerProcess) => Services, claim: Claim) {
    const { TENSORWIRE_TOKEN, TENSORWIRE_CONFINED, ...env } = process.env;
    this.child = fork(new URL("../worker/main.js", import.meta.url), {
      env,
      stdio: ["ignore", "inherit", "inherit", "ipc", "pipe"],
      serialization: "advanced",
      // Ctrl-C is then the front's alone, and Linux can schedule each tenant's threads as a group.
      detached: true,
    });
    this.link = new Link<FrontCalls, WorkerCalls>(this.child, {
      ...servicesFor(this),
      failed: (code, message) => this.fail(new StatusError(code, message)),
      assignment: (boot) => {
        this.boots.add(boot);
        this.warm.resolve();
        return this.assignment.promise;
      },
      restored: (id) => void this.boots.add(`${id}`.split("-")[0]),
      serving: () => this.serving.resolve(),
    });
    this.ended = new Promise((resolve) => {
      const end = (cause?: string) => {
        this.hasEnded = true;
        this.fail(
          new StatusError("UNAVAILABLE", `a worker process ${cause ?? "ended"} as it began`),
        );
        resolve(cause);
      };
      this.child.on("error", ({ message }) => end(`could not run (${message})`));
      this.child.once("exit", (code, signal) =>
        end(signal ? `was killed by ${signal}` : code ? `failed with status ${code}` : undefined),
      );
    });
    const socket = this.child.stdio?.[claims.descriptor] as Socket | undefined;
    socket
      ?.on("error", () => {})
      .on("data", async (bytes: Buffer) => {
        const [needed, wanted] = [0, 8].map((at) =>
          bytes.length === claims.bytes ? Math.max(0, bytes.readDoubleLE(at) || 0) : 0,
        );
        if (this.hasEnded) return;
        socket.write(new Uint8Array(Float64Array.from(await claim(needed, wanted)).buffer));
      });
  }

  get pid(): number {
    return this.child.pid ?? 0;
  }

  get whenWarm(): Promise<void> {
    return this.warm.promise;
  }

  get whenServing(): Promise<void> {
    return this.serving.promise;
  }

  assign(assignment: Assignment): void {
    ({ tenant: this.tenant, scratch: this.scratch } = assignment);
    this.assignment.resolve(assignment);
  }

  /** The asker is blocked meanwhile, so one that is stalled is not waited for. */
  async relieve(bytes: number, share: number): Promise<void> {
    if (await this.answersWithin(briefStallMs)) await this.link.call("relieve", bytes, share);
  }

  /** False if it gave up on some work, or is stuck. */
  async drain(seconds: number): Promise<boolean> {
    let outcome: boolean | undefined;
    const draining = this.whenServing
      .then(() => this.link.call("drain", seconds))
      .catch(() => true);
    while (outcome === undefined) {
      outcome = await Promise.race([draining, delay(briefStallMs, undefined)]);
      if (outcome === undefined && !(await this.answersWithin(longestStallMs))) return false;
    }
    return outcome;
  }

  /** Gives nothing if it fails, or does not answer in time. */
  within<T>(ms: number, ask: () => Promise<T>): Promise<T | undefined> {
    const answer = this.whenServing.then(ask).catch(() => undefined);
    return Promise.race([answer, delay(ms, undefined, { ref: false })]);
  }

  private answersWithin(ms: number): Promise<true | undefined> {
    return this.within(ms, () => this.link.call("ping").then(() => true as const));
  }

  /** It closes its sessions, and saves none. */
  async stop(graceMs: number): Promise<void> {
    const timer = setTimeout(() => this.child.kill("SIGKILL"), graceMs);
    if (this.child.connected) this.child.disconnect();
    await this.ended;
    clearTimeout(timer);
  }

  /** Its compilers and tokenizers would otherwise run on. */
  endChildren(): void {
    try {
      if (this.pid) process.kill(-this.pid, "SIGKILL");
    } catch {
      // It had none.
    }
  }

  private fail(error: StatusError): void {
    this.warm.reject(error);
    this.serving.reject(error);
  }
}
