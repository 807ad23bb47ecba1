/** A GPU of any maker, through WebGPU: generated WGSL on pooled buffers. */

import type { Plan } from "../../compiler/plan.ts";
import { summarizeLaunch } from "../../compiler/summary.ts";
import type { Backend } from "../backend.ts";
import type { Device, DeviceBuffer, DeviceDescription, Executable } from "../device.ts";
import { describeAdapter, findAdapters } from "./adapter.ts";
import { BufferPool } from "./buffers.ts";
import { Connection, type Limits } from "./connection.ts";
import { WebGpuExecutable } from "./executable.ts";
import { webGpuGaps } from "./gaps.ts";
import { layOut } from "./layout.ts";
import { keyOf, type Pipeline, Pipelines, sourceOf } from "./pipelines.ts";

export interface WebGpuOptions {
  /** As in `WEBGPU:0`. */
  readonly index?: number;
  /** Lowers the adapter's own. */
  readonly limits?: Partial<Limits>;
}

export class WebGpuDevice implements Device {
  readonly gaps = webGpuGaps;
  private readonly pool: BufferPool;
  private readonly pipelines: Pipelines;

  private constructor(
    readonly description: DeviceDescription,
    private readonly connection: Connection,
  ) {
    this.pool = new BufferPool(connection);
    this.pipelines = new Pipelines(connection);
  }

  /** An adapter gives only one device, so it is found afresh. */
  static async open({ index = 0, limits = {} }: WebGpuOptions = {}): Promise<WebGpuDevice> {
    const adapter = (await findAdapters())[index];
    return new WebGpuDevice(
      describeAdapter(adapter, index),
      await Connection.open(adapter, limits),
    );
  }

  get kernelsCompiled(): number {
    return this.pipelines.compiled;
  }

  allocate(bytes: number): DeviceBuffer {
    return this.pool.allocate(bytes);
  }

  adopt(): null {
    return null;
  }

  load(plan: Plan, onCompile?: () => void): Executable | Promise<Executable> {
    const { connection, pool } = this;
    connection.requireAlive();
    const layout = layOut(plan, connection.limits);
    const pipelines = layout.dispatches.flat().map((bound) => this.pipelines.get(bound));
    const link = (ready: readonly Pipeline[]) =>
      new WebGpuExecutable(layout, ready, connection, pool);
    if (!pipelines.some((each) => each instanceof Promise)) return link(pipelines as Pipeline[]);
    onCompile?.();
    return Promise.all(pipelines).then(link);
  }

  source(plan: Plan): string {
    const modules = new Map<string, string>();
    for (const [at, own] of layOut(plan, this.connection.limits).dispatches.entries()) {
      const { name, ops } = summarizeLaunch(plan, at);
      for (const bound of own.filter((each) => !modules.has(keyOf(each))))
        modules.set(keyOf(bound), `// ${name}: ${ops.join(" ")}\n${sourceOf(bound)}`);
    }
    return [...modules.values()].join("\n");
  }

  /** Its tensors then fail, as they do when the driver loses it. */
  async close(): Promise<void> {
    const { device } = this.connection;
    device.destroy();
    await device.lost;
  }
}

export const webGpuBackend: Backend = {
  type: "WEBGPU",
  find: async () =>
    (await findAdapters()).map((adapter, index) => ({
      description: describeAdapter(adapter, index),
      open: () => WebGpuDevice.open({ index }),
    })),
};
