/** Builds the stand-in for the driver, and a compiler that makes CUDA C into host code for it. */

import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { cxx } from "../kit.ts";

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const shared = ["-shared", "-fPIC", "-O1", "-ffp-contract=off", "-w"];
/** NVRTC takes signed overflow to be impossible, so a kernel that has any must not pass. */
const trapping = ["-fsanitize=signed-integer-overflow", "-fsanitize-undefined-trap-on-error"];

export async function hostTools(folder) {
  const driver = join(folder, "driver.so");
  await cxx(...shared, beside("driver.cc"), "-o", driver);
  async function compile(source, path) {
    const stem = join(folder, randomUUID());
    const entries = source.match(/kernel_\w+/g).map((name) => `ENTRY(${name})\n`);
    writeFileSync(`${stem}.cc`, source + entries.join(""));
    await cxx(
      ...shared,
      ...trapping,
      "-include",
      beside("kernel.h"),
      `${stem}.cc`,
      driver,
      "-o",
      `${stem}.so`,
    );
    writeFileSync(path, `${stem}.so\0`);
  }
  return { driver, cublas: driver, compiler: { identity: folder, compile } };
}
