import assert from "node:assert/strict";
import test from "node:test";
import { inspect } from "node:util";
import * as tw from "../../clients/typescript/src/node.ts";
import { open, token } from "./support.ts";

const near = (got, expected) =>
  assert.ok(Math.abs(got - expected) < 1e-6, `${got} is not ${expected}`);

test("a loop and a branch run on pending specs, traced or not, and have gradients", async (t) => {
  await open(t);
  const power = (x) =>
    tw.whileLoop(
      ({ count }) => tw.less(count, 3),
      ({ count, y }) => ({ y: tw.multiply(y, x), count: tw.add(count, 1) }),
      { count: tw.zeros([], { dtype: "int32" }), y: tw.onesLike(x) },
    ).y;
  const f = (x) =>
    tw.cond(
      tw.greater(x, 0),
      () => ({ a: power(x), b: x }),
      () => ({ b: x, a: tw.negative(x) }),
    ).a;
  for (const run of [tw.valueAndGrad(f), tw.function(tw.valueAndGrad(f))]) {
    const results = [2, -5].flatMap((x) => run(tw.asarray(x)));
    assert.deepEqual(await Promise.all(results.map((x) => x.item())), [8, 12, 5, -1]);
  }
  const x = tw.asarray(1);
  assert.throws(
    () =>
      tw.cond(
        true,
        () => [x],
        () => [x, x],
      ),
    /expected an array of 1/,
  );
  assert.throws(
    () =>
      tw.cond(
        true,
        () => 1,
        () => 2,
      ),
    /only in tensors/,
  );
  assert.throws(
    () =>
      tw.cond(
        true,
        async () => x,
        async () => x,
      ),
    /cannot be async/,
  );
});

test("only the chosen branch assigns, and a loop on a failed value assigns nothing", async (t) => {
  const session = await open(t);
  const v = new tw.Variable(0);
  tw.cond(
    tw.asarray(false),
    () => void v.assignAdd(1),
    () => void v.assignAdd(10),
  );
  assert.equal(await v.item(), 10);
  const misshape = () => tw.reshape([1, 2], [3]);
  const body = (x) => {
    v.assignAdd(1);
    return x;
  };
  await assert.rejects(tw.whileLoop((x) => tw.any(x), body, misshape()).data(), {
    stack: /reshape.*\n\s+at misshape/,
  });
  assert.equal(await v.item(), 10);
  await session.sync();
  const inputSignature = [{ dtype: "float", shape: [] }];
  assert.throws(() => tw.function(body, { inputSignature }), /needs specs/);
});

test("grad counts a repeated tensor once, passes other results on, and takes a custom rule", async (t) => {
  const session = await open(t);
  const x = tw.asarray(3);
  const product = ([a, b], by) => [tw.multiply(tw.multiply(a, tw.square(b)), by), "extra"];
  const [[value, extra], gradients] = tw.valueAndGrad(product)([x, x], 2);
  const found = await Promise.all([value, ...gradients].map((y) => y.item()));
  assert.deepEqual([found, extra], [[54, 18, 36], "extra"]);
  assert.equal((await session.stats()).liveTensors, 4);
  const rounded = tw.customGradient((y) => [tw.round(y), (upstream) => [tw.multiply(upstream, y)]]);
  const [y, slope] = tw.valueAndGrad((z) => tw.multiply(rounded(z), 2))(tw.asarray(1.25));
  assert.deepEqual([await y.item(), await slope.item()], [2, 2.5]);
});

test("a seed repeats the draws, traced or not, and a first draw may be traced", async (t) => {
  await open(t);
  const traced = tw.function(() => tw.random.uniform([3]));
  assert.notDeepEqual(await traced().array(), await traced().array());
  tw.random.seed(7);
  const state = await tw.random.getState();
  const eager = [await tw.random.uniform([3]).array(), await tw.random.uniform([3]).array()];
  tw.random.setState(state);
  assert.deepEqual([await traced().array(), await traced().array()], eager);

  assert.deepEqual(await tw.sort(tw.random.permutation([3, 1, 2])).array(), [1, 2, 3]);
  assert.deepEqual(await tw.uniqueValues(tw.random.integers(99, 4, 6)).array(), [4n, 5n]);
  assert.deepEqual(await tw.uniqueValues(tw.nn.dropout(tw.ones(99), 0.5)).array(), [0, 2]);
  assert.equal(await tw.random.categorical([-99, 99, -99]).item(), 1n);
  await assert.rejects(tw.random.integers(1, 2, 2).array(), /low < high/);
});

