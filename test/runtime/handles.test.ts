import assert from "node:assert/strict";
import test from "node:test";
import { addressOf } from "../../src/devices/cpu/allocator.ts";
import { add, exp, multiply } from "../../src/ops/index.ts";
import { adopt } from "../../src/runtime/transfer.ts";
import { eager, run, tensor, valuesOf } from "../support.ts";

const pair = { dtype: "float32", shape: [2] };

/** Three floats, `misalignment` bytes past a cache line. */
function external(misalignment) {
  const room = new Uint8Array(new ArrayBuffer(256));
  const start = 64 - (addressOf(room) % 64) + misalignment;
  const floats = new Float32Array(room.buffer, start, 3);
  floats.set([1, 2, 3]);
  return [floats, room.subarray(start, start + 12)];
}

test("a handle knows its dtype, shape, count and device", () => {
  const context = eager();
  const x = run(context, () => exp(tensor(context, [3, 2], [1, 2, 3, 4, 5, 6])));
  assert.deepEqual(
    [x.dtype, x.shape, x.elementCount, x.device],
    ["float32", [3, 2], 6, "/task:0/device:CPU:0"],
  );
});

test("a scalar needs no buffer", async () => {
  const context = eager();
  const x = context.scalar(2n ** 62n + 1n, "int64");
  assert.deepEqual([await valuesOf(context, x), context.account.used], [[2n ** 62n + 1n], 0]);
  assert.deepEqual(
    await valuesOf(
      context,
      run(context, () => add(x, 1n)),
    ),
    [2n ** 62n + 2n],
  );
});

test("memory is returned with the last reference, and intermediates are never stored", async () => {
  const context = eager();
  const x = tensor(context, [2], [1, 2]);
  const y = run(context, () => add(multiply(x, x), 1));
  x.release();
  y.retain().release();
  await context.sync();
  assert.deepEqual([context.liveTensors, context.account.used], [1, 8]);
  y.release();
  assert.deepEqual([context.liveTensors, context.account.used], [0, 0]);
  assert.throws(() => y.retain(), /released/);
});

test("aligned memory is adopted without a copy, and released once, after its last use", async () => {
  const context = eager();
  const [floats, bytes] = external(0);
  let releases = 0;
  const x = adopt(context, pair, bytes, () => releases++);
  floats[0] = 5;
  const y = run(context, () => add(x, x));
  x.release();
  assert.equal(releases, 0);
  assert.deepEqual(await valuesOf(context, y), [10, 4]);
  y.release();
  assert.deepEqual([releases, [...floats]], [1, [5, 2, 3]]);
});

test("misaligned memory is copied and released at once; short memory is refused", async () => {
  const context = eager();
  const [floats, bytes] = external(4);
  let releases = 0;
  const x = adopt(context, pair, bytes, () => releases++);
  floats[0] = 5;
  assert.deepEqual([releases, await valuesOf(context, x)], [1, [1, 2]]);
  x.release();
  assert.throws(
    () => adopt(context, pair, bytes.subarray(0, 7), () => releases++),
    /needs 8 bytes, got 7/,
  );
  assert.equal(releases, 1);
});
