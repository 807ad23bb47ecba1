import assert from "node:assert/strict";
import test from "node:test";
import { setTimeout } from "node:timers/promises";
import { StatusError } from "../../src/core/status.ts";
import { TracingContext } from "../../src/graph/tracing-context.ts";
import { runIn } from "../../src/ops/context.ts";
import * as ops from "../../src/ops/index.ts";
import { DeviceSet } from "../../src/runtime/device-set.ts";
import { createEager } from "../../src/runtime/eager.ts";
import { PlanCache } from "../../src/runtime/planning/plan-cache.ts";
import { download } from "../../src/runtime/transfer.ts";
import { device, eager, run, tensor, valuesOf } from "../support.ts";

const scalar = { dtype: "float32", shape: [] };

function traced(body) {
  const trace = new TracingContext("float32");
  const x = trace.addParameter(scalar);
  return trace.finish(runIn(trace, undefined, () => [body(x)].flat())).graph;
}

const calling = (graph) => (x) => ops.call([x], { function: graph })[0];

const endless = {
  "a loop": (x) =>
    ops.whileLoop([x], {
      condition: traced((y) => ops.equal(y, y)),
      body: traced((y) => ops.add(y, 1)),
    })[0],
  "a product": (x) => {
    const square = ops.exp(ops.broadcastTo(x, { shape: [3000, 3000] }));
    return ops.sum(Array.from({ length: 500 }).reduce((y) => ops.matmul(y, square), square));
  },
};

for (const [name, work] of Object.entries(endless)) {
  test(`a cancel stops ${name}, changes no variable, and leaves the context usable`, async () => {
    const context = eager();
    const [quick, slow] = [0, 1].map(() => context.variable(tensor(context, [], [7])));
    const x = tensor(context, [], [1]);
    context.assign(
      quick,
      run(context, () => ops.add(x, 1)),
    );
    const result = run(context, () => work(x));
    context.assign(slow, result);
    const stopped = assert.rejects(download(context, result), { code: "DEADLINE_EXCEEDED" });
    await setTimeout(200);
    const cancelled = context.cancel(new StatusError("DEADLINE_EXCEEDED", "too slow"));
    const later = run(context, () => ops.add(context.read(quick), context.read(slow)));
    await Promise.all([cancelled, stopped]);
    assert.deepEqual(await valuesOf(context, later), [14]);
  });
}

function counting(t) {
  const plans = new PlanCache(device, { fusion: "never" });
  const planning = t.mock.method(plans, "add");
  return [createEager(new DeviceSet(plans)), () => planning.mock.callCount()];
}

test("a long function is one plan, made once", async (t) => {
  const [context, count] = counting(t);
  const steps = 10_000;
  const graph = traced((x) => {
    const doubled = ops.add(x, x);
    return [
      ops.add(
        Array.from({ length: steps }).reduce((y) => ops.add(y, x), x),
        doubled,
      ),
      x,
    ];
  });
  for (const value of [1, 2]) {
    const results = runIn(context, undefined, () =>
      ops.call([tensor(context, [], [value])], { function: graph }),
    );
    assert.deepEqual(await valuesOf(context, results[0]), [(steps + 3) * value]);
    assert.deepEqual(await valuesOf(context, results[1]), [value]);
    assert.equal(count(), 1);
  }
});

test("queued calls of one function share one plan", async (t) => {
  const [context, count] = counting(t);
  const step = calling(traced((x) => Array.from({ length: 100 }).reduce((y) => ops.add(y, 1), x)));
  const last = run(context, () =>
    Array.from({ length: 200 }).reduce((x) => step(x), tensor(context, [], [0])),
  );
  assert.deepEqual(await valuesOf(context, last), [20_000]);
  assert.equal(count(), 1);
});
