import assert from "node:assert/strict";
import test from "node:test";
import { elementCount } from "../../src/core/shape.ts";
import { StatusError } from "../../src/core/status.ts";
import { ceilDivide, exactQuotient, minus, plus, times } from "../../src/ir/sizes/arithmetic.ts";
import { Binding, refOf, Symbols } from "../../src/ir/sizes/expression.ts";
import { runIn } from "../../src/ops/context.ts";
import * as ops from "../../src/ops/index.ts";
import { DeviceSet } from "../../src/runtime/device-set.ts";
import { createEager } from "../../src/runtime/eager.ts";
import { PlanCache } from "../../src/runtime/planning/plan-cache.ts";
import { device, eager, seeded, tensor, valuesOf } from "../support.ts";
import { randomOp } from "./random-graphs.ts";

test("size expressions have one form, and the values that numbers give", () => {
  const symbols = new Symbols([5, 7]);
  const [a, b] = [symbols.symbol(0), symbols.symbol(1)];
  assert.equal(times(plus(a, b), minus(a, b)), minus(times(a, a), times(b, b)));
  assert.equal(exactQuotient(times(times(plus(a, 1), b), 64), plus(a, 1)), times(b, 64));
  assert.equal(exactQuotient(plus(times(a, 2), 1), 2), null);
  assert.equal(minus(plus(a, 3), a), 3);
  const blocks = ceilDivide(times(a, b), 4);
  assert.deepEqual([blocks.hint, new Binding(blocks.symbols, [3, 11]).at(refOf(blocks))], [9, 9]);
  assert.equal(new Binding(blocks.symbols, [2, 2]).at(refOf(blocks)), 1);
});

/** One program for each seed, whatever `rows` and `columns` are. */
function evaluate(context, seed, rows, columns) {
  const random = seeded(seed);
  const { pick, uniform } = random;
  const shape = pick([
    [rows, columns],
    [rows, 3, columns],
    [2, rows, 4],
    [rows, rows],
  ]);
  const data = seeded(seed + 1);
  const pool = [shape, shape, shape.map((size) => pick([size, 1])), shape.slice(-1)].map((each) =>
    tensor(
      context,
      each,
      Array.from({ length: elementCount(each) }, () => data.uniform() * 4 - 2),
    ),
  );
  const outputs = runIn(context, undefined, () => {
    while (pool.length < 16) {
      try {
        const result = randomOp(random, pick(pool.slice(-4)), pick(pool));
        if (elementCount(result.shape) < 400_000) pool.push(result);
      } catch (error) {
        if (!(error instanceof StatusError && error.code === "INVALID_ARGUMENT")) throw error;
      }
    }
    return pool.filter((_, index) => index > 13 || uniform() < 0.25);
  });
  return Promise.all(outputs.map((output) => valuesOf(context, output)));
}

/** They cross the lengths at which sums are cut into blocks, and meet the programs' fixed sizes. */
const sizes = [
  [21, 37],
  [23, 41],
  [29, 31],
  [19, 19],
  [3, 2],
  [2, 4],
  [1, 5],
  [70, 90],
  [300, 7],
  [290, 9],
  [5, 4100],
  [6, 4200],
];

test("a plan with open sizes gives the same bits as one made for each size", async () => {
  const seeds = Number(process.env.RANDOM_GRAPHS ?? 16);
  let served = 0;
  for (let seed = 0; seed < seeds; seed++) {
    const plans = new PlanCache(device, { fusion: seed % 4 === 0 ? "always" : "never" });
    const shared = createEager(new DeviceSet(plans));
    for (const [rows, columns] of sizes) {
      const expected = await evaluate(eager(device, "never"), seed, rows, columns);
      const got = await evaluate(shared, seed, rows, columns);
      assert.deepEqual(got, expected, `seed ${seed} at ${rows} x ${columns}`);
    }
    served += sizes.length - plans.made;
  }
  assert.ok(served >= seeds, `only ${served} graphs found an earlier plan`);
});

test("an open product keeps its epilogue right when it has few rows", async () => {
  const layer = (context, rows) => {
    const { uniform } = seeded(rows);
    const filled = (...shape) =>
      tensor(context, shape, Array.from({ length: elementCount(shape) }, uniform));
    const [x, w, b] = [filled(rows, 40), filled(40, 50), filled(50)];
    const outputs = runIn(context, undefined, () => {
      const product = ops.matmul(x, w);
      return [product, ops.tanh(ops.subtract(product, b))];
    });
    return Promise.all(outputs.map((output) => valuesOf(context, output)));
  };
  const plans = new PlanCache(device, { fusion: "always" });
  const shared = createEager(new DeviceSet(plans));
  for (const rows of [30, 31, 3, 2, 100])
    assert.deepEqual(await layer(shared, rows), await layer(eager(device, "never"), rows));
  assert.equal(plans.made, 2);
});

test("one plan sorts and selects at any length and batch", async () => {
  const sample = (context, rows, length) => {
    const { uniform } = seeded(length);
    const x = tensor(context, [rows, length], Array.from({ length: rows * length }, uniform));
    const outputs = runIn(context, undefined, () => [
      ops.sort(x),
      ops.argsort(x, { descending: true }),
      ...ops.topK(x, { k: 5 }),
    ]);
    return Promise.all(outputs.map((output) => valuesOf(context, output)));
  };
  const plans = new PlanCache(device, { fusion: "never" });
  const shared = createEager(new DeviceSet(plans));
  for (const [rows, length] of [
    [3, 100],
    [4, 150],
    [7, 9],
    [2, 17_000],
  ])
    assert.deepEqual(
      await sample(shared, rows, length),
      await sample(eager(device, "never"), rows, length),
    );
  assert.equal(plans.made, 2);
});
