/**
 * A plugin's device, as the runtime sees it. The plugin gets plain values and one op at a time. A
 * cancelled session stops waiting for a hook, whose handles are kept until it has ended.
 */

import { releaseAll } from "../../core/counted.ts";
import type { PartialShape } from "../../core/shape.ts";
import { byteSize, formatSpec, type KnownSpec } from "../../core/spec.ts";
import { asStatus, foreignError, invalid, quote, StatusError } from "../../core/status.ts";
import { TimeSlice } from "../../core/time-slice.ts";
import { unlessAborted } from "../../core/waiting.ts";
import { ownTask, shortName } from "../../devices/backend.ts";
import { type Graph, type GraphNode, graphOfOp } from "../../ir/graph.ts";
import {
  type Computed,
  type Data,
  Delegate,
  type Outcome,
  Resident,
  releaseValues,
  retained,
} from "../../runtime/delegate.ts";
import type { DeviceSet } from "../../runtime/device-set.ts";
import type { MemoryAccount, Payload, Storage } from "../../runtime/memory-account.ts";
import { storedBytes, valuesOf } from "../../runtime/placement/mirrors.ts";
import type { RunContext } from "../../runtime/run-context.ts";
import { resultsOf, runGraph } from "../../runtime/run-graph.ts";
import type { CustomDevice, CustomHandle, CustomOp, PlainTensor } from "./api.ts";

export function checkDevice(device: CustomDevice<CustomHandle>): void {
  if (
    !new RegExp(`^/task:${ownTask()}/device:[A-Z][A-Z0-9_]*:(0|[1-9]\\d{0,5})$`).test(device?.name)
  )
    throw invalid(
      `a device needs a full name such as "/task:${ownTask()}/device:CUSTOM:0", got ${quote(device?.name)}`,
    );
  for (const hook of ["copyIn", "copyOut", "execute"] as const)
    if (typeof device[hook] !== "function") throw invalid(`a device needs the function ${hook}`);
}

function blamed(device: string, thrown: unknown): StatusError {
  if (thrown instanceof StatusError) return thrown;
  return foreignError(shortName(device), thrown, "FAILED_PRECONDITION");
}

async function calling<T>(device: string, hook: () => T | Promise<T>): Promise<T> {
  try {
    return await hook();
  } catch (thrown) {
    throw blamed(device, thrown);
  }
}

/** The bytes go into a buffer that kernels read, so nothing is taken on trust. */
function bytesOf(tensor: PlainTensor, spec: KnownSpec): Uint8Array {
  const { dtype, bytes } = tensor ?? {};
  if (dtype === spec.dtype && bytes instanceof Uint8Array && bytes.length === byteSize(spec))
    return bytes;
  throw new Error(`it must give the ${byteSize(spec)} bytes of ${formatSpec(spec)}`);
}

class CustomValue extends Resident {
  readonly device: string;

  /** The bytes have been charged to `account`, as if the device kept them as the host would. */
  constructor(
    private readonly hooks: CustomDevice<CustomHandle>,
    readonly handle: CustomHandle,
    private readonly account: MemoryAccount,
    private readonly bytes: number,
  ) {
    super();
    this.device = hooks.name;
  }

  copyOut(spec: KnownSpec, runContext: RunContext): Promise<Storage> {
    this.retain();
    const copying = calling(this.device, async () =>
      storedBytes(bytesOf(await this.hooks.copyOut(this.handle), spec), runContext),
    ).finally(() => this.release());
    return unlessAborted(copying, runContext.signal, (storage) => storage.release());
  }

  override layout(): Promise<PartialShape> {
    const { handle } = this;
    return calling(this.device, async () =>
      Promise.all(Array.from({ length: await handle.rank() }, (_, axis) => handle.size(axis))),
    );
  }

  override summary(): Promise<string | undefined> {
    return calling(
      this.device,
      async () => this.handle.summary && String(await this.handle.summary()),
    );
  }

  protected override free(): void {
    this.account.refund(this.bytes);
    calling(this.device, () => this.handle.release?.()).catch(({ message }) =>
      process.emitWarning(message),
    );
  }
}

export class PluginDevice extends Delegate {
  readonly kind = "custom";
  readonly name: string;

  constructor(
    private readonly hooks: CustomDevice<CustomHandle>,
    private readonly devices: DeviceSet,
  ) {
    super();
    this.name = hooks.name;
  }

  holds(payload: Payload): boolean {
    return payload instanceof CustomValue && payload.device === this.name;
  }

  override pins(op: string, scope: string | undefined): boolean | undefined {
    try {
      const answer = this.hooks.pins?.(op, scope) ?? undefined;
      if (answer === undefined || typeof answer === "boolean") return answer;
      throw new Error("pins must give true, false or nothing, and cannot be async");
    } catch (thrown) {
      throw blamed(this.name, thrown);
    }
  }

