// The second device is a real CPU, which each test limits in one way.
import assert from "node:assert/strict";
import { test } from "node:test";
import { HostTensor } from "../../src/core/host-tensor.ts";
import { StatusError } from "../../src/core/status.ts";
import { CpuDevice } from "../../src/devices/cpu/device.ts";
import { TracingContext } from "../../src/graph/tracing-context.ts";
import "../../src/ops/index.ts";
import { Tape } from "../../src/autodiff/tape.ts";
import { TapeContext } from "../../src/autodiff/tape-context.ts";
import { cudaBackend } from "../../src/devices/cuda/device.ts";
import { onDevice } from "../../src/ops/placement.ts";
import { findOp } from "../../src/ops/registry.ts";
import { ones } from "../../src/ops/table/arrays/creation.ts";
import { call } from "../../src/ops/table/control.ts";
import { add } from "../../src/ops/table/elementwise/arithmetic.ts";
import { matmul } from "../../src/ops/table/linalg/matmul.ts";
import { sum } from "../../src/ops/table/statistics/reduction.ts";
import { DeviceSet } from "../../src/runtime/device-set.ts";
import { createEager } from "../../src/runtime/eager.ts";
import { endProfile, startProfile } from "../../src/runtime/inspection.ts";
import { PlanCache } from "../../src/runtime/planning/plan-cache.ts";
import { download, upload } from "../../src/runtime/transfer.ts";
import { buildApp } from "../../src/server/app.ts";
import { device, run, tensor, toolchain, valuesOf } from "../support.ts";

const second = await CpuDevice.open({ toolchain, index: 1, threads: 1 });
const gaps = {
  dtypes: ["float64"],
  primitive: ({ primitive }) => (primitive.kind === "matmul" ? "products" : null),
};

async function withSecond(limits, policies = {}) {
  const limited = Object.assign(Object.create(second), limits);
  const offer = { description: limited.description, open: async () => limited };
  const plans = new PlanCache(device);
  const devices = new DeviceSet(plans, [{ type: "CPU", find: async () => [offer] }]);
  const target = await devices.resolve("CPU:1");
  const context = createEager(devices, { caller: { tenant: "", ...policies } });
  const put = (dtype = "float32") =>
    upload(context, HostTensor.of(dtype, [2, 2], [1, 2, 3, 4]), target);
  return { context, target, put };
}

function tracedOn(x, body) {
  const trace = new TracingContext("float32");
  const parameter = trace.addParameter({ dtype: x.dtype, shape: x.shape });
  return trace.finish([run(trace, () => body(parameter))]).graph;
}

test("what a device lacks runs on the CPU, visibly, eager or traced", async () => {
  const body = (x) => add(matmul(x, x), x);
  for (const traced of [false, true]) {
    const { context, target, put } = await withSecond({ gaps });
    const x = put();
    await startProfile(context);
    const y = run(context, () =>
      traced ? call([x], { function: tracedOn(x, body) })[0] : body(x),
    );
    assert.deepEqual([y.device, await valuesOf(context, y)], [target.name, [8, 12, 18, 26]]);
    const { kernels } = await endProfile(context);
    assert.deepEqual(
      kernels.map(({ name, device }) => `${device.slice(-5)} ${name}`),
      [
        "CPU:0 transfer from CPU:1",
        "CPU:0 matmul 2x2x2 (CPU:1 lacks products)",
        "CPU:1 transfer from CPU:0",
        "CPU:1 map 4",
      ],
    );
    const wide = run(context, () => add(put("float64"), 1));
    assert.deepEqual([wide.device, await valuesOf(context, wide)], [target.name, [2, 3, 4, 5]]);
  }
});

test("the strict policy refuses it at the call", async () => {
  const { context, put } = await withSecond({ gaps }, { fallback: "refuse" });
  const x = put();
  const graph = tracedOn(x, (x) => matmul(x, x));
  for (const [body, message] of [
    [() => matmul(x, x), /^matmul: CPU:1 lacks products/],
    [() => call([x], { function: graph })[0], /matmul: CPU:1 lacks products/],
    [() => add(put("float64"), 1), /^add: CPU:1 lacks float64/],
  ]) {
    assert.throws(() => run(context, body), { code: "UNIMPLEMENTED", message });
  }
  assert.deepEqual(
    await valuesOf(
      context,
      run(context, () => add(x, x)),
    ),
    [2, 4, 6, 8],
  );
});

test("running out of a device's memory spoils one tensor, and the session carries on", async () => {
  const description = { ...second.description, memoryBytes: 1 << 20 };
  const { context, target } = await withSecond({ description });
  const there = (size) => run(onDevice(context, target.name), () => ones({ shape: [size] }));
  const exhausted = { code: "RESOURCE_EXHAUSTED", message: /the memory of CPU:1 is 1M/ };
  assert.throws(() => there(1 << 19), exhausted);
  const [fits, tooMany] = [there(150_000), there(150_001)];
  await assert.rejects(download(context, tooMany), exhausted);
  assert.deepEqual([target.memory.used, context.account.used], [600_000, 600_000]);
  fits.release();
  assert.equal((await valuesOf(context, there(150_001))).length, 150_001);
});

