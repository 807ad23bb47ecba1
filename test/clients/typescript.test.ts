import assert from "node:assert/strict";
import test from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { pack } from "msgpackr";
import * as tw from "../../clients/typescript/src/node.ts";
import { open, proxy, token, url } from "./support.ts";

const live = async (session) => (await session.stats()).liveTensors;

test("a new signature is pending, a known one is not, and a chain is one round trip", async (t) => {
  const session = await open(t);
  const x = tw.asarray([1, 2, 3]);
  let y = tw.add(x, 1);
  assert.throws(() => y.shape, /pending.*await tensor\.spec\(\)/);
  assert.deepEqual(await y.spec(), { dtype: "float32", shape: [3] });
  const before = (await session.stats()).roundTrips;
  for (let step = 0; step < 20; step++) y = tw.add(y, 1);
  assert.deepEqual(y.shape, [3]);
  assert.deepEqual(await y.array(), [22, 23, 24]);
  assert.equal((await session.stats()).roundTrips - before, 2);
});

test("signatures stay right when there are more of them than slots", async (t) => {
  await open(t);
  const x = tw.asarray([1]);
  await tw.broadcastTo(x, [0]).spec();
  const many = Array.from({ length: 9000 }, (_, size) => tw.broadcastTo(x, [0, size]));
  await many[8999].spec();
  for (const shape of [[0], [0, 1], [0, 8999]])
    assert.deepEqual((await tw.broadcastTo(x, shape).spec()).shape, shape);
});

test("each dtype comes back exactly", async (t) => {
  await open(t);
  const read = (data, options?) => tw.asarray(data, options).data();
  assert.deepEqual(await read([2n ** 63n - 1n, -1n]), BigInt64Array.of(2n ** 63n - 1n, -1n));
  assert.deepEqual(await read(Int16Array.of(1, -2, 3).subarray(1)), Int16Array.of(-2, 3));
  assert.deepEqual(await read([0.1], { dtype: "float64" }), Float64Array.of(0.1));
  assert.deepEqual(await read([0.1], { dtype: "float16" }), Float32Array.of(1638 / 16384));
  assert.deepEqual(await read([2], { dtype: "complex64" }), Float32Array.of(2, 0));
  assert.deepEqual(await tw.asarray([[true], [false]]).array(), [[true], [false]]);
  assert.deepEqual(await tw.asarray([[], []]).array(), [[], []]);
  assert.equal(await tw.add(tw.asarray(1n), 2n ** 60n).item(), 2n ** 60n + 1n);
  assert.equal(await tw.divide(tw.asarray(1), -0).item(), -Infinity);
  await assert.rejects(read([300], { dtype: "uint8" }), { reason: "overflow" });
  assert.throws(() => tw.asarray([[1], [2, 3]]), /must all have 1 entries/);
  assert.throws(() => tw.asarray(["1"]), /got String/);
});

test("a tensor too large for a batch is streamed, in order", async (t) => {
  await open(t);
  const values = new Int32Array(5 << 20).map((_, at) => at);
  const x = tw.asarray(values);
  const expected = values.slice();
  values.fill(0);
  const reading = tw.raw.identity(x).data();
  x.dispose();
  assert.equal(
    Buffer.compare(Buffer.from((await reading).buffer), Buffer.from(expected.buffer)),
    0,
  );
});

test("generated ops take camelCase attrs, and give named outputs or lists", async (t) => {
  await open(t);
  const x = tw.asarray([3, 1, 2]);
  assert.deepEqual(await tw.cumulativeSum(x, { includeInitial: true }).array(), [0, 3, 4, 6]);
  assert.deepEqual(await tw.topK(x, 2).indices.array(), [0n, 2n]);
  assert.equal(await tw.var(x, { correction: 1 }).item(), 1);
  assert.deepEqual(await tw.arange(3).array(), [0n, 1n, 2n]);
  const parts = await tw.unstack(x);
  assert.deepEqual(await Promise.all(parts.map((part) => part.item())), [3, 1, 2]);
  assert.deepEqual(await tw.uniqueValues([2, 2]).array(), [2]);
  assert.deepEqual(await tw.uniqueValues([2, 1]).array(), [1, 2]);
  assert.throws(() => tw.sum(x, 0), /go in one last object/);
});

