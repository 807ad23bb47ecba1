/** Graphs that one task runs for another. Their results stay in its store. */

import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { HostTensor } from "../../core/host-tensor.ts";
import type { Shape } from "../../core/shape.ts";
import { StatusError } from "../../core/status.ts";
import { sharedAborter } from "../../core/waiting.ts";
import { ownTask } from "../../devices/backend.ts";
import { Graph } from "../../ir/graph.ts";
import { weightOf } from "../../ops/signature.ts";
import { type Computed, releaseValues } from "../../runtime/delegate.ts";
import type { DeviceSet } from "../../runtime/device-set.ts";
import type { Caller, Replica, RunContext } from "../../runtime/run-context.ts";
import { runGraph } from "../../runtime/run-graph.ts";
import { readGraphs, type StoredGraph, writeGraphs } from "../../storage/functions/graph-text.ts";
import {
  type Call,
  type Channel,
  fromPlain,
  inBackground,
  type PlainError,
  toPlain,
} from "./channel.ts";
import type { TensorStore } from "./tensor-store.ts";

/** An id in the store, or the bytes of a lone number. */
export type Input = number | Uint8Array;

interface Request {
  readonly run: string;
  readonly caller: Caller;
  readonly replica?: Replica;
  readonly device: string;
  /** Names the graph, which is sent only to a task that does not know the name. */
  readonly digest: string;
  readonly graphs?: readonly StoredGraph[];
  readonly origins: readonly (readonly [node: number, origin: string])[];
  readonly inputs: readonly Input[];
}

export interface Reply {
  /** An id in the store, or an index in `faults`. */
  readonly outputs: readonly ({ id: number } | { fault: number })[];
  readonly faults: readonly PlainError[];
}

export class RemoteRuns {
  private readonly run: Call<Request, Reply | null>;
  private readonly cancel: Call<{ run: string; reason: PlainError }, void>;
  private readonly running = new Map<string, AbortController>();
  private readonly graphs = new LRUCache<string, Graph>({
    max: 1024,
    maxSize: 2_000_000,
    sizeCalculation: ({ nodes }) => nodes.reduce((sum, node) => sum + weightOf(node.signature), 1),
  });
  private runsBegun = 0;

  constructor(
    channel: Channel,
    private readonly devices: DeviceSet,
    private readonly tensorStore: TensorStore,
  ) {
    this.run = channel.define("run", (request) => this.answer(request));
    this.cancel = channel.define("cancel", ({ run, reason }) => {
      this.running.get(run)?.abort(fromPlain(reason));
    });
  }

  async ask(
    { task, name: device }: { task: number; name: string },
    graph: Graph,
    key: string,
    inputs: readonly Input[],
    { caller, replica, signal }: RunContext,
  ): Promise<Reply> {
    const run = `${ownTask()}.${this.runsBegun++}`;
    const digest = `${ownTask()}.${createHash("sha256").update(key).digest("base64")}`;
    const origins = graph.nodes.flatMap(({ origin }, at) =>
      origin ? [[at, origin] as const] : [],
    );
    const request = { run, caller, replica, device, digest, origins, inputs };
    const stop = () => inBackground(this.cancel(task, { run, reason: toPlain(signal.reason) }));
    signal.throwIfAborted();
    signal.addEventListener("abort", stop);
    try {
      const reply = await this.run(task, request);
      if (reply) return reply;
      signal.throwIfAborted();
      const graphs = writeGraphs(graph, { withOrigins: true });
      return (await this.run(task, { ...request, graphs })) as Reply;
    } finally {
      signal.removeEventListener("abort", stop);
    }
  }

  private async answer(request: Request): Promise<Reply | null> {
    const { devices, tensorStore, running } = this;
    let graph = this.graphs.get(request.digest);
    if (!graph && !request.graphs) return null;
    // Both come before any wait, since a cancel and frees may be right behind the request.
    const held = request.inputs.map((input) =>
      typeof input === "number" ? tensorStore.get(input) : null,
    );
    const aborter = sharedAborter();
    running.set(request.run, aborter);
    try {
      graph ??= await readGraphs(request.graphs ?? [], () => {});
      this.graphs.set(request.digest, graph);
      const inputs = graph.parameters.map(({ dtype, shape }, at): Computed => {
        const number = () =>
          new HostTensor(dtype, [], Buffer.from(request.inputs[at] as Uint8Array));
        return held[at] ?? { dtype, shape: shape as Shape, contents: number().values()[0] };
      });
      const owner = tensorStore.runContextOf(request.caller);
      const runContext = { ...owner, replica: request.replica, signal: aborter.signal };
      const located = withOrigins(graph, request.origins);
      const outcome = await runGraph(
        devices,
        devices.get(request.device),
        located,
        inputs,
        runContext,
      );
      const faults = [...outcome.faults];
      const outputs = outcome.outputs.map((output) => {
        const { contents } = output;
        if (!(contents instanceof StatusError))
          return { id: tensorStore.put(output as Computed, owner) };
        return {
          fault: faults.includes(contents) ? faults.indexOf(contents) : faults.push(contents) - 1,
        };
      });
      return { outputs, faults: faults.map(toPlain) };
    } finally {
      running.delete(request.run);
      releaseValues(held.filter((value) => value !== null));
    }
  }
}

function withOrigins({ parameters, nodes, outputs }: Graph, origins: Request["origins"]): Graph {
  const lines = new Map(origins);
  const located = nodes.map((node, at) => ({ ...node, origin: lines.get(at) }));
  return new Graph(parameters, located, outputs);
}
