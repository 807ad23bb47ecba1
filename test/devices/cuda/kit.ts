/** NVIDIA's headers, NVRTC and link-time stubs, which `scripts/cuda-check.sh` fetches. */

import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";

function kitOf(major) {
  const root = process.env[`TENSORWIRE_CUDA_${major}`];
  if (!root) throw new Error("run these checks with `npm run cuda-check`");
  const path = (inside) => join(root, inside);
  // Since 13, the headers of the C++ library have a folder of their own.
  const includes = ["include", "include/cccl"].map((folder) => `-I${path(folder)}`);
  return {
    major,
    path,
    nvrtc: path(`lib/libnvrtc.so.${major}`),
    cxx: (...args) => promisify(execFile)("c++", ["-std=c++17", ...includes, ...args]),
  };
}

export const [cuda12, cuda13] = [12, 13].map(kitOf);
