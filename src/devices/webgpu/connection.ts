/** A `GPUDevice`, whose late and silent failures become status errors. */

import { StatusError } from "../../core/status.ts";

/** The flags that the WebGPU standard gives these names. */
export const usage = {
  mapRead: 0x1,
  copySource: 0x4,
  copyTarget: 0x8,
  uniform: 0x40,
  storage: 0x80,
  queryResolve: 0x200,
};

export interface Limits {
  /** Storage buffers in one dispatch. */
  readonly bindings: number;
  readonly bufferBytes: number;
  readonly workgroups: number;
  /** All buffers together. WebGPU does not say how much there is, so by default the driver decides. */
  readonly memoryBytes: number;
}

/** Offsets are int32, with room for a workgroup's overshoot. */
const mostAddressed = 2 ** 31 - 2 ** 20;

export const roundedUp = (bytes: number, unit: number): number => Math.ceil(bytes / unit) * unit;

export class Connection {
  private loss: StatusError | undefined;
  private previous: Promise<unknown> | undefined;

  private constructor(
    readonly device: GPUDevice,
    readonly limits: Limits,
  ) {
    void device.lost.then(({ message }) => {
      this.loss = new StatusError("UNAVAILABLE", `the WebGPU device was lost: ${message.trim()}`);
    });
  }

  /** `caps` lower the adapter's limits. */
  static async open(adapter: GPUAdapter, caps: Partial<Limits>): Promise<Connection> {
    const offered = adapter.limits;
    const capped = (name: keyof Limits, ...most: number[]) =>
      Math.min(caps[name] ?? Infinity, ...most);
    const limits = {
      bindings: capped("bindings", offered.maxStorageBuffersPerShaderStage),
      bufferBytes: capped(
        "bufferBytes",
        offered.maxBufferSize,
        offered.maxStorageBufferBindingSize,
        mostAddressed,
      ),
      workgroups: capped("workgroups", offered.maxComputeWorkgroupsPerDimension),
      memoryBytes: capped("memoryBytes"),
    };
    const device = await adapter.requestDevice({
      requiredFeatures: adapter.features.has("timestamp-query") ? ["timestamp-query"] : [],
      requiredLimits: {
        maxStorageBuffersPerShaderStage: limits.bindings,
        maxComputeWorkgroupsPerDimension: limits.workgroups,
        maxBufferSize: limits.bufferBytes,
        maxStorageBufferBindingSize: limits.bufferBytes,
      },
    });
    return new Connection(device, limits);
  }

  requireAlive(): void {
    if (this.loss) throw this.loss;
  }

  /** Makes the calls at once. The verdict comes later, and never rejects. */
  attempt<T>(calls: () => T): { value: T; verdict: Promise<StatusError | undefined> } {
    const { device } = this;
    device.pushErrorScope("validation");
    device.pushErrorScope("out-of-memory");
    let scopes: Promise<(GPUError | null)[]>;
    let value: T;
    try {
      value = calls();
    } finally {
      scopes = Promise.all([device.popErrorScope(), device.popErrorScope()]).catch(() => []);
    }
    const verdict = scopes.then(([full, invalid]) => {
      if (this.loss) return this.loss;
      if (full)
        return new StatusError("RESOURCE_EXHAUSTED", "the GPU is out of memory", "memory_limit");
      return invalid ? new StatusError("INTERNAL", `WebGPU: ${invalid.message}`) : undefined;
    });
    return { value, verdict };
  }

  async checked<T>(calls: () => T): Promise<T> {
    this.requireAlive();
    const { value, verdict } = this.attempt(calls);
    const error = await verdict;
    if (error) throw error;
    return value;
  }

  /** Ends once the plan before this one has, so that the host runs one plan ahead and no more. */
  async keepPace(): Promise<void> {
    const { previous } = this;
    this.previous = this.device.queue.onSubmittedWorkDone().catch(() => {});
    await previous;
  }

  /** The bytes as they are after all that has been submitted. Both numbers are whole words. */
  async download(source: GPUBuffer, offset: number, size: number): Promise<Uint8Array> {
    const { device } = this;
    const staging = await this.checked(() => {
      const buffer = device.createBuffer({ size, usage: usage.mapRead | usage.copyTarget });
      const commands = device.createCommandEncoder();
      commands.copyBufferToBuffer(source, offset, buffer, 0, size);
      device.queue.submit([commands.finish()]);
      return buffer;
    });
    try {
      await staging.mapAsync(usage.mapRead);
      return new Uint8Array(staging.getMappedRange()).slice();
    } catch (error) {
      throw (
        this.loss ?? new StatusError("UNAVAILABLE", `the WebGPU device did not answer: ${error}`)
      );
    } finally {
      staging.destroy();
    }
  }
}
