import assert from "node:assert/strict";
import { test } from "node:test";
import type { CpuBuffer } from "../../src/devices/cpu/allocator.ts";
import { CpuDevice } from "../../src/devices/cpu/device.ts";

const MB = 1 << 20;
const device = await CpuDevice.open();
const many = (count: number, bytes: number) =>
  Array.from({ length: count }, () => device.allocate(bytes) as CpuBuffer);

test("pages that a few small buffers pin count against the limit", (t) => {
  t.after(device.bound(() => 64 * MB));
  const small = many(64 * 1024, 1024);
  for (const [at, buffer] of small.entries()) if (at % 4 > 0) buffer.free();
  assert.throws(() => device.allocate(48 * MB), /tensors hold 64M with the gaps/);
  for (const [at, buffer] of small.entries()) if (at % 4 === 0) buffer.free();
  device.allocate(64 * MB).free();
});

test("giving pages back spares the buffers that share them", async () => {
  const buffers = [100, 3000, 5000, 70_000].flatMap((bytes) => many(300, bytes));
  for (const [at, buffer] of buffers.entries()) buffer.view(0, buffer.size).fill(1 + (at % 255));
  for (const [at, buffer] of buffers.entries()) if (at % 3 > 0) buffer.free();
  device.trim();
  for (const buffer of many(300, 5000)) buffer.view(0, buffer.size).fill(0);
  for (const [at, buffer] of buffers.entries())
    if (at % 3 === 0) assert.ok(buffer.view(0, buffer.size).every((x) => x === 1 + (at % 255)));
});

test("a loop keeps its buffers while those of others age and go", (t) => {
  t.mock.timers.enable({ apis: ["setInterval"] });
  const marked = (bytes: number) => {
    const buffer = device.allocate(bytes) as CpuBuffer;
    const middle = buffer.view(bytes / 2, 1);
    const wasReused = middle[0] === 7;
    buffer.view(0, bytes).fill(7);
    buffer.free();
    return wasReused;
  };
  device.trim();
  assert.deepEqual([marked(MB), marked(3 * MB)], [false, false]);
  for (let second = 0; second < 8; second++) {
    t.mock.timers.tick(1000);
    assert.ok(marked(MB));
  }
  assert.equal(marked(3 * MB), false);
});
