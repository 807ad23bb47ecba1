import assert from "node:assert/strict";
import test from "node:test";
import { Tape } from "../../src/autodiff/tape.ts";
import { TapeContext } from "../../src/autodiff/tape-context.ts";
import { CpuDevice } from "../../src/devices/cpu/device.ts";
import { runIn } from "../../src/ops/context.ts";
import * as ops from "../../src/ops/index.ts";
import { DeviceSet } from "../../src/runtime/device-set.ts";
import { createEager } from "../../src/runtime/eager.ts";
import { PlanCache } from "../../src/runtime/planning/plan-cache.ts";
import { eager, run, seeded, targets, tensor, valuesOf } from "../support.ts";

const count = (shape) => shape.reduce((a, b) => a * b, 1);

const noMask = () => true;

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
      return isTransposed ? run(context, () => ops.matrixTranspose(x)) : x;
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
      noMask,
      operand(maskShape, () => uniform() < share, "bool"),
      operand(maskShape, () => (uniform() < share ? 3 * real() : -Infinity)),
    ]),
  ];
  const dropout = seed % 2 === 1 && operands[3] === noMask ? 0.25 : 0;
  const attrs = { causal: below(2) === 0, scale: pick([null, 0.7, -1.5]), dropout };
  const upstream = operand([...batch, queries, valueDepth], real);
  // Gradients need not take up what is hidden and not finite.
  const wanted = isAwkward ? [] : pick([[0], [1], [2], [0, 2], [0, 1, 2], [0, 1, 2]]);
  return async (context) => {
    const inputs = operands.map((make) => make(context));
    const [state, tape] = [tensor(context, [2], [BigInt(seed), 0n], "uint64"), new Tape()];
    const sources = wanted.map((at) => inputs[at]);
    for (const source of sources) tape.watch(source);
    const [output] = runIn(new TapeContext(context, tape), undefined, () =>
      ops.randomAttention(state, ...inputs, attrs),
    );
    const request = { targets: [output], sources, outputGradients: [upstream(context)] };
    const results = [];
    for (const x of [output, ...tape.gradient(context, request)])
      results.push(await valuesOf(context, x));
    return results;
  };
}

for (const { name, toolchain } of targets) {
  test(`attention's kernels and gradients agree with its composition on ${name}`, async () => {
    const device = await CpuDevice.open({ toolchain });
    const claimed = eager(device, "never");
    const composed = createEager(
      new DeviceSet(new PlanCache(device, { fusion: "never", claiming: false })),
    );
    let differingBits = 0;
    for (let seed = 0; seed < Number(process.env.RANDOM_GRAPHS ?? 30); seed++) {
      const attend = randomCase(seed);
      const [got, expected] = [await attend(claimed), await attend(composed)];
      for (const [result, values] of expected.entries()) {
        assert.equal(got[result].length, values.length);
        const tolerance =
          result === 0 ? 5e-6 : 1e-5 * values.reduce((a, b) => Math.max(a, Math.abs(b)), 1);
        for (const [at, value] of values.entries()) {
          const own = got[result][at];
          if (Object.is(own, value)) continue;
          differingBits++;
          assert.ok(
            Math.abs(own - value) < tolerance,
            `seed ${seed}, result ${result}: ${own}, not ${value}`,
          );
        }
      }
    }
    assert.ok(differingBits > 0, "both ran the same code");
  });
}
