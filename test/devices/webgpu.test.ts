/** What is particular to WebGPU: its limits, its failures, and the arithmetic that it lacks. */

import assert from "node:assert/strict";
import test from "node:test";
import { StatusError } from "../../src/core/status.ts";
import { Connection } from "../../src/devices/webgpu/connection.ts";
import { WebGpuDevice } from "../../src/devices/webgpu/device.ts";
import * as ops from "../../src/ops/index.ts";
import { eager, run, tensor, valuesOf } from "../support.ts";
import { programs } from "./gpu/kernels.ts";
import { assertLikeCpu, findDevice, results } from "./gpu/support.ts";

const { skip } = await findDevice("WEBGPU:0");

async function open(t, limits = {}) {
  const device = await WebGpuDevice.open({ limits });
  t.after(() => device.close());
  return device;
}

test("plans use no limit that the device was not asked for", async () => {
  // The standard gives a device these defaults, whatever its adapter offers.
  const defaults = {
    maxStorageBuffersPerShaderStage: 8,
    maxBufferSize: 2 ** 28,
    maxStorageBufferBindingSize: 2 ** 27,
    maxComputeWorkgroupsPerDimension: 65_535,
  };
  const adapter = {
    limits: Object.fromEntries(Object.entries(defaults).map(([name, most]) => [name, 4 * most])),
    features: new Set(),
    requestDevice: async ({ requiredLimits }) => ({
      limits: { ...defaults, ...requiredLimits },
      lost: new Promise(() => {}),
    }),
  };
  const { limits, device } = await Connection.open(adapter, {});
  assert.ok(limits.workgroups <= device.limits.maxComputeWorkgroupsPerDimension);
  assert.ok(limits.bindings <= device.limits.maxStorageBuffersPerShaderStage);
  assert.ok(limits.bufferBytes <= device.limits.maxStorageBufferBindingSize);
  assert.ok(limits.bufferBytes <= device.limits.maxBufferSize);
});

test("kernels keep to few bindings and few workgroups", { skip }, async (t) => {
  const device = await open(t, { bindings: 2, workgroups: 2 });
  for (const name of [
    "many inputs and outputs",
    "rows of several passes",
    "a matmul with an epilogue",
    "gathers and scatters with repeats",
    "bools and halves at odd offsets",
  ])
    await assertLikeCpu(device, ...programs[name]);
});

test("a plan's intermediates may together exceed the largest buffer", { skip }, async (t) => {
  const device = await open(t, { bufferBytes: 4096 });
  const plans = [];
  const load = device.load.bind(device);
  device.load = (plan) => load(plans[plans.push(plan) - 1]);
  const program = (x) => ops.sum(ops.add(ops.exp(x), ops.add(ops.tanh(x), ops.abs(x))));
  await assertLikeCpu(device, [[[1000]]], program, { fusion: "never" });
  assert.ok(plans.some(({ arenaBytes }) => arenaBytes > 4096));
});

for (const [limits, message] of [
  [{ bufferBytes: 1 << 16 }, /largest is 64k/],
  [{ memoryBytes: 1 << 16 }, /of GPU memory/],
]) {
  test(`a tensor past ${Object.keys(limits)} is refused, and the session carries on`, {
    skip,
  }, async (t) => {
    const context = eager(await open(t, limits));
    const x = tensor(context, [300, 1], Array(300).fill(2));
    const large = run(context, () => ops.add(x, ops.matrixTranspose(x)));
    await assert.rejects(valuesOf(context, large), { code: "RESOURCE_EXHAUSTED", message });
    assert.deepEqual(
      await valuesOf(
        context,
        run(context, () => ops.sum(x)),
      ),
      [600],
    );
  });
}

