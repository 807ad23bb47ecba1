import assert from "node:assert/strict";
import test from "node:test";
import { CpuDevice } from "../../src/devices/cpu/device.ts";
import * as ops from "../../src/ops/index.ts";
import { DeviceSet } from "../../src/runtime/device-set.ts";
import { createEager } from "../../src/runtime/eager.ts";
import { PlanCache } from "../../src/runtime/planning/plan-cache.ts";
import { eager, run, seeded, targets, tensor, valuesOf } from "../support.ts";

const count = (shape) => shape.reduce((a, b) => a * b, 1);

/** One case, as a function of the context. Some operands are transposed views, or share an axis. */
function randomCase(seed) {
  const { uniform, below, pick } = seeded(seed);
  const queries = pick([1, 1, 2, 4, 5, 9, 17, 33, 100, 150]);
  const keys = pick([1, 3, 16, 95, 96, 97, 200, queries]);
  const [depth, valueDepth] = [pick([1, 3, 16, 37]), pick([1, 7, 32, 70, 131])];
  const batch = pick([[], [3], [2, 3]]);
  const someOf = (shape) => shape.map((size) => (below(3) === 0 ? 1 : size));
  const isAwkward = seed % 3 === 0;
  const operand = (shape, draw, dtype = "float32") => {
    const isTransposed = below(5) === 0;
    const stored = isTransposed ? [...shape.slice(0, -2), ...shape.slice(-2).reverse()] : shape;
    const values = Array.from({ length: count(shape) }, draw);
    if (isAwkward && dtype === "float32" && below(2) === 0)
      values[below(values.length)] = pick([Infinity, -Infinity, Number.NaN]);
    return (context) => {
      const x = tensor(context, stored, values, dtype);
      return isTransposed ? ops.matrixTranspose(x) : x;
    };
  };
  const real = () => 2 * uniform() - 1;
  const [shared, maskShape] = [someOf(batch), someOf([...batch, queries, keys])];
  const share = pick([0.02, 0.5]);
  const operands = [
    operand([...batch, queries, depth], real),
    operand([...shared, keys, depth], real),
    operand([...shared, keys, valueDepth], real),
    pick([
      () => true,
      operand(maskShape, () => uniform() < share, "bool"),
      operand(maskShape, () => (uniform() < share ? 3 * real() : -Infinity)),
    ]),
  ];
  const attrs = { causal: below(2) === 0, scale: pick([null, 0.7, -1.5]) };
  return (context) =>
    valuesOf(
      context,
      run(context, () =>
        ops.scaledDotProductAttention(...operands.map((make) => make(context)), attrs),
      ),
    );
}

for (const { name, toolchain } of targets) {
  test(`attention's kernels agree with its composition on ${name}`, async () => {
    const device = await CpuDevice.open({ toolchain });
    const claimed = eager(device, "never");
    const composed = createEager(
      new DeviceSet(new PlanCache(device, { fusion: "never", claiming: false })),
    );
    let differingBits = 0;
    for (let seed = 0; seed < Number(process.env.RANDOM_GRAPHS ?? 90); seed++) {
      const attend = randomCase(seed);
      const [got, expected] = [await attend(claimed), await attend(composed)];
      assert.equal(got.length, expected.length);
      expected.forEach((value, at) => {
        if (Object.is(got[at], value)) return;
        differingBits++;
        assert.ok(Math.abs(got[at] - value) < 5e-6, `seed ${seed}: ${got[at]}, not ${value}`);
      });
    }
    assert.ok(differingBits > 0, "both ran the same code");
  });
}
