import assert from "node:assert/strict";
import test from "node:test";
import { lower } from "../../src/compiler/lower.ts";
import { makePlan } from "../../src/compiler/plan.ts";
import { TracingContext } from "../../src/graph/tracing-context.ts";
import { runIn } from "../../src/ops/context.ts";
import * as ops from "../../src/ops/index.ts";

function planOf(shapes, body, fuse = true) {
  const trace = new TracingContext("float32");
  const parameters = shapes.map((shape) => trace.addParameter({ dtype: "float32", shape }));
  const { graph } = trace.finish(runIn(trace, undefined, () => [body(...parameters)].flat()));
  return makePlan(lower(graph), { fuse });
}

const rows = { axis: [-1], keepdims: true };

function layerNorm(x) {
  const centred = ops.subtract(x, ops.mean(x, rows));
  return ops.divide(centred, ops.sqrt(ops.add(ops.mean(ops.square(centred), rows), 1e-5)));
}

const kernelCounts = {
  "a chain with broadcasts and views": [1, (x, b) => ops.tanh(ops.add(ops.matrixTranspose(x), b))],
  "a chain into a sum across rows": [1, (x, b) => ops.sum(ops.multiply(x, b), { axis: [0] })],
  "a chain through a reshape": [1, (x) => ops.exp(ops.reshape(ops.exp(x), { shape: [4, -1] }))],
  "two outputs of one value": [1, (x) => [ops.exp(ops.tanh(x)), ops.sum(ops.tanh(x), rows)]],
  "layer norm, then softmax": [1, (x) => ops.softmax(layerNorm(x))],
  "a total": [2, (x) => ops.sum(ops.abs(x))],
  "a product, then bias and relu": [1, (x, b) => ops.relu(ops.add(ops.matmul(x, x), b))],
  "an unused result": [0, (x) => [ops.exp(x), ops.reshape(x, { shape: [-1] })][1]],
};

for (const [name, [count, body]] of Object.entries(kernelCounts)) {
  test(`${name} takes ${count} kernels`, () => {
    assert.equal(planOf([[128, 128], [128]], body).kernels.length, count);
  });
}

test("dead buffers are used again", () => {
  const chain = (x) => Array.from({ length: 50 }).reduce((y) => ops.tanh(y), x);
  assert.equal(planOf([[1024]], chain, false).arenaBytes, 2 * 4096);
  assert.equal(planOf([[1024]], chain, true).arenaBytes, 0);
});
