import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { HostTensor } from "../src/core/host-tensor.ts";
import { CpuDevice } from "../src/devices/cpu/device.ts";
import { Toolchain } from "../src/devices/cpu/toolchain.ts";
import { runIn } from "../src/ops/context.ts";
import { DeviceSet } from "../src/runtime/device-set.ts";
import { createEager } from "../src/runtime/eager.ts";
import { PlanCache } from "../src/runtime/planning/plan-cache.ts";
import { download, upload } from "../src/runtime/transfer.ts";

export const toolchain = await Toolchain.detect();
export const device = await CpuDevice.open({ toolchain });

const wide = {
  name: "portable at 512 bits",
  toolchain: toolchain.retarget("portable", { vectorBytes: 64, vectorRegisters: 32 }),
};

const supported = toolchain.supported.slice(0, process.env.TENSORWIRE_TEST_BRIEF ? 1 : undefined);

/** The instruction sets that this CPU runs, best first, or portable code in AVX-512's layout. */
export const targets = process.env.TENSORWIRE_TEST_WIDE
  ? [wide]
  : supported.map((name) => ({ name, toolchain: toolchain.retarget(name) }));

export function eager(on = device, fusion = "background", options = {}) {
  return createEager(new DeviceSet(new PlanCache(on, { fusion })), options);
}

export function run(context, body) {
  return runIn(context, undefined, () => [body()])[0];
}

export function tensor(context, shape, values, dtype = "float32") {
  return upload(context, HostTensor.of(dtype, shape, values));
}

export async function valuesOf(context, x) {
  return (await download(context, x)).values();
}

/** A seeded generator: Park and Miller's minimal standard. */
export function seeded(seed) {
  let state = (seed * 7919 + 1) % 2147483647;
  const uniform = () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
  const below = (limit) => Math.floor(uniform() * limit);
  return { uniform, below, pick: (items) => items[below(items.length)] };
}

export function scratchFolder(t) {
  const path = mkdtempSync(join(tmpdir(), "tensorwire-test-"));
  t.after(() => rmSync(path, { recursive: true, force: true }));
  return path;
}

/** Runs compositions and plain primitives, where the CPU would use a kernel of its own. */
export function unclaimed() {
  return createEager(new DeviceSet(new PlanCache(device, { fusion: "never", claiming: false })));
}
