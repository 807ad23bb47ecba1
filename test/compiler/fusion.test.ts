import assert from "node:assert/strict";
import test from "node:test";
import { Tape } from "../../src/autodiff/tape.ts";
import { TapeContext } from "../../src/autodiff/tape-context.ts";
import { makePlan } from "../../src/compiler/bind.ts";
import { lower } from "../../src/compiler/lower.ts";
import { TracingContext } from "../../src/graph/tracing-context.ts";
import { currentScope, runIn } from "../../src/ops/context.ts";
import * as ops from "../../src/ops/index.ts";

function planOf(shapes, body, fuse = true, donated = []) {
  const trace = new TracingContext("float32");
  const parameters = shapes.map((shape) => trace.addParameter({ dtype: "float32", shape }));
  const { graph } = trace.finish(runIn(trace, undefined, () => [body(...parameters)].flat()));
  return makePlan(lower(graph), { fuse, donated });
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
  "the layer norm op": [1, (x, b) => ops.layerNorm(x, b, b)],
  "the RMS norm op": [1, (x, b) => ops.rmsNorm(x, b)],
  "a mean of each row": [1, (x) => ops.mean(x, rows)],
  "a 2-norm": [2, (x) => ops.vectorNorm(x)],
  "a total": [2, (x) => ops.sum(ops.abs(x))],
  "a product, then bias and relu": [1, (x, b) => ops.relu(ops.add(ops.matmul(x, x), b))],
  "a product that is kept, and its activation": [
    1,
    (x) => [ops.matmul(x, x), ops.tanh(ops.matmul(x, x))],
  ],
  "an unused result": [0, (x) => [ops.exp(x), ops.reshape(x, { shape: [-1] })][1]],
};

for (const [name, [count, body]] of Object.entries(kernelCounts)) {
  test(`${name} takes ${count} kernels`, () => {
    assert.equal(planOf([[128, 128], [128]], body).launches.kernels.length, count);
  });
}

test("dead buffers are used again", () => {
  const chain = (step) => (x) => Array.from({ length: 50 }).reduce((y) => step(y), x);
  assert.equal(
    planOf(
      [[32, 32]],
      chain((y) => ops.matmul(y, y)),
    ).arenaBytes,
    2 * 4096,
  );
  assert.equal(planOf([[32, 32]], chain(ops.tanh), false).arenaBytes, 0);
});

test("a donated parameter is overwritten only where each element is read before it is written", () => {
  const results = (body) => planOf([[128, 128]], body, true, [0]).resultBytes.length;
  assert.equal(
    results((x) => ops.softmax(layerNorm(x))),
    0,
  );
  assert.equal(
    results((x) => ops.add(x, ops.matrixTranspose(x))),
    1,
  );
  assert.equal(
    results((x) => ops.add(x, ops.matmul(x, x))),
    1,
  );
  assert.equal(
    results((x) => [ops.exp(x), x]),
    1,
  );
});

test("a convolution and its gradients never copy their windows", () => {
  const [image, filters] = [
    [8, 32, 32, 16],
    [5, 5, 16, 16],
  ];
  const { arenaBytes } = planOf([image, filters], (x, w) => {
    const tape = new Tape();
    tape.watch(x);
    tape.watch(w);
    const { context } = currentScope();
    const targets = runIn(new TapeContext(context, tape), undefined, () => [
      ops.tanh(ops.conv2d(x, w)),
    ]);
    return tape.gradient(context, { targets, sources: [x, w] });
  });
  const imageBytes = 4 * image.reduce((a, b) => a * b);
  assert.ok(
    arenaBytes < 5 * imageBytes,
    `${arenaBytes / imageBytes} images, where windows take 25`,
  );
});
