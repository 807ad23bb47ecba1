import assert from "node:assert/strict";
import test from "node:test";
import { elementCount } from "../../src/core/shape.ts";
import { StatusError } from "../../src/core/status.ts";
import { CpuDevice } from "../../src/devices/cpu/device.ts";
import { runIn } from "../../src/ops/context.ts";
import { eager, seeded, targets, tensor, valuesOf } from "../support.ts";
import { randomOp } from "./random-graphs.ts";

const graphsPerTarget = Number(process.env.RANDOM_GRAPHS ?? 24);
const sizes = [1, 2, 3, 4, 7, 16, 17, 33, 70];
const specials = [0, -0, 1, -1, Infinity, -Infinity, Number.NaN, 1e-40, 1e30];

async function evaluate(context, seed) {
  const random = seeded(seed);
  const { pick, below, uniform } = random;
  const shape = Array.from({ length: 1 + below(3) }, () => pick(sizes));
  // Some graphs are long enough to be reduced in blocks and shared between threads.
  if (seed % 4 === 0)
    shape.splice(
      0,
      3,
      ...pick([
        [3, 4100 + below(99)],
        [600 + below(99), 21],
      ]),
    );
  const value = () => (seed % 3 === 0 && uniform() < 0.05 ? pick(specials) : uniform() * 4 - 2);
  const pool = [shape, shape, shape.map((size) => pick([size, 1])), shape.slice(-1)].map((each) =>
    tensor(
      context,
      each,
      Array.from({ length: elementCount(each) }, value),
      pick(["float32", "float32", "float64"]),
    ),
  );
  const outputs = runIn(context, undefined, () => {
    while (pool.length < 24) {
      try {
        const result = randomOp(random, pick(pool.slice(-4)), pick(pool));
        if (elementCount(result.shape) < 100_000) pool.push(result);
      } catch (error) {
        if (!(error instanceof StatusError && error.code === "INVALID_ARGUMENT")) throw error;
      }
    }
    return pool.filter((_, index) => index > 20 || uniform() < 0.25);
  });
  // Strict equality tells 0 from -0, and counts all NaNs as equal.
  return Promise.all(outputs.map((output) => valuesOf(context, output)));
}

targets.forEach(({ name, toolchain }, index) => {
  test(`fused and unfused graphs give the same bits on ${name}`, async () => {
    const device = await CpuDevice.open({ toolchain });
    for (let seed = index * graphsPerTarget; seed < (index + 1) * graphsPerTarget; seed++) {
      const [fused, unfused] = await Promise.all(
        ["always", "never"].map((mode) => evaluate(eager(device, mode), seed)),
      );
      assert.deepEqual(fused, unfused, `seed ${seed}`);
    }
  });
});