test("a late error carries the stack of the call that caused it", async (t) => {
  const session = await open(t);
  const x = tw.asarray([1, 2, 3]);
  const mismatched = () => tw.add(x, [1, 2]);
  const error = { code: "INVALID_ARGUMENT", stack: /add: .*\n\s+at mismatched/ };
  await assert.rejects(tw.exp(mismatched()).data(), error);
  await assert.rejects(mismatched().spec(), error);
  await session.sync();
  mismatched();
  await assert.rejects(session.sync(), error);

  const pick = (at) => tw.take(x, Int32Array.of(at));
  assert.deepEqual(await pick(1).array(), [2]);
  await assert.rejects(pick(7).data(), { code: "OUT_OF_RANGE", stack: /pick.*typescript\.test/ });

  const addToByte = (amount) => tw.add(tw.asarray(Uint8Array.of(1)), amount);
  assert.equal(await addToByte(2).item(), 3);
  await assert.rejects(addToByte(300).item(), { reason: "overflow", stack: /addToByte/ });
});

test("a variable is read where the read stands, and a failed assignment is not silent", async (t) => {
  await open(t);
  const v = new tw.Variable(tw.ones([2]));
  const before = v.array();
  v.assign(5).assignAdd([1, 2]);
  assert.deepEqual(
    [await before, await v.array()],
    [
      [1, 1],
      [6, 7],
    ],
  );
  v.assign(tw.ones([3]));
  await assert.rejects(v.array(), { code: "INVALID_ARGUMENT" });
  assert.deepEqual(await v.array(), [6, 7]);
});

test("`using` and scopes free their own tensors, and no other task's", async (t) => {
  const session = await open(t);
  const x = tw.asarray([1]);
  {
    using y = tw.add(x, 1);
    assert.equal(await y.item(), 2);
  }
  assert.equal(await live(session), 1);
  const made = [];
  const task = (pause) =>
    tw.scope(async () => {
      const first = tw.add(x, pause);
      await first.item();
      made.push(first, tw.add(x, 2));
      await tw.scope(async () => made.push(tw.add(x, await x.item())));
      made.push(tw.add(x, 3));
      await sleep(pause);
      made.push(tw.add(x, 4), tw.add(first, 1));
      return { result: tw.add(first, 1) };
    });
  const tasks = Promise.all([task(1), task(60)]);
  await x.item();
  const bystander = tw.add(x, 9);
  const results = await tasks;
  assert.equal(await live(session), 4);
  assert.deepEqual(await Promise.all(results.map(({ result }) => result.item())), [3, 62]);
  assert.equal(await bystander.item(), 10);
  for (const tensor of made) assert.throws(() => tw.exp(tensor), /was freed/);
  await assert.rejects(
    tw.scope(async () => tw.add(x, [[1], [2]]).item()),
    /one element/,
  );
  assert.equal(await live(session), 4);
});

test("tapes give nested, null and second-order gradients", async (t) => {
  await open(t);
  const [x, unused] = [tw.asarray(3), tw.asarray(1)];
  const cube = (x) => tw.multiply(x, tw.square(x));
  using tape = new tw.GradientTape();
  tape.watch([x, unused]);
  const [, slope] = tape.record(() => tw.valueAndGrad(cube)(x));
  const found = await tape.gradient(slope, { x, unused });
  assert.deepEqual([await slope.item(), await found.x.item(), found.unused], [27, 18, null]);
  await assert.rejects(tape.gradient(slope, x), { code: "FAILED_PRECONDITION" });
  using other = new tw.GradientTape();
  assert.throws(() => other.record(async () => x), /cannot be async/);
});

test("a function is traced once for each signature, and survives a failed trace", async (t) => {
  await open(t);
  let runs = 0;
  const scaled = (x, by) => ({ total: tw.multiply(tw.sum(x), by), run: ++runs });
  const f = tw.function(scaled);
  const totals = [f(tw.asarray([1, 2]), 2), f(tw.asarray([3, 4]), 2), f(tw.asarray([3, 4]), 3)];
  assert.deepEqual(await Promise.all(totals.map(({ total }) => total.item())), [6, 14, 21]);
  assert.equal(runs, 2);
  assert.equal(await f(tw.ones([5]), 2).total.item(), 10);

  const g = tw.function(scaled, { inputSignature: [{ dtype: "float32", shape: [null] }] });
  const [short, long] = [g(tw.ones([2]), 2), g(tw.ones([3]), 2)];
  assert.deepEqual([await short.total.item(), await long.total.item()], [4, 6]);
  assert.equal(short.run, long.run);

  const x = tw.asarray([1, 2, 3]);
  const misshape = () => tw.reshape(x, [2]);
  await assert.rejects(
    tw
      .function(() => misshape())()
      .data(),
    { stack: /reshape.*\n\s+at misshape/ },
  );
  assert.throws(() => tw.function(() => assert.fail("mine"))(), /mine/);
  assert.equal(await tw.sum(x).item(), 6);

  const v = new tw.Variable([0, 0]);
  const inputSignature = [{ dtype: "float32", shape: [2] }];
  tw.function((value) => void v.assign(value), { inputSignature })(x);
  await assert.rejects(v.data(), { code: "INVALID_ARGUMENT" });
});

