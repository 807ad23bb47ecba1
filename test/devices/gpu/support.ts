import assert from "node:assert/strict";
import { elementCount } from "../../../src/core/shape.ts";
import { backendsBeside } from "../../../src/devices/backends.ts";
import { runIn } from "../../../src/ops/context.ts";
import { DeviceSet } from "../../../src/runtime/device-set.ts";
import { PlanCache } from "../../../src/runtime/planning/plan-cache.ts";
import { device as cpu, eager, seeded, tensor, valuesOf } from "../../support.ts";

/** The device, or the reason to skip its tests. In CI, a missing device is a failure. */
export async function findDevice(name) {
  const devices = new DeviceSet(new PlanCache(cpu), backendsBeside(cpu));
  try {
    return { device: (await devices.resolve(name)).device, skip: false };
  } catch (error) {
    if (error.code !== "NOT_FOUND" || process.env.CI) throw error;
    return { skip: error.message };
  }
}

/** Runs `program` on seeded inputs, each `[shape, dtype, value]`, and reads its results. */
export async function results(device, inputs, program, fusion = "always") {
  const context = eager(device, fusion);
  const random = seeded(1);
  const tensors = inputs.map(
    ([shape, dtype = "float32", value = () => random.uniform() * 4 - 2]) => {
      const values = Array.from({ length: elementCount(shape) }, (_, at) => value(random, at));
      return tensor(context, shape, values, dtype);
    },
  );
  const outputs = runIn(context, undefined, () => [program(...tensors)].flat());
  return Promise.all(outputs.map((output) => valuesOf(context, output)));
}

/** The CPU is the reference here; its own tests compare it with NumPy. */
export async function assertLikeCpu(device, inputs, program, { tolerance = 1e-5, fusion } = {}) {
  const got = await results(device, inputs, program, fusion);
  for (const [output, expected] of (await results(cpu, inputs, program, "never")).entries()) {
    if (tolerance === 0 || typeof expected[0] !== "number") {
      assert.deepEqual(got[output], expected, `output ${output}`);
      continue;
    }
    assert.equal(got[output].length, expected.length);
    const scale = expected.reduce((most, x) => Math.max(most, Math.abs(x)), 1e-30);
    const wrong = expected.findIndex(
      (x, at) => !(Math.abs(got[output][at] - x) <= tolerance * scale),
    );
    assert.equal(
      wrong,
      -1,
      `output ${output}[${wrong}] is ${got[output][wrong]}, not ${expected[wrong]}`,
    );
  }
}

export const below = (limit) => (random) => random.below(limit);
