import assert from "node:assert/strict";
import test from "node:test";
import { add, matmul, multiply, tanh } from "../../src/ops/index.ts";
import { DeviceSet } from "../../src/runtime/device-set.ts";
import { createEager } from "../../src/runtime/eager.ts";
import { PlanCache } from "../../src/runtime/planning/plan-cache.ts";
import { device, run, seeded, tensor, valuesOf } from "../support.ts";

test("a loop that never reads is planned a few times, wherever its batches end", async (t) => {
  const plans = new PlanCache(device, { fusion: "never" });
  const planning = t.mock.method(plans, "add");
  const context = createEager(new DeviceSet(plans));
  const { below } = seeded(1);
  const half = tensor(context, [2, 2], [0.5, 0, 0, 0.5]);
  const turn = [
    (x) => matmul(x, half),
    ...Array(35).fill((x) => multiply(x, 1)),
    (x) => add(x, half),
  ];
  let x = run(context, () => tanh(half));
  for (let at = 0; at < 1500 * turn.length; at++) {
    const earlier = x;
    x = run(context, () => turn[at % turn.length](earlier));
    earlier.release();
    // Not awaited, so that no pause can pass for a silent client.
    if (below(700) === 0) void context.pace();
  }
  // x = x / 2 + 1 / 2 settles at 1.
  assert.deepEqual(await valuesOf(context, x), [1, 0, 0, 1]);
  assert.ok(planning.mock.callCount() <= 4, `${planning.mock.callCount()} plans`);
});
