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