test("seed 0 gives Random123's first answer, and indexing and powers are the server's", async (t) => {
  await open(t);
  tw.random.seed(0);
  assert.equal(await tw.random.uniform().item(), 0xba4efe / 2 ** 24);

  const x = tw.reshape(tw.arange(6), [2, 3]);
  assert.deepEqual(await tw.index(x, "?, ::-2", [1]).array(), [5n, 3n]);
  assert.deepEqual(await tw.index(x, "?", [tw.greater(x, 3)]).array(), [4n, 5n]);
  assert.deepEqual(await tw.indexPut(x, "..., 1:", [], 9).array(), [
    [0n, 9n, 9n],
    [3n, 9n, 9n],
  ]);

  const bases = tw.linspace(1, 2, 200);
  const cubes = [...(await bases.data())].map((base) =>
    Math.fround(Math.fround(base * base) * base),
  );
  assert.deepEqual(await tw.pow(bases, 3).array(), cubes);
});

test("optimisers follow their published formulas, and a snapshot returns", async (t) => {
  await open(t);
  // With a constant gradient, each step of Adam moves by the learning rate.
  const cases = [
    [(p) => new tw.optim.SGD(p, 0.1), 1 - 0.2 - 0.2],
    [(p) => new tw.optim.SGD(p, 0.1, { momentum: 0.5 }), 1 - 0.2 - 0.3],
    [(p) => new tw.optim.Adam(p, 0.1), 0.8],
    [(p) => new tw.optim.AdamW(p, 0.1), (0.999 - 0.1) * 0.999 - 0.1],
  ];
  for (const [make, expected] of cases) {
    const params = { w: new tw.Variable(tw.ones([])), frozen: new tw.Variable(1) };
    using optimizer = make(params);
    const fresh = optimizer.stateDict();
    for (let round = 0; round < 2; round++) {
      for (let step = 0; step < 2; step++) optimizer.step({ frozen: null, w: tw.asarray(2) });
      near(await params.w.item(), expected);
      assert.equal(await params.frozen.item(), 1);
      optimizer.loadStateDict(fresh);
      params.w.assign(1);
    }
    assert.throws(() => optimizer.step([null, null]), /expected \{ w, frozen \}/);
  }
  const [clipped, norm] = tw.optim.clipByGlobalNorm([tw.asarray(3), null, tw.asarray(4)], 1);
  near(await clipped[2].item(), 0.8);
  assert.deepEqual([clipped[1], await norm.item()], [null, 5]);
});

test("one wrong gradient stops an optimiser's whole step", async (t) => {
  await open(t);
  const params = [new tw.Variable([1]), new tw.Variable([1, 2])];
  new tw.optim.SGD(params, 1).step([tw.ones(1), tw.ones(3)]);
  await assert.rejects(params[0].array(), { code: "INVALID_ARGUMENT" });
  assert.deepEqual(await params[0].array(), [1]);
});

test("the array functions with several forms agree with NumPy", async (t) => {
  const session = await open(t);
  const x = tw.asarray([1, 2, 3, 4], { shape: [2, 2] });
  const cases = [
    [tw.slice(x, [], [null, null, -1]), [2, 1, 4, 3]],
    [tw.clip(x, null, 2), [1, 2, 2, 2]],
    [tw.clip(x, 2, 3), [2, 2, 3, 3]],
    [tw.einsum("ij,jk", x, x), [7, 10, 15, 22]],
    [tw.tensordot(x, x), [30]],
    [tw.tensordot(x, x, { axes: [[0], [0]] }), [10, 14, 14, 20]],
    [tw.pad([1], 1), [0, 1, 0]],
    [tw.pad([1], [[2, 0]], { constantValues: 7 }), [7, 7, 1]],
    [tw.repeat([1, 2], 2), [1, 1, 2, 2]],
    [tw.repeat([1, 2], [0n, 2n]), [2, 2]],
    [tw.meshgrid([[1, 2], [3]])[1], [3, 3]],
    [tw.broadcastArrays(x, [5])[1], [5, 5, 5, 5]],
    [tw.linalg.matrixRank(x), [2]],
    [tw.linalg.matrixRank(x, 0.5), [1]],
    [tw.asarray(tw.divide(x, 2), { dtype: "int8" }), [0, 1, 1, 2]],
  ];
  for (const [tensor, expected] of cases)
    assert.deepEqual(Array.from(await tensor.data(), Number), expected);
  assert.deepEqual((await tw.zeros([0, 2 ** 33]).spec()).shape, [0, 2 ** 33]);
  assert.equal(inspect(x), "Tensor(float32 [2,2])");
  assert.ok(!inspect(session, { depth: 9 }).includes(token));
});
