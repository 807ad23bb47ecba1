/** Flags, each of which can also be set as `TENSORWIRE_<NAME>` in the environment. */

import { InvalidArgumentError, Option } from "commander";
import { parseByteSize } from "../core/byte-size.ts";
import type { BackendOptions } from "../devices/backends.ts";
import type { CpuOptions } from "../devices/cpu/device.ts";
import { cudaPrecisions } from "../devices/cuda/device.ts";
import { defaultCacheDirectory } from "../devices/disk-cache.ts";
import { parseOrigin } from "../server/cors.ts";
import type { NamedModel } from "../server/serving/models.ts";

export function flag(usage: string, description: string): Option {
  const option = new Option(usage, description);
  return option.env(`TENSORWIRE_${option.name().toUpperCase().replaceAll("-", "_")}`);
}

export function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text.trim()) && Number(text) >= least && Number(text) <= most)
      return Number(text);
    throw new InvalidArgumentError(`Expected a whole number from ${least} to ${most}.`);
  };
}

export function byteSize(text: string): number {
  try {
    return parseByteSize(text);
  } catch {
    throw new InvalidArgumentError("Expected a size such as 512M or 4G.");
  }
}

/** A flag may be repeated, but the environment has only one value, so commas also part them. */
export function commaList(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, ...text.split(",").flatMap((item) => item.trim() || [])];
}

export function someOf(choices: readonly string[]): typeof commaList {
  return (text, earlier) => {
    const chosen = commaList(text, earlier);
    if (chosen.every((item) => choices.includes(item))) return chosen;
    throw new InvalidArgumentError(`Expected one of ${choices.join(", ")}.`);
  };
}

export function origins(text: string, earlier: readonly string[] = []): string[] {
  try {
    return [...earlier, ...(text.match(/[^\s,]+/g) ?? []).map(parseOrigin)];
  } catch {
    throw new InvalidArgumentError("Expected an origin such as http://localhost:8000, or *.");
  }
}

export function models(text: string, earlier: readonly NamedModel[] = []): NamedModel[] {
  const given = commaList(text).map((item) => {
    const [, name, source] = /^([^=:]+?)\s*=\s*(.+)$/s.exec(item) ?? [];
    if (name) return { name, source };
    throw new InvalidArgumentError("Expected NAME=URI, such as classifier=models/resnet.onnx.");
  });
  return [...earlier, ...given];
}

export interface DeviceFlags extends BackendOptions {
  readonly device?: string;
  readonly threads?: number;
  readonly cacheDir: string;
}

export const deviceFlags = (): Option[] => [
  flag("--threads <count>", "threads for kernels (default: one for each core)").argParser(
    wholeNumber(1, 1024),
  ),
  flag("--device <name>", "the default device, such as GPU:0 (default: CPU:0)"),
  flag("--cpu-devices <count>", "CPU devices, to try placement without a GPU").argParser(
    wholeNumber(1, 16),
  ),
  flag("--cuda-precision <type>", "for float32 matmuls on CUDA")
    .default("float32")
    .choices(cudaPrecisions),
  flag("--cache-dir <path>", "where compiled kernels and hf:// files are kept").default(
    defaultCacheDirectory(),
  ),
];

export const cpuOptions = ({ threads, cacheDir }: DeviceFlags): CpuOptions => ({
  threads,
  cacheDirectory: cacheDir,
});
