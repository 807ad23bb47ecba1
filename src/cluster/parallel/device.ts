/** A device over several others. It runs each graph on all of them at once. */

import { setImmediate } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { asStatus, invalid, StatusError } from "../../core/status.ts";
import { allOrNone, sharedAborter } from "../../core/waiting.ts";
import { ownTask, shortName } from "../../devices/backend.ts";
import type { Graph, Signature } from "../../ir/graph.ts";
import { effectsIn } from "../../ops/dynamic.ts";
import { findOp } from "../../ops/registry.ts";
import { prepare } from "../../ops/signature.ts";
import { variation } from "../../ops/variation.ts";
import {
  type Computed,
  Delegate,
  type LogicalDevice,
  type Outcome,
  type Resident,
  releaseValues,
  retained,
} from "../../runtime/delegate.ts";
import { type DeviceSet, type Directory, splitTask } from "../../runtime/device-set.ts";
import type { Payload } from "../../runtime/memory-account.ts";
import { stored } from "../../runtime/placement/mirrors.ts";
import type { Replica, RunContext } from "../../runtime/run-context.ts";
import { runGraph } from "../../runtime/run-graph.ts";
import { componentsOf, isParallelName, parallelName } from "./names.ts";
import { onStream } from "./streams.ts";
import { componentOf, ParallelValue } from "./tensor.ts";

/** After one of these, a component that has not finished may never do so. */
const isFatal = ({ code }: StatusError): boolean =>
  code === "DEADLINE_EXCEEDED" || code === "UNAVAILABLE";

const leavesOf = (place: LogicalDevice): readonly string[] =>
  place instanceof ParallelDevice ? place.leaves : [place.name];

/** Each component has its own queue on the heap, which no memory limit counts. */
const mostRepeats = 64;

function checkRepeats(leaves: readonly string[]): void {
  const counts = new Map<string, number>();
  for (const name of leaves) counts.set(name, (counts.get(name) ?? 0) + 1);
  for (const [name, count] of counts)
    if (count > mostRepeats)
      throw invalid(
        `a parallel device can use one device at most ${mostRepeats} times, got ${shortName(name)} ${count} times`,
      );
}

/**
 * When each component may start. Queueing and planning hold the event loop, so each has a turn of
 * the loop to itself, and other tasks are set to work first.
 */
function staggered(components: readonly LogicalDevice[]): Promise<void>[] {
  const isNear = (at: number) => Number(components[at].kind !== "remote");
  const starts: Promise<void>[] = [];
  let latest: Promise<void> | undefined;
  for (const at of [...components.keys()].sort((a, b) => isNear(a) - isNear(b))) {
    latest = latest?.then(() => setImmediate()) ?? Promise.resolve();
    starts[at] = latest;
  }
  return starts;
}

let runsBegun = 0;

export class ParallelDevice extends Delegate {
  readonly kind = "parallel";
  readonly name: string;
  /** The names of its components, with those of nested devices counted out. */
  readonly leaves: readonly string[];
  /** The task of each of those. */
  private readonly homes: readonly number[];

  constructor(
    private readonly devices: DeviceSet,
    override readonly components: readonly LogicalDevice[],
    /** Is told when a run with collectives has ended. */
    private readonly onEnd: (replica: Replica) => void,
  ) {
    super();
    this.name = parallelName(components.map(({ name }) => name));
    this.leaves = components.flatMap(leavesOf);
    this.homes = this.leaves.map((name) => splitTask(name)[0] ?? ownTask());
    checkRepeats(this.leaves);
  }

  /** Each component fetches a plain value for itself. */
  holds(payload: Payload): boolean {
    return !(payload instanceof ParallelValue) || payload.device === this.name;
  }

  /** Only another parallel device's value is ever copied in, and only if it has one value. */
  async copyIn(value: Computed, runContext: RunContext): Promise<Resident> {
    const copy = { ...value, contents: await stored(value, runContext) };
    return this.pack(this.components.map((_, at) => (at === 0 ? copy : retained(copy))));
  }

  /** Weights that start from random numbers, or have noise added, must stay replicas. */
  override beforeAssigning(value: Computed): Signature | undefined {
    if (((value.variation ?? 0) & ~variation.unsettled) !== variation.drawn) return undefined;
    return prepare(findOp("broadcast"), { size: this.leaves.length }, [value], "float32");
  }

