/** NVIDIA's headers, NVRTC and link-time stubs, which `scripts/cuda-check.sh` fetches. */

import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";

const root = process.env.TENSORWIRE_CUDA_KIT;
if (!root) throw new Error("run these checks with `npm run cuda-check`");

export const inKit = (path) => join(root, path);

export const cxx = (...args) =>
  promisify(execFile)("c++", ["-std=c++17", `-I${inKit("include")}`, ...args]);
