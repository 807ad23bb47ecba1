/** One task's part in a cluster that `mpiexec` launched: how it joins the others, and leaves. */

import { once } from "node:events";
import { hostname } from "node:os";
import { setTimeout } from "node:timers/promises";
import { asStatus, type StatusError } from "../core/status.ts";
import { becomeTask } from "../devices/backend.ts";
import { World } from "./mpi/world.ts";
import { type Call, Channel, inBackground } from "./tasks/channel.ts";
import { Keys, readSecret } from "./tasks/keys.ts";
import { Mesh } from "./tasks/mesh.ts";

const finalizeMs = 5000;

export interface JobOptions {
  readonly mpiLibrary?: string;
  readonly clusterKeyFile?: string;
}

export class Job {
  readonly world: World;
  readonly channel: Channel;
  /** The tasks on this machine, in order. */
  readonly neighbours: readonly number[];
  readonly spansMachines: boolean;
  /** Another task has begun to stop, so this one should. */
  onStopping: () => void = () => {};
  /** A task has died, or MPI has failed. */
  onBroken: (error: StatusError) => void = () => {};
  /** The one that it shares with each task. */
  private readonly keys: readonly Buffer[];
  private readonly announce: Call<"stopping" | "stopped", void>;
  private readonly working: Set<number>;
  private readonly allStopped = new AbortController();

  /** Blocks until every task has come this far. */
  constructor({ mpiLibrary, clusterKeyFile }: JobOptions) {
    const keys = new Keys(clusterKeyFile === undefined ? undefined : readSecret(clusterKeyFile));
    const world = new World(mpiLibrary, (error) => this.onBroken(asStatus(error)));
    becomeTask(world.rank);
    const notes = world.share({ machine: hostname(), publicKey: keys.publicKey });
    this.world = world;
    this.keys = notes.map(({ publicKey }) => keys.sharedWith(publicKey));
    this.neighbours = notes.flatMap(({ machine }, task) => (machine === hostname() ? [task] : []));
    this.spansMachines = this.neighbours.length < world.size;
    this.channel = new Channel(world.size);
    this.working = new Set(notes.keys());
    this.announce = this.channel.define("announce", (news, task) => {
      if (news === "stopping") return this.onStopping();
      this.working.delete(task);
      if (this.working.size === 0) this.allStopped.abort();
    });
    const { lost } = this.channel;
    lost.addEventListener("abort", () => this.working.size > 0 && this.onBroken(lost.reason));
  }

  /** Call it once every call between tasks has been defined. */
  async connect(host: string): Promise<void> {
    const mesh = await Mesh.listen(this.channel, this.keys, host);
    const isEverywhere = ["0.0.0.0", "::", ""].includes(host);
    const reachedAt = this.spansMachines ? hostname() : "localhost";
    await mesh.connect(
      this.world.share({ host: isEverywhere ? reachedAt : host, port: mesh.port }),
    );
  }

  beginStopping(): void {
    for (const task of this.channel.others) inBackground(this.announce(task, "stopping"));
  }

  /** Waits for the other tasks, whose sessions may still have work on this one. */
  async leave(): Promise<void> {
    const { signal } = this.allStopped;
    const stopped = once(signal, "abort");
    for (let task = 0; task < this.world.size; task++) inBackground(this.announce(task, "stopped"));
    // The sockets do not keep the process alive.
    const alive = setInterval(() => {}, 1 << 30);
    await stopped;
    clearInterval(alive);
    if (this.world.messages.areUnderWay) return;
    await Promise.race([this.world.finalize(), setTimeout(finalizeMs)]);
  }

  /** Node waits for its threads as it exits, and one inside MPI may never return. */
  exit(code: number): never {
    if (this.world.isBusy) process.kill(process.pid, "SIGKILL");
    process.exit(code);
  }
}