  /** Takes over the references. */
  pack(values: readonly Computed[]): ParallelValue {
    const components = values.map(({ dtype, shape, contents }, at) => {
      return { dtype, shape, contents, device: this.components[at].name };
    });
    return new ParallelValue(this.name, components);
  }

  async run(graph: Graph, inputs: Computed[], runContext: RunContext): Promise<Outcome> {
    const { homes } = this;
    const replica = runContext.replica ?? { run: `${ownTask()}.${runsBegun++}`, rank: 0, homes };
    try {
      return this.join(graph, await this.runComponents(graph, inputs, runContext, replica));
    } finally {
      if (
        !runContext.replica &&
        graph.nodes.some(({ signature }) => effectsIn(signature).length > 0)
      )
        this.onEnd(replica);
    }
  }

  private async runComponents(
    graph: Graph,
    inputs: Computed[],
    runContext: RunContext,
    first: Replica,
  ): Promise<Outcome[]> {
    const { devices, components } = this;
    const stopper = sharedAborter();
    const stop = () => stopper.abort(runContext.signal.reason);
    const starts = staggered(components);
    let rank = first.rank;
    const runs = components.map(async (component, at) => {
      const own = { ...runContext, signal: stopper.signal, replica: { ...first, rank } };
      const ownGraph = component instanceof ParallelDevice ? graph : onStream(graph, rank);
      rank += leavesOf(component).length;
      await starts[at];
      const values = inputs.map((input) => componentOf(input, at));
      try {
        const outcome = await runGraph(devices, component, ownGraph, values, own);
        const fatal = outcome.faults.find(isFatal);
        if (fatal) stopper.abort(fatal);
        return outcome;
      } catch (error) {
        stopper.abort(asStatus(error));
        throw stopper.signal.reason;
      }
    });
    runContext.signal.addEventListener("abort", stop);
    try {
      return await allOrNone(runs, ({ outputs }) => releaseValues(outputs));
    } finally {
      runContext.signal.removeEventListener("abort", stop);
    }
  }

  /** A tensor is spoiled if any component is, so a failed step leaves every replica as it was. */
  private join(graph: Graph, outcomes: readonly Outcome[]): Outcome {
    const faults = new Map<StatusError, StatusError>();
    const blame = (fault: StatusError, at: number) => {
      const named = faults.get(fault) ?? fault.within(`on ${shortName(this.components[at].name)}`);
      faults.set(fault, named);
      return named;
    };
    const outputs = graph.outputs.map((_, output) => {
      const values = outcomes.map(({ outputs }) => outputs[output]);
      const spoiled = values.findIndex(({ contents }) => contents instanceof StatusError);
      if (spoiled < 0) return { ...values[0], contents: this.pack(values as Computed[]) };
      releaseValues(values);
      return { ...values[0], contents: blame(values[spoiled].contents as StatusError, spoiled) };
    });
    // The components mostly fail alike, and one report is enough.
    const failed = outcomes.findIndex((outcome) => outcome.faults.length > 0);
    for (const fault of outcomes[failed]?.faults ?? []) blame(fault, failed);
    return { outputs, faults: [...faults.values()] };
  }
}

/** A name says all about its device, so one that has been forgotten is simply made again. */
export class ParallelDevices implements Directory {
  private readonly known = new LRUCache<string, ParallelDevice>({ max: 256 });

  constructor(
    private readonly devices: DeviceSet,
    private readonly onEnd: (replica: Replica) => void,
  ) {}

  resolve(name: string): Promise<LogicalDevice> | undefined {
    if (!isParallelName(name)) return undefined;
    const finding = componentsOf(name).map(async (component) => this.devices.resolve(component));
    return Promise.all(finding).then((components) => this.over(components));
  }

  get(name: string): LogicalDevice | undefined {
    const known = this.known.get(name);
    if (known || !isParallelName(name)) return known;
    const components = componentsOf(name).map((component) => this.devices.find(component));
    if (!components.every((component) => component !== undefined)) return undefined;
    const device = this.over(components);
    return device.name === name ? device : undefined;
  }

  private over(components: readonly LogicalDevice[]): ParallelDevice {
    const made = new ParallelDevice(this.devices, components, this.onEnd);
    const device = this.known.get(made.name) ?? made;
    this.known.set(device.name, device);
    return device;
  }
}
