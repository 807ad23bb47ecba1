import assert from "node:assert/strict";
import test from "node:test";
import { GradientRegistry } from "../../src/autodiff/gradient-registry.ts";
import { Tape } from "../../src/autodiff/tape.ts";
import { TapeContext } from "../../src/autodiff/tape-context.ts";
import { exp, identityN } from "../../src/ops/index.ts";
import { notDifferentiable } from "../../src/ops/registry.ts";
import { eager, run, tensor, valuesOf } from "../support.ts";

async function gradientsAtOnes(count, f, options) {
  const context = eager();
  const sources = Array.from({ length: count }, () => tensor(context, [], [1]));
  const tape = new Tape(options);
  for (const source of sources) tape.watch(source);
  const target = run(new TapeContext(context, tape), () => f(sources));
  const gradients = tape.gradient(context, { targets: [target], sources });
  return Promise.all(gradients.map(async (g) => g && (await valuesOf(context, g))[0]));
}

test("an output with no gradient reaches the rule as null, or as zeros", async () => {
  const second = (xs) => identityN(xs)[1];
  assert.deepEqual(await gradientsAtOnes(2, second, {}), [null, 1]);
  assert.deepEqual(await gradientsAtOnes(2, second, { defaultZeros: true }), [0, 1]);
});

test("a registered rule replaces the op's own", async () => {
  for (const [rule, expected] of [
    [({ upstreams }) => upstreams, 1],
    [notDifferentiable, null],
  ]) {
    const registry = new GradientRegistry();
    registry.register("exp", rule);
    assert.deepEqual(await gradientsAtOnes(1, ([x]) => exp(x), { registry }), [expected]);
    assert.throws(() => registry.register("exp", rule), { code: "ALREADY_EXISTS" });
    assert.throws(() => registry.register("nothing", rule), { code: "NOT_FOUND" });
  }
});
