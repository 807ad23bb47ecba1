import assert from "node:assert/strict";
import test from "node:test";
import * as tw from "../../clients/typescript/src/node.ts";
import { open, token, url } from "./support.ts";

const [first, second] = ["/task:0/device:CPU:0", "/task:0/device:CPU:1"];
const devicesOf = (...tensors) => Promise.all(tensors.map((tensor) => tensor.device()));

test("ops, uploads, functions and gradients are placed", async (t) => {
  await open(t);
  assert.deepEqual((await tw.devices()).slice(0, 2), [first, second]);
  const x = tw.asarray([1, 2]);
  const square = tw.function((x) => tw.multiply(x, x));
  // Twice, since the second round runs on prepared ops.
  for (const _ of [1, 2]) {
    const there = tw.device("CPU:1", () => [
      square(x),
      tw.add(x, 1),
      tw.asarray(new Float32Array(2 << 20)),
    ]);
    assert.deepEqual(await devicesOf(...there, tw.exp(there[0])), Array(4).fill(second));
    assert.deepEqual(await devicesOf(square(x), tw.add(x, 1)), [first, first]);
  }
  const gradient = tw.grad((x) => tw.sum(square(tw.toDevice(x, "CPU:1"))))(x);
  assert.deepEqual([await gradient.device(), await gradient.array()], [first, [2, 4]]);
  await assert.rejects(tw.toDevice(x, "TPU:0").data(), { code: "NOT_FOUND" });
  assert.throws(() => tw.device("CPU:1", async () => {}), /^.*device: /);
});

test("a scope around the first draw does not move later ones", async (t) => {
  await open(t);
  const there = tw.device("CPU:1", () => tw.random.normal([2]));
  assert.deepEqual(await devicesOf(there, tw.random.normal([2])), [second, first]);
});

test("a session can warn of copies", async (t) => {
  const session = await tw.connect(url, { token, copies: "warn" });
  t.after(() => session.close());
  const warn = t.mock.method(console, "warn", () => {});
  await tw.add(tw.asarray([1]), tw.toDevice(tw.asarray([2]), "CPU:1")).data();
  assert.match(warn.mock.calls[0].arguments[0], /add: runs on CPU:1, but input 0 is on CPU:0/);
});

test("a parallel device and its collectives are raw ops", async (t) => {
  await open(t);
  const parallel = `parallel(${first},${second})`;
  const x = tw.device(parallel, () => tw.add(tw.raw.groupRank(2), 1));
  const [total] = await tw.raw.allReduce([x], 2);
  const parts = await tw.raw.unpack(tw.multiply(total, x), parallel);
  assert.deepEqual(await Promise.all(parts.map((part) => part.item())), [3n, 6n]);
  assert.deepEqual(await devicesOf(...parts), [first, second]);
});
