import assert from "node:assert/strict";
import test from "node:test";
import * as tw from "../../clients/typescript/src/node.ts";
import { open } from "./support.ts";

const x = { dtype: "float32", shape: ["batch", 2] };

test("a function is exported, loaded, called by name and trained", async (t) => {
  const session = await open(t);
  const weights = new tw.Variable([
    [1, 2],
    [3, 4],
  ]);
  const f = ({ x }) => ({ y: tw.matmul(x, weights), minus: tw.negative(x) });
  assert.equal(await tw.onnx.export(f, { x }, { to: "linear.onnx" }), undefined);
  const stored = await tw.onnx.load("linear.onnx");
  const model = await tw.onnx.load(await tw.onnx.export(f, { x }), { trainable: true });
  assert.deepEqual(stored.inputs, { x });
  assert.deepEqual(Object.keys(stored.outputs), ["y", "minus"]);
  assert.deepEqual(stored.variables, {});
  await tw.scope(async () => {
    assert.deepEqual(await stored({ x: [[1, 10]] }).y.array(), [[31, 42]]);
    assert.deepEqual(await stored(tw.asarray([[1, 10]])).minus.array(), [[-1, -10]]);
    assert.throws(() => stored({ z: [[1, 10]] }), /takes each of x once/);

    const [variable] = Object.values(model.variables);
    const tape = new tw.GradientTape();
    const loss = tape.record(() => tw.sum(model({ x: [[1, 10]] }).y));
    assert.deepEqual(await (await tape.gradient(loss, variable)).array(), [
      [1, 1],
      [10, 10],
    ]);
    variable.assign(1);
    assert.deepEqual(await model([[1, 10]]).y.array(), [[11, 11]]);
  });
  for (const each of [stored, model, weights]) each.dispose();
  assert.equal((await session.stats()).liveTensors, 0);
});

test("what cannot be loaded or exported is named", async (t) => {
  await open(t);
  await assert.rejects(tw.onnx.load(Buffer.from("version https://git-lfs")), /Git LFS pointer/);
  await assert.rejects(
    tw.onnx.export(({ x }) => tw.linalg.inv(x), { x }),
    /function: inv$/,
  );
  await assert.rejects(
    tw.onnx.export(({ x }) => tw.add(x, [1, 2, 3]), { x }),
    /broadcast/,
  );
});
