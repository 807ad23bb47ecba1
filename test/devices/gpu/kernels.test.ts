/** The shared kernel generators, on the GPU that `scripts/device-suite.sh` is given. */

import assert from "node:assert/strict";
import test from "node:test";
import * as ops from "../../../src/ops/index.ts";
import { eager, run, tensor, valuesOf } from "../../support.ts";
import { programs } from "./kernels.ts";
import { assertLikeCpu, findDevice, results } from "./support.ts";

const { device, skip } = await findDevice(process.env.TENSORWIRE_TEST_DEVICE);

for (const [name, [inputs, program, options]] of Object.entries(programs)) {
  test(name, { skip }, async () => {
    await assertLikeCpu(device, inputs, program, options);
  });
}

test("the first index out of range is the one reported", { skip }, async () => {
  const indices = [[2000], "int64", (_, at) => (at >= 700 ? BigInt(at) << 30n : 0n)];
  await assert.rejects(
    results(device, [[[5]], indices], (x, at) => ops.take(x, at)),
    {
      code: "OUT_OF_RANGE",
      message: `take: index ${700n << 30n} is out of range for an axis of size 5`,
    },
  );
});

test("a dead buffer is updated in place", { skip }, async () => {
  const context = eager(device, "always");
  let x = tensor(context, [40, 50], Array(2000).fill(1));
  const { buffer } = x.contents;
  for (let step = 0; step < 3; step++) {
    const before = x;
    x = run(context, () => ops.add(before, ops.sum(before, { axis: [1], keepdims: true })));
    before.release();
    assert.deepEqual(new Set(await valuesOf(context, x)), new Set([51 ** (step + 1)]));
  }
  assert.equal(x.contents.buffer, buffer);
});

test("new sizes compile nothing", { skip }, async () => {
  const layer = (rows) =>
    results(device, [[[rows, rows + 3]], [[rows + 3, 40]]], (x, w) =>
      ops.softmax(ops.matmul(x, w), { axis: [-1] }),
    );
  await layer(50);
  const before = device.kernelsCompiled;
  await layer(75);
  assert.equal(device.kernelsCompiled, before);
});
