/** Layers, optimisers and schedules give what was recorded from PyTorch and Optax. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import test from "node:test";
import * as tw from "../../clients/typescript/src/node.ts";
import { open } from "./support.ts";

const { nn, optim } = tw;
const all = JSON.parse(execFileSync(".venv/bin/python", ["test/clients/recorded.py"]));

const entriesAt = (prefix) =>
  Object.entries(all)
    .filter(([name]) => name.startsWith(`${prefix}/`))
    .map(([name, fields]) => [name.slice(prefix.length + 1), fields]);

const recorded = (prefix, make = tw.asarray) =>
  Object.fromEntries(
    entriesAt(prefix).map(([name, [dtype, shape, data]]) => [name, make(data, { dtype, shape })]),
  );

async function assertClose(got, prefix) {
  const expected = Object.fromEntries(entriesAt(prefix));
  assert.deepEqual(Object.keys(got).sort(), Object.keys(expected).sort());
  for (const [name, [, shape, data]] of Object.entries(expected)) {
    const tolerance = 1e-5 * Math.max(1, ...data.map(Math.abs));
    const values = await got[name].data();
    assert.deepEqual(got[name].shape, shape);
    for (const [at, value] of data.entries())
      assert.ok(Math.abs(Number(values[at]) - value) <= tolerance, `${prefix}/${name}: ${values}`);
  }
}

const padding = [
  [true, true, true],
  [true, true, false],
];
const block = { dimFeedforward: 6, dropout: 0 };

const layers = {
  linear: [() => new nn.Linear(4, 3)],
  embedding: [() => new nn.Embedding(4, 3, { paddingIdx: -1 })],
  conv1d: [() => new nn.Conv1d(4, 2, 2, { stride: 2, padding: 1 })],
  conv2d: [() => new nn.Conv2d(4, 2, [3, 2], { padding: "same", groups: 2 })],
  conv3d: [() => new nn.Conv3d(2, 2, 2, { dilation: [2, 1, 1] })],
  "transposed conv2d": [() => new nn.ConvTranspose2d(4, 2, 2, { stride: 2, groups: 2 })],
  "layer norm": [() => new nn.LayerNorm([3, 4])],
  "rms norm": [() => new nn.RMSNorm(4)],
  "group norm": [() => new nn.GroupNorm(2, 4)],
  "instance norm": [() => new nn.InstanceNorm(4, { affine: true })],
  "batch norm": [() => new nn.BatchNorm(4, { momentum: 0.3 })],
  attention: [
    () => new nn.MultiHeadAttention(4, 2),
    (x) => ({ key: tw.multiply(x, 2), value: tw.add(x, 1), keyMask: padding }),
  ],
  "rotary attention": [
    () => new nn.MultiHeadAttention(8, 2, { bias: false, numKvHeads: 1, rope: {} }),
    () => ({ causal: true }),
  ],
  block: [() => new nn.TransformerBlock(4, 2, block)],
  "pre-norm block": [
    () => new nn.TransformerBlock(4, 2, { ...block, activation: nn.gelu, normFirst: true }),
    () => ({ causal: true }),
  ],
  lstm: [
    () => new nn.LSTM(4, 2, { numLayers: 2, bidirectional: true }),
    (x) => ({
      hidden: tw.ones([4, 2, 2]),
      cell: tw.permuteDims(tw.slice(x, [], [0, 1]), [2, 0, 1]),
    }),
  ],
  gru: [() => new nn.GRU(4, 3, { bias: false })],
  "padded gru": [() => new nn.GRU(4, 2, { bidirectional: true }), () => ({ mask: padding })],
};

for (const [name, [make, optionsFor]] of Object.entries(layers)) {
  test(`${name} and its gradients`, async (t) => {
    await open(t);
    const [layer, { x }] = [make(), recorded(`${name}/input`)];
    await layer.loadStateDict(recorded(`${name}/state`));
    const tape = new tw.GradientTape();
    tape.watch(x);
    const result = tape.record(() => layer.forward(x, optionsFor?.(x)));
    const outputs = result instanceof tw.Tensor ? [result] : Object.values(result);
    const outputGradients = Object.values(recorded(`${name}/upstreams`));
    const [ofLayer, ofX] = await tape.gradient(outputs, [layer, x], { outputGradients });
    await assertClose(outputs, `${name}/outputs`);
    await assertClose({ ...ofLayer.parameters(), ...(ofX && { x: ofX }) }, `${name}/gradients`);
    if (name === "batch norm")
      await assertClose({ ...layer.stateDict(), output: layer.eval().forward(x) }, `${name}/after`);
  });
}

const variables = () => recorded("step 0", (data, options) => new tw.Variable(data, options));

test("the newer rules, whose state has the same names before and after the server answers", async (t) => {
  await open(t);
  const rules = {
    "rmsprop with momentum": (p) =>
      new optim.RMSprop(p, 0.01, { centered: true, momentum: 0.5, alpha: 0.9 }),
    lion: (p) => new optim.Lion(p, 0.1, { weightDecay: 0.2 }),
    adafactor: (p) => new optim.Adafactor(p, 0.5, { weightDecay: 0.1 }),
    muon: (p) => new optim.Muon(p, 0.1),
  };
  for (const [name, make] of Object.entries(rules)) {
    const params = variables();
    const optimizer = make(params);
    const names = Object.keys(optimizer.stateDict()).sort();
    for (let step = 1; step <= 6; step++) optimizer.step(recorded(`step ${step}`));
    await assertClose(params, name);
    assert.deepEqual(Object.keys(optimizer.stateDict()).sort(), names);
  }
});

test("all the options together, resumed between any two calls", async (t) => {
  const session = await open(t);
  const params = variables();
  let [optimizer, state] = [];
  for (let call = 1; call <= 6; call++) {
    optimizer = new optim.AdamW(params, optim.cosineDecay(0.1, 4), {
      weightDecay: 0.5,
      groups: [
        { match: "t*l", lrScale: 2 },
        { match: ["bias", "*l"], weightDecay: 0 },
      ],
      clipNorm: 2.5,
      accumulate: 2,
      average: 0.7,
    });
    assert.throws(() => optimizer.stateDict(), /pending/);
    if (state) optimizer.loadStateDict(state);
    optimizer.step({ ...recorded(`step ${call}`), ...(call > 1 && call < 5 && { bias: null }) });
    await session.sync();
    state = optimizer.stateDict();
  }
  const { wide, tall, bias } = params;
  const read = () => ({ wide: wide.readValue(), tall: tall.readValue(), bias: bias.readValue() });
  await assertClose(optimizer.averaged(read), "average");
  await assertClose(params, "everything");
  assert.throws(() => Object.assign(optimizer, { lr: 1 }), /schedule/);
});

test("schedules", async (t) => {
  await open(t);
  const schedules = {
    linear: optim.linearSchedule(1, 0.2, 7),
    polynomial: optim.linearSchedule(1, 0.2, 7, 2.5),
    cosine: optim.cosineDecay(2, 9, 0.5),
    exponential: optim.exponentialDecay(1, 0.5, 3),
    steps: optim.stepDecay(1, 0.5, 3),
    piecewise: optim.joinSchedules([1, 0.5, 0.05], [2, 7]),
    "warm-up": optim.warmupCosine(1, 3, 10, 0.1),
  };
  const rates = Object.entries(schedules).map(([name, each]) => [name, each.at(tw.arange(13))]);
  await assertClose(Object.fromEntries(rates), "schedule");
});
