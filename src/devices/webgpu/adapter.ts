/// <reference types="@webgpu/types" />
/** Finds an adapter through the optional `webgpu` package, which nothing else loads. */

import { StatusError } from "../../core/status.ts";
import { deviceName } from "../backend.ts";
import type { DeviceDescription } from "../device.ts";

/** Not a literal in the import, so that the project builds without the package. */
const packageName = "webgpu";

/** Dawn lasts only as long as this is referred to. */
let dawn: Promise<GPU> | undefined;

const absent = (why: string): StatusError => new StatusError("UNAVAILABLE", why);

async function loadDawn(): Promise<GPU> {
  try {
    const { create }: { create(options: string[]): GPU } = await import(packageName);
    // Both guard a browser against strangers' shaders. Ours store to shared memory before they load.
    return create([
      "disable-dawn-features=timestamp_quantization",
      "enable-dawn-features=disable_workgroup_init",
    ]);
  } catch (error) {
    const [cause] = (error as Error).message.split("\n");
    throw absent(`the optional package webgpu did not load: ${cause}`);
  }
}

/** The best adapter, then any software one. Rejects with the reason if there is none. */
export async function findAdapters(): Promise<GPUAdapter[]> {
  dawn ??= loadDawn();
  const gpu = await dawn;
  const best = await gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!best) throw absent("no adapter was found; on Linux, it needs libvulkan and a Vulkan driver");
  if (best.info.isFallbackAdapter) return [best];
  const software = await gpu.requestAdapter({ forceFallbackAdapter: true });
  return software ? [best, software] : [best];
}

export function describeAdapter({ info }: GPUAdapter, index: number): DeviceDescription {
  return {
    name: deviceName("WEBGPU", index),
    type: "WEBGPU",
    ...(info.isFallbackAdapter && { byNameOnly: "a software adapter" }),
    details: { adapter: info.device, vendor: info.vendor, driver: info.description },
  };
}
