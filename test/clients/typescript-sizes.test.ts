import assert from "node:assert/strict";
import test from "node:test";
import * as tw from "../../clients/typescript/src/node.ts";
import { open } from "./support.ts";

const row = { dtype: "float32", shape: ["length"] };

test("a traced size works where a number does, and one trace serves every length", async (t) => {
  await open(t);
  let traces = 0;
  const f = tw.function(
    (x) => {
      traces++;
      const length = tw.take(tw.shape(x), 0);
      const head = tw.slice(x, [0, tw.subtract(length, 1)]);
      return [tw.arange(length), tw.pad(head, [[length, 0]]), tw.ones(tw.shape(x))];
    },
    { inputSignature: [row] },
  );
  const results = (values) => Promise.all(f(tw.asarray(values)).map((y) => y.array()));
  assert.deepEqual(await results([5, 6]), [
    [0n, 1n],
    [0, 0, 5],
    [1, 1],
  ]);
  assert.deepEqual(await results([5, 6, 7]), [
    [0n, 1n, 2n],
    [0, 0, 0, 5, 6],
    [1, 1, 1],
  ]);
  assert.equal(traces, 1);
  assert.deepEqual(await tw.zeros(tw.asarray(2n)).array(), [0, 0]);
});

test("a name ties sizes, and a bad name assigns nothing", async (t) => {
  await open(t);
  const f = tw.function((x, y) => tw.concat([x, y]), { inputSignature: [row, row] });
  assert.deepEqual(await f(tw.asarray([1]), tw.asarray([2])).array(), [1, 2]);
  await assert.rejects(f(tw.asarray([1]), tw.asarray([2, 3])).array(), /"length" is 1.* but 2/);

  const kept = new tw.Variable(5);
  const inputSignature = [{ dtype: "float32", shape: ["3"] }];
  const assigning = tw.function((x) => [kept.assign(0), x][1], { inputSignature });
  await assert.rejects(assigning(tw.asarray([1])).array(), /must begin with a letter/);
  assert.equal(await kept.item(), 5);
});

test("a loop's value grows if it has a spec that allows it", async (t) => {
  await open(t);
  const doubled = (x, options) =>
    tw.whileLoop(
      ({ count }) => tw.less(count, 2),
      ({ count, y }) => ({ count: tw.add(count, 1), y: tw.concat([y, tw.multiply(y, 2)]) }),
      { count: tw.asarray(0), y: x },
      options,
    ).y;
  const specs = { count: null, y: { dtype: "float32", shape: [null] } };
  for (const run of [doubled, tw.function(doubled)])
    assert.deepEqual(await run(tw.asarray([1]), { specs }).array(), [1, 2, 2, 4]);
  await assert.rejects(doubled(tw.asarray([1])).array(), /loop value/);
});
