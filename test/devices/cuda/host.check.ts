/**
 * Runs the CUDA back end with the host in a GPU's place. This shows that the generated source means
 * what it should as C++, and that our calls come in a workable order. It shows nothing of a real GPU.
 */

import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test, { after } from "node:test";
import koffi from "koffi";
import { HostTensor } from "../../../src/core/host-tensor.ts";
import { cudaBackend } from "../../../src/devices/cuda/device.ts";
import { constants } from "../../../src/devices/cuda/native/bindings.ts";
import { DiskCache } from "../../../src/devices/disk-cache.ts";
import * as ops from "../../../src/ops/index.ts";
import { endProfile, startProfile } from "../../../src/runtime/inspection.ts";
import { download, upload } from "../../../src/runtime/transfer.ts";
import { eager, run, tensor, valuesOf } from "../../support.ts";
import { programs } from "../gpu/kernels.ts";
import { assertLikeCpu, results } from "../gpu/support.ts";
import { buildStandIns } from "./host/tools.ts";
import { cuda12 } from "./kit.ts";

const folder = mkdtempSync(join(tmpdir(), "tensorwire-test-"));
after(() => rmSync(folder, { recursive: true, force: true }));
// The bundle's rehearsal has CUDA 13.
await buildStandIns(cuda12, folder);
const locateCuda = (file) => join(folder, file);
const driver = koffi.load(locateCuda("libcuda.so.1"));
const counter = (name) => koffi.decode(driver.symbol(name), "int");

async function open(options = {}) {
  const [offer] = await cudaBackend(new DiskCache(folder), { locateCuda, ...options }).find();
  return offer.open();
}

const device = await open();

for (const [name, [inputs, program, options]] of Object.entries(programs))
  test(name, () => assertLikeCpu(device, inputs, program, options));

test("every real dtype gives the CPU's bits, and integers wrap", async () => {
  for (const bits of [8, 16, 32, 64]) {
    for (const [dtype, fit] of [
      [`int${bits}`, BigInt.asIntN],
      [`uint${bits}`, BigInt.asUintN],
    ]) {
      const input = [[300], dtype, ({ below }) => fit(bits, BigInt(below(2 ** 31)) ** 3n)];
      const program = (x, y) => [
        ...["add", "subtract", "multiply", "floorDivide", "bitwiseXor", "maximum"].map((op) =>
          ops[op](x, y),
        ),
        ops.negative(x),
        ops.bitwiseInvert(x),
      ];
      await assertLikeCpu(device, [input, input], program, { tolerance: 0 });
    }
  }
  for (const dtype of ["float16", "bfloat16", "float32", "float64"]) {
    const edges = [0, -0, 1e-40, 3.25, -7.1, 1e30, Infinity, -Infinity, NaN];
    const input = [[200], dtype, ({ pick }) => pick(edges)];
    const program = (x, y) => [
      ...["divide", "maximum", "remainder", "copysign"].map((op) => ops[op](x, y)),
      ops.sqrt(x),
      ops.astype(x, { dtype: "int32" }),
    ];
    await assertLikeCpu(device, [input, input], program, { tolerance: 0 });
  }
});

test("cuBLAS is given each layout, batch and precision", async () => {
  const heads = (x) => ops.permuteDims(x, { axes: [0, 2, 1, 3] });
  const attention = (q, k) => ops.matmul(heads(q), ops.matrixTranspose(heads(k)));
  const tf32 = await open({ cudaPrecision: "tf32" });
  for (const [on, dtype, operands, compute, tolerance] of [
    [device, "float32", "CUDA_R_32F", "CUBLAS_COMPUTE_32F", 1e-5],
    [device, "float64", "CUDA_R_64F", "CUBLAS_COMPUTE_64F", 1e-14],
    [device, "float16", "CUDA_R_16F", "CUBLAS_COMPUTE_32F", 1e-3],
    [tf32, "bfloat16", "CUDA_R_16BF", "CUBLAS_COMPUTE_32F", 1e-2],
    [tf32, "float32", "CUDA_R_32F", "CUBLAS_COMPUTE_32F_FAST_TF32", 1e-5],
  ]) {
    const before = counter("gemm_calls");
    await assertLikeCpu(
      on,
      [
        [[2, 9, 3, 20], dtype],
        [[2, 11, 3, 20], dtype],
      ],
      attention,
      { tolerance },
    );
    assert.ok(counter("gemm_calls") > before, dtype);
    assert.deepEqual(
      [counter("last_operand_type"), counter("last_compute_type")],
      [constants[operands], constants[compute]],
    );
  }
});

