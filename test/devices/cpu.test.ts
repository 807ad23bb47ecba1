import assert from "node:assert/strict";
import { chmodSync, mkdirSync, readdirSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import test from "node:test";
import { setTimeout } from "node:timers/promises";
import { CpuDevice } from "../../src/devices/cpu/device.ts";
import { DiskCache } from "../../src/devices/disk-cache.ts";
import * as ops from "../../src/ops/index.ts";
import { eager, run, scratchFolder, tensor, toolchain, valuesOf } from "../support.ts";

const layer = (rows, dtype = "float32") => {
  const x = ops.ones({ shape: [rows, 70], dtype });
  return ops.sum(ops.softmax(ops.sqrt(ops.matmul(x, ops.ones({ shape: [70, 70], dtype })))), {
    axis: [1],
  });
};

async function assertLayerRuns(context, rows) {
  const totals = await valuesOf(
    context,
    run(context, () => layer(rows)),
  );
  assert.equal(totals.filter((total) => Math.abs(total - 1) < 1e-5).length, rows);
}

test("a new batch size, or a restart, compiles nothing; a damaged cache is rebuilt", async (t) => {
  const cacheDirectory = scratchFolder(t);
  const compiledFor = async (...batches) => {
    const device = await CpuDevice.open({ toolchain, cacheDirectory });
    for (const rows of batches) await assertLayerRuns(eager(device, "always"), rows);
    return device.kernelsCompiled;
  };
  const first = await compiledFor(20);
  assert.ok(first > 0);
  assert.equal(await compiledFor(20, 33, 500), 0);
  for (const name of readdirSync(join(cacheDirectory, "kernels"))) {
    const path = join(cacheDirectory, "kernels", name);
    await rm(path).then(() => writeFile(path, "\x7fELF"));
  }
  assert.equal(await compiledFor(20), first);
});

test("cold work does not wait for fused kernels, which take over later", async (t) => {
  const device = await CpuDevice.open({ toolchain, cacheDirectory: scratchFolder(t) });
  const fusedRuns = [];
  const load = device.load.bind(device);
  const { promise: released, resolve: release } = withResolvers();
  device.load = async (plan, onCompile) => {
    if (plan.fused) {
      onCompile();
      await released;
    }
    const executable = await load(plan);
    return { plan, run: (launch) => fusedRuns.push(plan.fused) && executable.run(launch) };
  };
  const context = eager(device);
  for (let step = 0; step < 3; step++) await assertLayerRuns(context, 20);
  assert.deepEqual(fusedRuns, [false, false, false]);
  release();
  for (let tries = 0; tries < 600 && !fusedRuns.at(-1); tries++) {
    await setTimeout(50);
    await assertLayerRuns(context, 20);
  }
  assert.equal(fusedRuns.at(-1), true);
});

test("cold work compiles only what it runs, and gives the bits of fused kernels", async (t) => {
  const cacheDirectory = scratchFolder(t);
  const totals = async (fusion) => {
    const device = await CpuDevice.open({ toolchain, cacheDirectory });
    const context = eager(device, fusion);
    const x = tensor(
      context,
      [20, 70],
      Array.from({ length: 1400 }, (_, at) => Math.sin(at)),
    );
    const y = run(context, () => ops.tanh(ops.matmul(x, ops.matrixTranspose(x))));
    return [await valuesOf(context, y), device.kernelsCompiled];
  };
  const [quick, compiled] = await totals("never");
  assert.equal(compiled, 2);
  assert.deepEqual(await totals("never"), [quick, 0]);
  assert.deepEqual(await totals("always"), [quick, 2]);
});

function withResolvers() {
  const parts = {};
  parts.promise = new Promise((resolve) => Object.assign(parts, { resolve }));
  return parts;
}

test("long runs take turns, resume where they stopped, and can be cancelled", async () => {
  const products = (context, count) =>
    run(context, () => {
      const mixer = ops.full(1 / 512, { shape: [512, 512] });
      return ops.sum(
        Array.from({ length: count }).reduce(
          (x) => ops.matmul(x, mixer),
          ops.exp(ops.zeros({ shape: [512, 512] })),
        ),
      );
    });
  const [endless, first, second] = [
    eager(undefined, "always"),
    eager(undefined, "always"),
    eager(undefined, "always"),
  ];
  const stopped = assert.rejects(valuesOf(endless, products(endless, 20_000)), {
    code: "CANCELLED",
  });
  const totals = await Promise.all(
    [first, second].map((context) => valuesOf(context, products(context, 60))),
  );
  assert.deepEqual(totals, [[512 * 512], [512 * 512]]);
  await endless.close();
  await stopped;
});

test("the cache stays within its limit, and never uses a folder that others can write", async (t) => {
  const disk = new DiskCache(scratchFolder(t), { limit: 2500 });
  for (const key of ["a", "b", "c", "d"])
    await disk.store([key], (path) => writeFile(path, "x".repeat(1000)), String);
  await disk.prune();
  assert.equal(readdirSync(disk.directory).length, 2);

  const open = scratchFolder(t);
  mkdirSync(join(open, "kernels"));
  chmodSync(join(open, "kernels"), 0o777);
  assert.match(new DiskCache(open).problem, /other users can write/);
});
