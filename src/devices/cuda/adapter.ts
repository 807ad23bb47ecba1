/** Asks the driver which GPUs there are. It makes no context, so it takes none of their memory. */

import { StatusError } from "../../core/status.ts";
import { deviceName } from "../backend.ts";
import type { DeviceDescription } from "../device.ts";
import { constants } from "./native/bindings.ts";
import { type Driver, int, textOf, word } from "./native/library.ts";

export interface Adapter {
  readonly driver: Driver;
  /** The newest major version of CUDA that the driver serves. */
  readonly driverMajor: number;
  /** A `CUdevice`. */
  readonly handle: number;
  /** As in `9.0`. */
  readonly capability: string;
  /** Why it cannot be opened, if it cannot. */
  readonly problem: string | undefined;
  readonly description: DeviceDescription;
}

/** From these on, a kernel's parameters may pass 4K, as those of a wide fusion do. */
const oldest = { driver: 12_010, capability: 7 };

const versionText = (version: number): string =>
  `${Math.floor(version / 1000)}.${(version % 1000) / 10}`;

export function findAdapters(driver: Driver): Adapter[] {
  driver.cuInit(0);
  const version = int((out) => driver.cuDriverGetVersion(out));
  if (version < oldest.driver) {
    const [has, needs] = [version, oldest.driver].map(versionText);
    throw new StatusError("UNAVAILABLE", `the driver is for CUDA ${has}, and ${needs} is needed`);
  }
  const count = int((out) => driver.cuDeviceGetCount(out));
  if (count === 0) throw new StatusError("UNAVAILABLE", "the driver has no GPU");
  return Array.from({ length: count }, (_, index) => {
    const handle = int((out) => driver.cuDeviceGet(out, index));
    const [major, minor, pools] = [
      constants.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
      constants.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
      constants.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
    ].map((attribute) => int((out) => driver.cuDeviceGetAttribute(out, attribute, handle)));
    const model = Buffer.alloc(256);
    driver.cuDeviceGetName(model, model.length, handle);
    const capability = `${major}.${minor}`;
    const description = {
      name: deviceName("CUDA", index),
      type: "CUDA",
      memoryBytes: Number(word((out) => driver.cuDeviceTotalMem_v2(out, handle))),
      byNameOnly: "unverified: this back end has not yet run on real hardware",
      details: { model: textOf(model), capability, driver: versionText(version) },
    };
    const needs = `it needs compute capability ${oldest.capability}.0, and memory pools`;
    const problem = major >= oldest.capability && pools ? undefined : needs;
    const driverMajor = Math.floor(version / 1000);
    return { driver, driverMajor, handle, capability, problem, description };
  });
}
