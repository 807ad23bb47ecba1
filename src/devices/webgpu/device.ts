/** A GPU of any maker, through WebGPU: generated WGSL on pooled buffers. */

import type { Plan } from "../../compiler/plan.ts";
import { summarize } from "../../compiler/summary.ts";
import type { Device, DeviceBuffer, DeviceDescription, Executable } from "../device.ts";
import { findAdapter, nameOf } from "./adapter.ts";
import { BufferPool } from "./buffers.ts";
import { Connection, type Limits } from "./connection.ts";
import { WebGpuExecutable } from "./executable.ts";
import { webGpuGaps } from "./gaps.ts";
import { layOut } from "./layout.ts";
import { keyOf, type Pipeline, Pipelines, sourceOf } from "./pipelines.ts";

export interface WebGpuOptions {
  /** Takes a software adapter, and no other. */
  readonly software?: boolean;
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

  /** Throws UNAVAILABLE, with the reason, if there is no such adapter. */
  static async open({ software = false, limits = {} }: WebGpuOptions = {}): Promise<WebGpuDevice> {
    const adapter = await findAdapter(software);
    const connection = await Connection.open(adapter, limits);
    const details = {
      backend: "webgpu",
      adapter: nameOf(adapter),
      vendor: adapter.info.vendor,
      kind: software ? "software" : "hardware",
      largest_buffer_bytes: connection.limits.bufferBytes,
    };
    return new WebGpuDevice({ name: "/task:0/device:GPU:0", type: "GPU", details }, connection);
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

  load(plan: Plan): Executable | Promise<Executable> {
    const { connection, pool } = this;
    connection.requireAlive();
    const layout = layOut(plan, connection.limits);
    const pipelines = layout.dispatches.flat().map((bound) => this.pipelines.get(bound));
    const link = (ready: readonly Pipeline[]) =>
      new WebGpuExecutable(layout, ready, connection, pool);
    if (pipelines.some((each) => each instanceof Promise)) return Promise.all(pipelines).then(link);
    return link(pipelines as Pipeline[]);
  }

  source(plan: Plan): string {
    const modules = new Map<string, string>();
    for (const [at, own] of layOut(plan, this.connection.limits).dispatches.entries()) {
      const { name, ops } = summarize(plan.kernels[at]);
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
