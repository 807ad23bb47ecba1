import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import test from "node:test";
import { promisify } from "node:util";
import * as tw from "../../clients/typescript/src/node.ts";
import { open, token, url } from "./support.ts";

test("an option that is given by position, or misspelt, is refused and not ignored", async (t) => {
  await open(t);
  const x = tw.ones([2, 2]);
  const params = [new tw.Variable(x)];
  for (const call of [
    () => tw.asarray([1], "int32"),
    () => tw.asarray([1, 2], [2, 1]),
    () => new tw.Variable([1], "float64"),
    () => tw.zeros(2, 3),
    () => tw.topK(x, 1, 0),
    () => tw.arange(0, 10, 2),
    () => tw.tensordot(x, x, 1),
    () => tw.pad(x, 1, 5),
    () => tw.random.normal(2, 3),
    () => tw.random.uniform([2], 5, 6),
    () => tw.random.integers([2], 0, 9, "int32"),
    () => tw.nn.dropout(x, 0.5, false),
    () => new tw.GradientTape(true),
    () => new tw.GradientTape().gradient(x, x, x),
    () => tw.function(tw.abs, [{ dtype: "float32", shape: [] }]),
    () => new tw.optim.SGD(params, 0.1, 0.9),
    () => new tw.optim.Adam(params, 0.1, [0.5, 0.9]),
  ])
    assert.throws(call, /options go in one last object/, `${call}`);
  assert.throws(() => tw.random.normal(2, { std: 3 }), /no option "std".*mean, stddev, dtype/);
  assert.throws(() => tw.asarray([1], { type: "int32" }), /no option "type"/);
  assert.throws(() => tw.slice(x, 0, 1), /\[start, stop, step\] for each axis/);
  assert.throws(() => tw.asarray([x, x]), /use stack/);
  assert.throws(() => new tw.optim.Adam(params, { lr: 0.1 }), /learning rate/);
});

test("a tensor is not taken for a number, or saved without its values", async (t) => {
  await open(t);
  const x = tw.asarray([1]);
  for (const use of [() => x * 2, () => x + 1, () => x > 0, () => Number(x)])
    assert.throws(use, /no operators.*await tensor\.item/);
  assert.throws(() => JSON.stringify({ x }), /await tensor\.array/);
  assert.equal(`${x}`, "Tensor(float32 [1])");
});

test("a variable that is made from a tensor takes the shape that it is given", async (t) => {
  await open(t);
  const flat = tw.asarray([1, 2]);
  assert.deepEqual(await new tw.Variable(flat, { shape: [2, 1] }).array(), [[1], [2]]);
});

test("connect takes a URL, and names a misplaced token without showing it", async (t) => {
  await open(t, new URL(url));
  await assert.rejects(tw.connect(url, token), /one last object, as in { token/);
  await assert.rejects(tw.connect({ url, token }), /needs an address/);
  await assert.rejects(
    tw.connect(url.replace("//", "//me:secret@")),
    ({ message }) => /pass { token }/.test(message) && !message.includes("secret"),
  );
});

test("embed can be tried again after it fails", async () => {
  const program = `
    import * as tw from "tensorwire";
    const { PATH } = process.env;
    process.env.PATH = "/nowhere";
    console.log(await tw.embed().catch(({ message }) => /compiler/.test(message)));
    process.env.PATH = PATH;
    await tw.embed();
    console.log(await tw.add(1, 2).item());`;
  const args = ["--input-type=module", "--eval", program];
  const { stdout } = await promisify(execFile)(process.execPath, args);
  assert.equal(stdout, "true\n3n\n");
});

test("a traced function follows the objects that it is given, and its changes reach them", async (t) => {
  await open(t);
  class Settings {
    inner = { gains: new Map([["a", 2]]) };
  }
  const [settings, x] = [new Settings(), tw.asarray(1)];
  const scaled = tw.function((x, s) => tw.multiply(x, s.inner.gains.get("a")));
  assert.equal(await scaled(x, settings).item(), 2);
  settings.inner.gains.set("a", 7);
  assert.equal(await scaled(x, settings).item(), 7);

  const state = { total: x };
  const accumulate = tw.function((state) => {
    state.total = tw.multiply(state.total, 3);
  });
  for (const expected of [3, 9, 27]) {
    accumulate(state);
    assert.equal(await state.total.item(), expected);
  }
});

test("no gradient is quietly lost", async (t) => {
  await open(t);
  const [w, x] = [new tw.Variable(1), tw.asarray(2)];
  const custom = tw.customGradient((x) => [tw.multiply(x, w), (g) => [tw.multiply(g, w)]]);
  const tape = new tw.GradientTape();
  const y = tape.record(() => tw.add(custom(x), w));
  await assert.rejects(tape.gradient(y, w), /not one of its positional arguments/);
  const [ignored] = tw.grad(() => tw.square(w))([w]);
  await assert.rejects(ignored.item(), /reads a variable directly/);
  const rebinding = tw.grad((p) => {
    p.x = tw.multiply(p.x, 3);
    return tw.square(p.x);
  });
  assert.equal(await rebinding({ x }).x.item(), 36);
});

test("an optimiser sums a tied variable's parts, keeps state by name, and ignores no setting", async (t) => {
  await open(t);
  const w = new tw.Variable(1);
  const tied = { embed: w, head: w };
  const loss = (p) => tw.add(p.embed, tw.multiply(p.head, 2));
  const sgd = new tw.optim.SGD(tied, 0.125);
  sgd.step(tw.grad(loss)(tied));
  assert.equal(await w.item(), 0.625);
  const tape = new tw.GradientTape();
  sgd.lr = 0.0625;
  sgd.step(
    await tape.gradient(
      tape.record(() => loss(tied)),
      tied,
    ),
  );
  assert.equal(await w.item(), 0.4375);
  assert.throws(() => Object.assign(sgd, { weightDecay: 5 }), /weightDecay would have no effect/);

  const [a, b] = [new tw.Variable(0), new tw.Variable(0)];
  const first = new tw.optim.SGD({ a, b }, 1, { momentum: 0.5 });
  first.step({ a: 1, b: 100 });
  const second = new tw.optim.SGD({ b, a }, 1, { momentum: 0.5 });
  second.loadStateDict(first.stateDict());
  second.step({ a: 0, b: 0 });
  assert.deepEqual([await a.item(), await b.item()], [-1.5, -150]);

  const idle = new tw.Variable(0);
  const adam = new tw.optim.Adam([idle], 0.1);
  for (let step = 0; step < 50; step++) adam.step([null]);
  adam.step([1]);
  assert.ok(Math.abs((await idle.item()) + 0.1) < 1e-6);
});

test("sync names every error", async (t) => {
  const session = await open(t);
  tw.add(tw.ones([2]), tw.ones([3]));
  tw.take(tw.ones([3]), tw.asarray(77n));
  await assert.rejects(session.sync(), /\[2\].*index 77/s);
  await session.sync();
});
