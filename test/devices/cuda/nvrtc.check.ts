/** Compiles, with the real NVRTC, the kernels of every op row and every benchmark. None is run. */

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import test, { after } from "node:test";
import { promisify } from "node:util";
import { makePlan } from "../../../src/compiler/bind.ts";
import { lower } from "../../../src/compiler/lower.ts";
import { prelude, renderKernel } from "../../../src/devices/cuda/cuda-c.ts";
import { cudaGaps } from "../../../src/devices/cuda/gaps.ts";
import { openNvrtc } from "../../../src/devices/cuda/native/nvrtc.ts";
import { isLaunch, stepsOf } from "../../../src/devices/cuda/steps.ts";
import { PlanCache } from "../../../src/runtime/planning/plan-cache.ts";
import { buildApp } from "../../../src/server/app.ts";
import { device, scratchFolder } from "../../support.ts";
import { cuda12, cuda13 } from "./kit.ts";

const app = await buildApp(device, { fusion: "never" });
const url = await app.listen({ host: "127.0.0.1", port: 0 });
after(() => app.close());

/** Runs the programs on the CPU. Gives CUDA's plans for the same graphs, and the ops it has none for. */
async function plansOf(t, programs) {
  const [graphs, { add }] = [[], PlanCache.prototype];
  t.mock.method(PlanCache.prototype, "add", function (keyed, requester) {
    const graph = keyed.build();
    graphs.push(lower(graph));
    return add.call(this, { ...keyed, build: () => graph }, requester);
  });
  const env = { ...process.env, PYTHONPATH: "clients/python:clients/python/tests:bench" };
  await promisify(execFile)(
    ".venv/bin/python",
    ["test/devices/cuda/run_programs.py", url, programs],
    { env },
  );
  const lacking = ({ nodes }) => nodes.filter((node) => cudaGaps.primitive(node));
  const plans = graphs
    .filter((graph) => lacking(graph).length === 0)
    .map((graph) => makePlan(graph, { fuse: true }));
  return [plans, [...new Set(graphs.flatMap(lacking).map(({ op }) => op))].sort()];
}

async function compileAll(t, plans, kit, capability, index) {
  const steps = plans.map((plan) => stepsOf(plan, capability, index));
  const launches = steps.flatMap(({ byKernel }) => byKernel.flat().filter(isLaunch));
  const kernels = [...new Map(launches.map((launch) => [launch.symbol, launch])).values()];
  const [nvrtc, folder] = [await openNvrtc(capability, kit.nvrtc), scratchFolder(t)];
  const count = kernels.length;
  async function compileSome(_, worker) {
    while (kernels.length > 0) {
      const [batch, path] = [kernels.splice(0, 40), join(folder, `${worker}.cubin`)];
      await nvrtc.compile(
        prelude + batch.map((each) => renderKernel(each.symbol, each)).join(""),
        path,
      );
      const image = readFileSync(path);
      for (const { symbol } of batch) assert.ok(image.includes(`.text.${symbol}`), symbol);
    }
  }
  await Promise.all(Array.from({ length: availableParallelism() }, compileSome));
  t.diagnostic(`${count} kernels of ${steps.length} plans, for compute capability ${capability}`);
  return count;
}

test("the kernels of every op row, but for those that the manual leaves to the CPU", async (t) => {
  const [plans, leftToCpu] = await plansOf(t, "rows");
  const manual = readFileSync("docs/gpu.md", "utf8");
  const [, section] = manual.match(/### What CUDA leaves to the CPU([^#]*)/);
  assert.deepEqual(section.match(/(?<=`)\w+(?=`)/g).sort(), leftToCpu);
  assert.ok((await compileAll(t, plans, cuda13, "9.0")) > 500);
});

test("the kernels of every benchmark, and with the offsets of huge tensors", async (t) => {
  const [plans, leftToCpu] = await plansOf(t, "benchmarks");
  assert.deepEqual(leftToCpu, []);
  assert.ok((await compileAll(t, plans, cuda13, "9.0")) > 30);
  await compileAll(t, plans, cuda12, "7.0", "int64");
});
