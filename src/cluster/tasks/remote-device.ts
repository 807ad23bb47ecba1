/** The devices of other tasks. */

import { HostTensor } from "../../core/host-tensor.ts";
import type { Scalar } from "../../core/scalar.ts";
import { byteSize, type KnownSpec } from "../../core/spec.ts";
import { invalid, quote, StatusError } from "../../core/status.ts";
import { unlessAborted } from "../../core/waiting.ts";
import { ownTask } from "../../devices/backend.ts";
import type { DeviceDescription } from "../../devices/device.ts";
import type { Graph } from "../../ir/graph.ts";
import {
  type Computed,
  Delegate,
  type LogicalDevice,
  type Outcome,
  Resident,
  releaseValues,
} from "../../runtime/delegate.ts";
import { type DeviceSet, type Directory, splitTask } from "../../runtime/device-set.ts";
import type { Payload, Storage } from "../../runtime/memory-account.ts";
import { valuesOf } from "../../runtime/placement/mirrors.ts";
import type { RunContext } from "../../runtime/run-context.ts";
import { type Call, type Channel, fromPlain } from "./channel.ts";
import { RemoteRuns } from "./remote-runs.ts";
import { type Allowance, TensorStore, type Ticket } from "./tensor-store.ts";

/** A smaller tensor rides in the call that copies it. */
const fetchedFromBytes = 1 << 20;

const release = (payload: Payload): void => payload.release();

class RemoteValue extends Resident {
  constructor(
    readonly device: string,
    readonly ticket: Ticket,
    private readonly tensorStore: TensorStore,
  ) {
    super();
  }

  copyOut(spec: KnownSpec, runContext: RunContext): Promise<Storage> {
    return unlessAborted(
      this.tensorStore.fetch(this.ticket, spec, runContext),
      runContext.signal,
      release,
    );
  }

  override read(offset: number, length: number): Promise<Uint8Array> {
    return this.tensorStore.read(this.ticket.task, { id: this.ticket.id, offset, length });
  }

  protected override free(): void {
    this.tensorStore.letGo(this.ticket);
  }
}

class RemoteDevice extends Delegate {
  readonly kind = "remote";

  constructor(
    readonly name: string,
    readonly task: number,
    private readonly tensorStore: TensorStore,
    private readonly runs: RemoteRuns,
  ) {
    super();
  }

  /** Between the devices of one task, that task makes the copies. */
  holds(payload: Payload): boolean {
    return payload instanceof RemoteValue && payload.ticket.task === this.task;
  }

  async copyIn(value: Computed, runContext: RunContext): Promise<Resident> {
    const { dtype, shape, contents } = value;
    const { tensorStore, task } = this;
    const copy = async (from: Ticket | Uint8Array) =>
      this.valueAt(await tensorStore.copy(task, { caller: runContext.caller, dtype, shape, from }));
    let copying: Promise<Resident>;
    if (contents instanceof RemoteValue) copying = copy(contents.ticket);
    else if (byteSize(value) >= fetchedFromBytes)
      copying = tensorStore.lend(value, runContext, copy);
    else copying = copy((await valuesOf(value, runContext)).bytes);
    return unlessAborted(copying, runContext.signal, release);
  }

  async run(
    graph: Graph,
    inputs: Computed[],
    runContext: RunContext,
    key: string,
  ): Promise<Outcome> {
    const given = inputs.map(({ dtype, contents }) =>
      contents instanceof RemoteValue
        ? contents.ticket.id
        : HostTensor.of(dtype, [], [contents as Scalar]).bytes,
    );
    const startMs = performance.now();
    const running = this.runs.ask(this, graph, key, given, runContext).then((reply): Outcome => {
      const faults = reply.faults.map(fromPlain);
      const outputs = (graph.outputSpecs() as KnownSpec[]).map(({ dtype, shape }, at) => {
        const output = reply.outputs[at];
        return {
          dtype,
          shape,
          contents: "id" in output ? this.valueAt(output.id) : faults[output.fault],
        };
      });
      return { outputs, faults };
    });
    const outcome = await unlessAborted(running, runContext.signal, ({ outputs }) =>
      releaseValues(outputs),
    );
    const summary = { name: "remote graph", ops: [], operations: 0, bytes: 0 };
    runContext.profile?.add(summary, this.name, startMs, performance.now() - startMs);
    return outcome;
  }

  private valueAt(id: number): RemoteValue {
    return new RemoteValue(this.name, { task: this.task, id }, this.tensorStore);
  }
}

export class RemoteDevices implements Directory {
  private readonly known = new Map<string, RemoteDevice>();
  private readonly tensorStore: TensorStore;
  private readonly runs: RemoteRuns;
  private readonly open: Call<string, string>;
  private readonly survey: Call<null, readonly DeviceDescription[]>;

  constructor(
    private readonly channel: Channel,
    devices: DeviceSet,
    allowance: Allowance,
  ) {
    this.tensorStore = new TensorStore(channel, devices.host, allowance);
    this.runs = new RemoteRuns(channel, devices, this.tensorStore);
    this.open = channel.define("open", async (name) => (await devices.resolve(name)).name);
    this.survey = channel.define("survey", async () => (await devices.surveyTask()).devices);
  }

  resolve(given: string): Promise<LogicalDevice> | undefined {
    const [task = ownTask()] = splitTask(given);
    if (task === ownTask()) return undefined;
    const last = this.channel.size - 1;
    if (task > last)
      throw new StatusError("NOT_FOUND", `there is no task ${task}; the cluster has 0 to ${last}`);
    if (!this.channel.hasJoined)
      throw invalid(
        `--device must name one of each task's own, such as GPU:0, got ${quote(given)}`,
      );
    return this.open(task, given).then((name) => {
      const device =
        this.known.get(name) ?? new RemoteDevice(name, task, this.tensorStore, this.runs);
      this.known.set(name, device);
      return device;
    });
  }

  get(name: string): LogicalDevice | undefined {
    return this.known.get(name);
  }

  async list(): Promise<DeviceDescription[]> {
    return (await Promise.all(this.channel.others.map((task) => this.survey(task, null)))).flat();
  }
}