test("a hot plan is replayed as a graph, on new buffers and new scalars", async () => {
  const context = eager(device, "always");
  const before = counter("graph_launches");
  for (let step = 1; step <= 5; step++) {
    const x = tensor(context, [3, 5], Array(15).fill(step));
    const y = run(context, () => {
      const ranks = ops.cumulativeSum(ops.multiply(x, step + 0.5), { axis: 1 });
      return ops.sum(ranks);
    });
    assert.deepEqual(await valuesOf(context, y), [45 * step * (step + 0.5)]);
  }
  assert.ok(counter("graph_launches") - before >= 3);
});

test("a graph with a product in it is not replayed on other buffers", async () => {
  const context = eager(device, "always");
  const inputs = [1, 2].map((value) => tensor(context, [20, 20], Array(400).fill(value)));
  for (let step = 0; step < 12; step++) {
    const x = inputs[(step >> 1) % 2];
    const y = run(context, () => ops.sum(ops.cumulativeSum(ops.matmul(x, x), { axis: 1 })));
    assert.deepEqual(await valuesOf(context, y), [(x === inputs[0] ? 1 : 4) * 20 * 20 * 210]);
    y.release();
  }
});

test("uploads pass the staging area in any number and size, while other work runs", async () => {
  const context = eager(device, "always");
  const bytes = Uint8Array.from({ length: 1 << 20 }, (_, at) => at % 251);
  const large = Buffer.concat(Array(70).fill(bytes));
  const live = counter("live_buffers");
  const whole = upload(context, new HostTensor("uint8", [large.length], large));
  const small = Array.from({ length: 600 }, (_, at) => tensor(context, [1], [at]));
  assert.ok(large.equals((await download(context, whole)).bytes));
  for (const [at, each] of small.entries()) assert.deepEqual(await valuesOf(context, each), [at]);
  for (const each of [whole, ...small]) each.release();
  assert.ok(counter("live_buffers") <= live);
});

test("a profile times each kernel, and another process finds the kernels on disk", async () => {
  const profiled = async (on) => {
    const context = eager(on, "always");
    await startProfile(context);
    run(context, () => ops.cosh(tensor(context, [5000], Array(5000).fill(1))));
    return (await endProfile(context)).kernels;
  };
  const [{ name, calls, seconds }] = await profiled(device);
  assert.deepEqual([name, calls, seconds > 0], ["map 5000", 1, true]);
  const again = await open();
  await profiled(again);
  assert.equal(again.kernelsCompiled, 0);
});

test("a bad index, a lack of memory and a fault each have their error", async () => {
  const indices = [[2000], "int64", (_, at) => (at >= 700 ? BigInt(at) : 0n)];
  await assert.rejects(
    results(device, [[[5]], indices], (x, at) => ops.take(x, at)),
    {
      code: "OUT_OF_RANGE",
      message: "take: index 700 is out of range for an axis of size 5",
    },
  );
  await assert.rejects(
    results(device, [], () => ops.ones({ shape: [1 << 27] })),
    {
      code: "RESOURCE_EXHAUSTED",
      message: /the driver refused 512M/,
    },
  );
  const context = eager(await open(), "always");
  const x = tensor(context, [2], [1, 2]);
  assert.deepEqual(await valuesOf(context, x), [1, 2]);
  koffi.encode(driver.symbol("fault"), "int", 700);
  for (const each of [run(context, () => ops.add(x, x)), x])
    await assert.rejects(valuesOf(context, each), {
      code: "UNAVAILABLE",
      message: /lost.*ILLEGAL_ADDRESS/,
    });
  x.release();
});
