/** Builds stand-ins for the driver, cuBLAS and NVRTC, under the names that the real ones have. */

import { copyFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const compiling = ["-std=c++17", "-fPIC", "-O1", "-ffp-contract=off", "-w"];
/** NVRTC takes signed overflow to be impossible, so a kernel that has any must not pass. */
const trapping = ["-fsanitize=signed-integer-overflow", "-fsanitize-undefined-trap-on-error"];

export async function buildStandIns({ major, cxx }, folder) {
  const [driver, header] = [join(folder, "libcuda.so.1"), join(folder, "kernel.h")];
  const library = (source, path, ...flags) =>
    cxx(...compiling, ...flags, "-shared", beside(source), "-o", path);
  const kernelFlags = [...compiling, ...trapping];
  copyFileSync(beside("kernel.h"), header);
  symlinkSync(driver, join(folder, `libcublas.so.${major}`));
  await Promise.all([
    library("driver.cc", driver),
    library(
      "nvrtc.cc",
      join(folder, `libnvrtc.so.${major}`),
      `-DFOLDER=${JSON.stringify(folder)}`,
      `-DKERNEL_FLAGS="-shared ${kernelFlags.join(" ")}"`,
    ),
    // Reading the header would otherwise take most of each kernel's compile.
    cxx(...kernelFlags, "-x", "c++-header", header),
  ]);
}