test("a small net learns XOR in a traced step, and leaks nothing", async (t) => {
  const session = await open(t);
  const x = tw.asarray([0, 0, 0, 1, 1, 0, 1, 1], { shape: [4, 2] });
  const labels = tw.asarray([0n, 1n, 1n, 0n]);
  const initial = (shape) => {
    const values = Array.from({ length: shape[0] * shape[1] }, (_, at) => Math.sin(at * at + 1));
    return new tw.Variable(tw.asarray(values, { shape }));
  };
  const net = { hidden: initial([2, 8]), bias: initial([1, 8]), out: initial([8, 2]) };
  const logits = (net, x) =>
    tw.matmul(tw.tanh(tw.add(tw.matmul(x, net.hidden), net.bias)), net.out);
  const step = tw.function((x, labels) => {
    const lossOf = (net) => tw.mean(tw.nn.sparseSoftmaxCrossEntropy(logits(net, x), labels));
    const [loss, gradients] = tw.valueAndGrad(lossOf)(net);
    for (const name in net) net[name].assignSub(tw.multiply(gradients[name], 0.5));
    return loss;
  });
  const train = () => tw.scope(() => step(x, labels).item());
  assert.ok((await train()) > 0.5);
  const before = await live(session);
  const losses = await Promise.all(Array.from({ length: 300 }, train));
  assert.ok(losses.at(-1) < 0.05, `${losses.at(-1)}`);
  assert.ok((await live(session)) <= before);
  assert.deepEqual(await tw.argmax(logits(net, x), { axis: 1 }).array(), [0n, 1n, 1n, 0n]);
});

test("a batch whose reply is lost runs once, even after the retries give out", async (t) => {
  let losses = 0;
  const flaky = await proxy(t, async (forward, response) => {
    const reply = await forward();
    if (losses-- > 0) response.destroy();
    else reply();
  });
  await open(t, flaky.url, { retryFor: 1 });
  const count = new tw.Variable(0);
  losses = 2;
  assert.equal(await count.assignAdd(1).item(), 1);
  losses = Infinity;
  await assert.rejects(count.assignAdd(1).item(), { code: "UNAVAILABLE" });
  losses = 0;
  assert.equal(await count.item(), 2);
});

test("a signal stops a wait, and the session goes on", async (t) => {
  let gate = Promise.resolve();
  const slow = await proxy(t, async (forward) => (await gate.then(() => forward()))());
  const session = await open(t, slow.url);
  let release: () => void;
  gate = new Promise((resolve) => {
    release = resolve;
  });
  const y = tw.add(tw.asarray(1), 1);
  await assert.rejects(y.item({ signal: AbortSignal.timeout(20) }), { name: "TimeoutError" });
  release();
  assert.equal(await tw.add(tw.asarray(1), 1).item(), 2);
  await assert.rejects(tw.connect(url, { signal: AbortSignal.abort() }), { name: "AbortError" });
  await session.close();
  await assert.rejects(y.item(), { reason: "session_lost" });
  assert.throws(() => tw.asarray(1), /await connect/);
});

test("a failed connection says what to do", async (t) => {
  await assert.rejects(tw.connect(url, { token: "wrong" }), /refused the token; pass/);
  await assert.rejects(tw.connect(url), /needs a token; pass/);
  const newer = await proxy(t, async (forward) => (await forward(pack({ protocols: [99] })))());
  await assert.rejects(tw.connect(newer.url, { token }), /speaks protocol 99.*upgrade the server/);
  const other = await proxy(t, (_, response) => response.end("hello"));
  await assert.rejects(tw.connect(other.url), /something else answered/);
  await other.stop();
  await assert.rejects(tw.connect(other.url), /cannot reach.*`tensorwire serve`/);
});
