import assert from "node:assert/strict";
import test from "node:test";
import "../../src/transforms/index.ts";
import { Tape } from "../../src/autodiff/tape.ts";
import { TapeContext } from "../../src/autodiff/tape-context.ts";
import { makePlan } from "../../src/compiler/bind.ts";
import { lower } from "../../src/compiler/lower.ts";
import { apply } from "../../src/ops/apply.ts";
import { currentScope, runIn } from "../../src/ops/context.ts";
import * as ops from "../../src/ops/index.ts";
import { findOp } from "../../src/ops/registry.ts";
import { graphOf } from "../../src/transforms/transform.ts";

const [blocks, rows, width] = [12, 512, 64];
const [x, ...weights] = [
  [rows, width],
  [width, 4 * width],
  [4 * width, width],
].map((shape) => ({ dtype: "float32", shape }));

const block = graphOf(
  [x, ...weights],
  ([x, up, down]) => [
    ops.add(x, ops.matmul(ops.gelu(ops.matmul(ops.layerNorm(x, 1, 0), up)), down)),
  ],
  "float32",
);

/** The blocks share their weights, so only the barrier on each one's input holds it back. */
function arenaOfStep(op, fuse) {
  const step = ([input, ...sources]) => {
    const [{ context }, tape] = [currentScope(), new Tape()];
    for (const source of sources) tape.watch(source);
    const targets = runIn(new TapeContext(context, tape), undefined, () => {
      let y = input;
      for (let at = 0; at < blocks; at++)
        [y] = apply(findOp(op), [y, ...sources], { function: block });
      return [ops.sum(ops.square(y))];
    });
    return tape.gradient(context, { targets, sources });
  };
  return makePlan(lower(graphOf([x, ...weights], step, "float32")), { fuse }).arenaBytes;
}

for (const fuse of [true, false]) {
  test(`one plan holds the activations of one checkpoint at a time, with fuse ${fuse}`, () => {
    const ratio = arenaOfStep("checkpoint", fuse) / arenaOfStep("call", fuse);
    assert.ok(ratio < 0.3, `${ratio}`);
  });
}
