/** `tensorwire doctor`: what this machine offers, proved by compiling and running a kernel. */

import { Command } from "commander";
import { formatByteSize } from "../core/byte-size.ts";
import { HostTensor } from "../core/host-tensor.ts";
import { StatusError } from "../core/status.ts";
import { version } from "../core/version.ts";
import { shortName } from "../devices/backend.ts";
import { backendsBeside } from "../devices/backends.ts";
import { CpuDevice } from "../devices/cpu/device.ts";
import { runIn } from "../ops/context.ts";
import { add } from "../ops/table/elementwise/arithmetic.ts";
import { matmul } from "../ops/table/linalg/matmul.ts";
import { DeviceSet } from "../runtime/device-set.ts";
import { createEager } from "../runtime/eager.ts";
import { defaultMemoryLimit } from "../runtime/memory-account.ts";
import { PlanCache } from "../runtime/planning/plan-cache.ts";
import { download, upload } from "../runtime/transfer.ts";
import { confinementReport } from "../server/processes/confinement/report.ts";
import { cpuOptions, type DeviceFlags, deviceFlags } from "./options.ts";

/** The sum makes it compile the generic float32 kernels too, which then stay in the cache. */
async function selfTest(devices: DeviceSet, name: string): Promise<void> {
  const target = await devices.resolve(name);
  const context = createEager(devices);
  const matrix = upload(context, HostTensor.of("float32", [2, 2], [1, 2, 3, 4]), target);
  const [product] = runIn(context, undefined, () => [add(matmul(matrix, matrix), matrix)]);
  const values = (await download(context, product)).values().join(", ");
  if (values !== "8, 12, 18, 26")
    throw new StatusError("INTERNAL", `on ${name}, a test product came out as ${values}`);
}

async function doctor(flags: DeviceFlags): Promise<void> {
  const show = (name: string, value: unknown) =>
    console.log(`${name.replaceAll("_", " ").padEnd(16)}${value}`);
  show(
    "tensorwire",
    `${version} on Node ${process.versions.node}, ${process.platform} ${process.arch}`,
  );
  const device = await CpuDevice.open(cpuOptions(flags));
  const devices = new DeviceSet(new PlanCache(device), backendsBeside(device, flags));
  const { devices: found, absent } = await devices.survey();
  for (const { name, memoryBytes, byNameOnly, details } of found) {
    show("device", name);
    if (byNameOnly) show("  by name only", byNameOnly);
    if (memoryBytes) show("  memory", formatByteSize(memoryBytes));
    for (const [detail, value] of Object.entries(details)) show(`  ${detail}`, value);
  }
  for (const { type, reason } of absent) show(`no ${type}`, reason);
  const { directory, problem } = device.disk;
  show("kernel cache", problem ? `temporary, because ${problem}` : directory);
  show("memory limit", `${formatByteSize(defaultMemoryLimit())} by default`);
  for (const [what, how] of Object.entries(confinementReport())) show(`worker ${what}`, how);
  const tested = found.flatMap(({ name, byNameOnly }) => (byNameOnly ? [] : [name]));
  if (flags.device) tested.push((await devices.resolve(flags.device)).name);
  for (const name of new Set(tested)) {
    await selfTest(devices, name);
    show("self-test", `passed on ${shortName(name)}`);
  }
}

export function doctorCommand(): Command {
  return deviceFlags()
    .reduce((command, option) => command.addOption(option), new Command("doctor"))
    .description("check the compiler and the devices")
    .action(doctor);
}