test("a mirror that its device refuses late is not kept", async () => {
  let full = true;
  const allocate = (bytes) => {
    const refused = full && bytes === 12;
    const whenGranted = async () => {
      if (refused) throw new StatusError("RESOURCE_EXHAUSTED", "CPU:1 is full");
    };
    return Object.assign(second.allocate(bytes), { whenGranted });
  };
  const { context, target } = await withSecond({ allocate });
  const x = tensor(context, [3], [1, 2, 3]);
  const there = () =>
    valuesOf(
      context,
      run(onDevice(context, target.name), () => add(x, 1)),
    );
  await assert.rejects(there(), /CPU:1 is full/);
  full = false;
  assert.deepEqual(await there(), [2, 3, 4]);
});

test("a lost device fails its own tensors, and the CPU goes on", async () => {
  let lost = false;
  const unlessLost = (value) => {
    if (lost) throw new StatusError("UNAVAILABLE", "CPU:1 was lost");
    return value;
  };
  const allocate = (bytes) => {
    const buffer = unlessLost(second).allocate(bytes);
    const read = async (offset, length) => unlessLost(buffer).read(offset, length);
    return Object.assign(Object.create(buffer), { read });
  };
  const { context, put } = await withSecond({ allocate });
  const [x, own] = [put(), tensor(context, [2], [5, 6])];
  lost = true;
  const host = onDevice(context, device.description.name);
  const failing = [x, run(context, () => add(x, 1)), run(host, () => add(x, 2))];
  const spared = run(host, () => add(own, 1));
  assert.deepEqual(await valuesOf(context, spared), [6, 7]);
  for (const each of failing)
    await assert.rejects(download(context, each), { code: "UNAVAILABLE" });
});

test("GPU:n passes over what must be named, and nothing is looked for until it is wanted", async () => {
  const asked = [];
  const backend = (type, byNameOnly) => ({
    type,
    async find() {
      asked.push(type);
      const description = { name: `/task:0/device:${type}:0`, type, byNameOnly, details: {} };
      return [
        { description, open: async () => Object.assign(Object.create(second), { description }) },
      ];
    },
  });
  const missing = { type: "GONE", find: () => Promise.reject(new Error("it has no driver")) };
  const backends = [backend("NEW", "untried"), backend("OLD"), missing];
  const devices = new DeviceSet(new PlanCache(device), backends);
  assert.deepEqual([devices.resolve("cpu"), asked], [devices.host, []]);
  assert.equal((await devices.resolve("/device:new:0")).name, "/task:0/device:NEW:0");
  assert.deepEqual(asked, ["NEW"]);
  assert.equal((await devices.resolve("GPU:0")).name, "/task:0/device:OLD:0");
  await assert.rejects(devices.resolve("GPU:1"), {
    code: "NOT_FOUND",
    message: /NEW:0 \(by this name only: untried\), OLD:0; GONE is absent: it has no driver/,
  });
  assert.throws(() => devices.resolve("GPU 0"), { code: "INVALID_ARGUMENT" });
});

test("/v1/devices gives each device's memory and use, and why a back end is absent", async (t) => {
  const description = { ...second.description, memoryBytes: 4096, byNameOnly: "untried" };
  const open = async () => Object.assign(Object.create(second), { description });
  const backends = [
    { type: "CPU", find: async () => [{ description, open }] },
    cudaBackend(device.disk, { locateCuda: () => "libabsent.so" }),
  ];
  const app = await buildApp(device, { backends, device: "cpu:1" });
  t.after(() => app.close());
  const post = async (url, payload) => (await app.inject({ method: "POST", url, payload })).json();
  const { session } = await post("/v1/sessions", { protocols: [1] });
  await post(`/v1/sessions/${session}/batches`, {
    sequence: 1,
    commands: [["tensor", 0, [0.5, 1]]],
  });
  const { devices, default: preferred, absent } = (await app.inject("/v1/devices")).json();
  const { name, memory, memory_in_use, by_name_only } = devices[1];
  assert.deepEqual([name, memory, memory_in_use, by_name_only], [preferred, 4096, 8, "untried"]);
  assert.match(`${absent[0].type} ${absent[0].reason}`, /^CUDA cannot load libabsent\.so/);
});

test("a backward walk on one device is replayed, whatever other devices are open", async (t) => {
  const { context, target, put } = await withSecond({});
  const rule = t.mock.method(findOp("matmul"), "gradient");
  const gradientOf = async (x, scope) => {
    const tape = new Tape({});
    tape.watch(x);
    const y = run(new TapeContext(context, tape), () => matmul(x, x));
    const [gradient] = tape.gradient(onDevice(context, scope), { targets: [y], sources: [x] });
    assert.deepEqual(await valuesOf(context, gradient), [7, 11, 9, 13]);
    return gradient.device;
  };
  for (const x of [tensor(context, [2, 2], [1, 2, 3, 4]), put()]) {
    assert.equal(await gradientOf(x), x.device);
    rule.mock.resetCalls();
    assert.equal(await gradientOf(x), x.device);
    assert.equal(rule.mock.callCount(), 0);
  }
  await gradientOf(tensor(context, [2, 2], [1, 2, 3, 4]), target.name);
  assert.ok(rule.mock.callCount() > 0);
});

test("a copy that finds no room is made again once the ops before it have run", async () => {
  const description = { ...second.description, memoryBytes: 1 << 20 };
  const { context, target } = await withSecond({ description });
  const totals = [1, 2, 3].map((value) => {
    const x = tensor(context, [150_000], Array(150_000).fill(value));
    const total = run(onDevice(context, target.name), () => sum(x));
    x.release();
    return total;
  });
  for (const [at, total] of totals.entries())
    assert.deepEqual(await valuesOf(context, total), [150_000 * (at + 1)]);
  await context.sync();
});