  async copyIn(value: Computed, runContext: RunContext): Promise<Resident> {
    const { dtype, shape, bytes } = await valuesOf(value, runContext);
    const copying = this.keep([{ dtype, shape }], runContext, async () => [
      await this.hooks.copyIn({ dtype, shape, bytes }),
    ]);
    const [copy] = await unlessAborted(copying, runContext.signal, releaseValues);
    return copy.contents;
  }

  async run(graph: Graph, inputs: Computed[], runContext: RunContext): Promise<Outcome> {
    const edges: (Computed<Data | StatusError> | null)[] = inputs.map(retained);
    const lastUse = new Map(
      graph.nodes.flatMap(({ inputs }, at) => inputs.map((edge) => [edge, at])),
    );
    for (const edge of graph.outputs) lastUse.delete(edge);
    const faults: StatusError[] = [];
    const timeSlice = new TimeSlice();
    for (const [at, node] of graph.nodes.entries()) {
      const { signature, origin } = node;
      const operands = node.inputs.map((edge) => edges[edge] as Computed);
      let fault = operands.map(({ contents }) => contents).find((x) => x instanceof StatusError) as
        | StatusError
        | undefined;
      try {
        if (!fault) edges.push(...(await this.execute(node, operands, runContext)));
      } catch (thrown) {
        fault = asStatus(thrown).within(signature.op).at(origin);
        faults.push(fault);
      }
      if (fault)
        for (const spec of signature.outputs)
          edges.push({ ...(spec as KnownSpec), contents: fault });
      for (const edge of new Set(node.inputs)) {
        if (lastUse.get(edge) !== at) continue;
        releaseValues([edges[edge] as Computed]);
        edges[edge] = null;
      }
      await timeSlice.yieldIfDue();
    }
    const outputs = graph.outputs.map((edge) => retained(edges[edge] as Computed));
    releaseValues(edges.filter((edge) => edge !== null));
    return { outputs, faults };
  }

  private async execute(
    { signature }: GraphNode,
    operands: Computed[],
    runContext: RunContext,
  ): Promise<Computed[]> {
    runContext.signal.throwIfAborted();
    const outputs = signature.outputs as KnownSpec[];
    const op: CustomOp = {
      name: signature.op,
      attrs: signature.attrs,
      outputs,
      evaluate: (inputs) => this.evaluate(graphOfOp(signature), inputs, runContext),
    };
    const inputs: CustomValue[] = [];
    try {
      for (const operand of operands) {
        const { contents } = operand;
        inputs.push(
          contents instanceof CustomValue
            ? contents.retain()
            : ((await this.copyIn(operand, runContext)) as CustomValue),
        );
      }
    } catch (error) {
      releaseAll(inputs);
      throw error;
    }
    const handles = inputs.map(({ handle }) => handle);
    const running = this.keep(outputs, runContext, () => this.hooks.execute(op, handles));
    const ended = running.finally(() => releaseAll(inputs));
    return unlessAborted(ended, runContext.signal, releaseValues);
  }

  private async evaluate(
    graph: Graph,
    tensors: readonly PlainTensor[],
    runContext: RunContext,
  ): Promise<PlainTensor[]> {
    const { devices } = this;
    const held: Computed[] = [];
    try {
      for (const [at, spec] of (graph.parameters as KnownSpec[]).entries())
        held.push({ ...spec, contents: storedBytes(bytesOf(tensors[at], spec), runContext) });
      const results = resultsOf(
        await runGraph(devices, devices.host, graph, [...held], runContext),
      );
      held.push(...results);
      const values = await Promise.all(results.map((result) => valuesOf(result, runContext)));
      return values.map(({ dtype, shape, bytes }) => ({ dtype, shape, bytes }));
    } finally {
      releaseValues(held);
    }
  }

  /** Charges for tensors of these specs, and then has the plugin make them. */
  private async keep(
    specs: readonly KnownSpec[],
    { account }: RunContext,
    make: () => CustomHandle[] | Promise<CustomHandle[]>,
  ): Promise<Computed<CustomValue>[]> {
    const total = specs.reduce((sum, spec) => sum + byteSize(spec), 0);
    account.charge(total);
    try {
      const handles = await make();
      if (
        handles?.length !== specs.length ||
        !handles.every((handle) => typeof handle?.rank === "function")
      )
        throw new Error(`it must give ${specs.length} handles, each with rank and size`);
      return specs.map(({ dtype, shape }, at) => {
        return {
          dtype,
          shape,
          contents: new CustomValue(this.hooks, handles[at], account, byteSize({ dtype, shape })),
        };
      });
    } catch (thrown) {
      account.refund(total);
      throw blamed(this.name, thrown);
    }
  }
}