test("a plan that has written over its input is not run again", { skip }, async (t) => {
  const device = await open(t);
  const context = eager(device);
  const [x, at] = [
    tensor(context, [2048], Array(2048).fill(1)),
    tensor(context, [1], [0], "int32"),
  ];
  const results = [() => ops.add(x, 1), () => ops.take(x, at, { axis: 0 })].map((op) =>
    run(context, op),
  );
  x.release();
  // The first download is that of the index check's record.
  const full = new StatusError("RESOURCE_EXHAUSTED", "the GPU is out of memory");
  t.mock.method(device.connection, "download", () => Promise.reject(full), { times: 1 });
  await assert.rejects(valuesOf(context, results[0]), { code: "UNAVAILABLE", message: /partway/ });
});

test("a lost device fails its own tensors, and leaves the CPU serving", { skip }, async (t) => {
  const device = await open(t);
  const [onGpu, onCpu] = [eager(device), eager()];
  const [x, y] = [onGpu, onCpu].map((context) => tensor(context, [2], [1, 2]));
  await device.close();
  const lost = { code: "UNAVAILABLE", message: /device was lost/ };
  await assert.rejects(valuesOf(onGpu, x), lost);
  await assert.rejects(
    valuesOf(
      onGpu,
      run(onGpu, () => ops.exp(x)),
    ),
    lost,
  );
  assert.deepEqual(
    await valuesOf(
      onCpu,
      run(onCpu, () => ops.sum(y)),
    ),
    [3],
  );
});

test("bytes may be written in pieces of any length, and read from any offset", {
  skip,
}, async (t) => {
  const buffer = (await open(t)).allocate(23);
  const bytes = Uint8Array.from({ length: 23 }, (_, at) => at + 1);
  const cuts = [0, 1, 2, 2, 9, 12, 23];
  for (const [at, end] of cuts.slice(1).entries())
    buffer.write(cuts[at], bytes.subarray(cuts[at], end));
  assert.deepEqual([...(await buffer.read(0, 23))], [...bytes]);
  assert.deepEqual([...(await buffer.read(5, 6))], [6, 7, 8, 9, 10, 11]);
});

test("emulated float64 gives the bits of JavaScript's", { skip }, async (t) => {
  const edges = [0, -0, 1, -1, 5e-324, 2 ** -1022, Number.MAX_VALUE, Infinity, -Infinity, NaN];
  const any = ({ uniform, pick, below }) =>
    uniform() < 0.2
      ? pick(edges)
      : (uniform() - uniform() / 3) * 2 ** pick([0, below(60), below(2090) - 1070]);
  const input = [[20_000], "float64", any];
  const [x, y, ...got] = await results(await open(t), [input, input], (a, b) => [
    a,
    b,
    ...["add", "subtract", "multiply", "divide", "less"].map((op) => ops[op](a, b)),
    ops.astype(a, { dtype: "float32" }),
  ]);
  const expected = [
    (a, b) => a + b,
    (a, b) => a - b,
    (a, b) => a * b,
    (a, b) => a / b,
    (a, b) => a < b,
    Math.fround,
  ];
  for (const [op, f] of expected.entries()) {
    const wrong = x.findIndex((a, at) => !Object.is(got[op][at], f(a, y[at])));
    assert.equal(wrong, -1, `${f} of ${x[wrong]} and ${y[wrong]} gave ${got[op][wrong]}`);
  }
});

for (const clock of ["timestamps", "the host's clock"]) {
  test(`each kernel is timed by ${clock}`, { skip }, async (t) => {
    const device = await open(t);
    if (clock !== "timestamps")
      Object.defineProperty(device.connection.device, "features", { value: new Set() });
    const spans = [];
    const load = device.load.bind(device);
    device.load = async (plan) => {
      const loaded = await load(plan);
      const timer = (kernel, _, ms) => spans.push([kernel, ms > 0 && ms < 60_000]);
      return { plan: loaded.plan, run: (launch) => loaded.run({ ...launch, timer }) };
    };
    await assertLikeCpu(device, [[[90, 90]]], (x) => ops.sum(ops.matmul(x, x), { axis: [1] }));
    assert.deepEqual(spans, [
      [0, true],
      [1, true],
    ]);
  });
}
