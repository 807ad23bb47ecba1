/// <reference types="@webgpu/types" />
/** Finds an adapter through the optional `webgpu` package, which nothing else loads. */

import { StatusError } from "../../core/status.ts";

/** Not a literal in the import, so that the project builds without the package. */
const packageName = "webgpu";

/** Dawn lasts only as long as this is referred to. */
let dawn: Promise<GPU> | undefined;

const absent = (why: string): StatusError => new StatusError("UNAVAILABLE", why);

async function loadDawn(): Promise<GPU> {
  try {
    const { create }: { create(options: string[]): GPU } = await import(packageName);
    // Timestamps are coarsened to protect browsers; here it would only blur profiles.
    return create(["disable-dawn-features=timestamp_quantization"]);
  } catch (error) {
    const [cause] = (error as Error).message.split("\n");
    throw absent(`the optional package webgpu did not load: ${cause}`);
  }
}

export const nameOf = ({ info }: GPUAdapter): string => `${info.device} (${info.description})`;

/** A hardware adapter, or else a software one. Throws UNAVAILABLE with the reason if there is none. */
export async function findAdapter(software: boolean): Promise<GPUAdapter> {
  dawn ??= loadDawn();
  const gpu = await dawn;
  const best = await gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!best)
    throw absent("no adapter was found; on Linux, WebGPU needs libvulkan and a Vulkan driver");
  if (best.info.isFallbackAdapter === software) return best;
  if (!software)
    throw absent(
      `the only adapter is software, ${nameOf(best)}, which is used only when asked for by name`,
    );
  const fallback = await gpu.requestAdapter({ forceFallbackAdapter: true });
  if (!fallback) throw absent("no software adapter was found; VK_ICD_FILENAMES can name one");
  return fallback;
}
