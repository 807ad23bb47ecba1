/** Compiled shaders, found by program and bindings. */

import { LRUCache } from "lru-cache";
import { renderWgsl } from "../../compiler/render/wgsl.ts";
import { StatusError } from "../../core/status.ts";
import type { Connection } from "./connection.ts";
import type { BoundDispatch } from "./layout.ts";

/** `GPUShaderStage.COMPUTE`. */
const computeStage = 0x4;

export interface Pipeline {
  readonly pipeline: GPUComputePipeline;
  readonly layout: GPUBindGroupLayout;
}

export const keyOf = ({ dispatch, face }: BoundDispatch): string =>
  `${dispatch.key} ${face.bindings} ${face.bindingOf}`;

export const sourceOf = ({ dispatch, face }: BoundDispatch): string =>
  renderWgsl(dispatch.build(), face);

export class Pipelines {
  compiled = 0;
  private readonly cache = new LRUCache<string, Pipeline | Promise<Pipeline>>({ max: 4096 });

  constructor(private readonly connection: Connection) {}

  /** Gives a promise only if the shader must be compiled. */
  get(bound: BoundDispatch): Pipeline | Promise<Pipeline> {
    const key = keyOf(bound);
    const known = this.cache.get(key);
    if (known) return known;
    const compiling = this.compile(bound);
    this.cache.set(key, compiling);
    compiling.then(
      (pipeline) => this.cache.set(key, pipeline),
      () => this.cache.delete(key),
    );
    return compiling;
  }

  private async compile(bound: BoundDispatch): Promise<Pipeline> {
    const { connection } = this;
    const { device } = connection;
    const types: GPUBufferBindingType[] = bound.face.bindings.map((access) =>
      access === "read" ? "read-only-storage" : "storage",
    );
    const entries = (["uniform", ...types] as const).map((type, binding) => ({
      binding,
      visibility: computeStage,
      buffer: { type },
    }));
    const [module, layout] = await connection.checked(
      () =>
        [
          device.createShaderModule({ code: sourceOf(bound) }),
          device.createBindGroupLayout({ entries }),
        ] as const,
    );
    const pipeline = await device
      .createComputePipelineAsync({
        layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
        compute: { module },
      })
      .catch((error: Error) => {
        connection.requireAlive();
        throw new StatusError("INTERNAL", `a shader did not compile: ${error.message}`);
      });
    this.compiled++;
    return { pipeline, layout };
  }
}
