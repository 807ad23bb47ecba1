/** Modules, transforms and named tensors. */

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import test from "node:test";
import { promisify } from "node:util";
import * as tw from "../../clients/typescript/src/node.ts";
import { open, token, url } from "./support.ts";

const { nn } = tw;

/** `a * b * x + shift`, where `b` is `a` if it is tied. */
class Model extends nn.Module {
  a = new tw.Variable([2]);
  parts = [{ b: new tw.Variable([3]) }];
  shift = new tw.Variable([1]);
  calls = nn.buffer(0n);

  constructor(tied = false) {
    super();
    if (tied) this.parts[0].b = this.a;
  }

  forward(x) {
    if (this.training) this.calls.assignAdd(1);
    return tw.add(tw.multiply(tw.multiply(this.a, this.parts[0].b), x), this.shift);
  }
}

const items = async (named) =>
  Object.fromEntries(
    await Promise.all(Object.entries(named).map(async ([k, x]) => [k, Number(await x.item())])),
  );

const gradientOf = tw.grad((model) => model.forward(10));

test("a module is a nest of what is trained, with a tied variable once", async (t) => {
  await open(t);
  const gradients = gradientOf(new Model().freeze("sh*"));
  assert.deepEqual(await items(gradients.parameters()), { a: 30, "parts.0.b": 20 });
  assert.throws(() => Object.assign(gradients, { note: 1 }), TypeError);
  const tied = new Model(true);
  const optimizer = new tw.optim.SGD(tied, 0.5);
  assert.throws(() => optimizer.step(tied), /got the model/);
  const step = tw.function((gradients) => optimizer.step(gradients));
  step(gradientOf(tied));
  assert.deepEqual(await items(tied.stateDict()), { a: -18, shift: 0.5, calls: 1 });
  step(gradientOf(tied.freeze("parts.*")));
  assert.deepEqual(await items(tied.stateDict()), { a: -18, shift: 0, calls: 2 });
  assert.throws(() => tied.freeze("bias"), /matches none of a, parts.0.b/);
});

test("a traced function follows modes and freezing, through a closure too", async (t) => {
  await open(t);
  const model = new Model();
  const optimizer = new tw.optim.SGD(model, 0.5, { groups: [{ match: ["a", "*.b"], lr: 0 }] });
  let traces = 0;
  const step = tw.function(() => {
    traces++;
    optimizer.step(gradientOf(model));
  });
  for (const training of [true, false, true, false, true]) {
    model.train(training);
    step();
  }
  assert.deepEqual([traces, await model.calls.item(), await model.shift.item()], [2, 3n, -1.5]);
  model.freeze("shift");
  step();
  assert.deepEqual([traces, await model.shift.item()], [3, -1.5]);

  const evaluate = tw.function((model) => model.eval().forward(1));
  for (let round = 0; round < 3; round++) {
    evaluate(model.train());
    assert.equal(model.training, false);
  }
  const dropout = new nn.Sequential(nn.relu, new nn.Dropout(1));
  const dropped = tw.function(() => dropout.forward([5]));
  assert.equal(await dropped().item(), 0);
  dropout.eval();
  assert.equal(await dropped().item(), 5);
});

test("a state that does not fit is listed whole, and changes nothing", async (t) => {
  await open(t);
  const model = new Model(true);
  await assert.rejects(model.loadStateDict({ a: [7], shift: [1, 2], extra: 1 }), {
    message: `loadStateDict changed nothing:
  missing: calls
  unexpected: extra
  misshapen: shift is float32 [2] and needs float32 [1]`,
  });
  await assert.rejects(model.loadStateDict(new Model().stateDict()), /parts.0.b is tied to a/);
  const left = await model.loadStateDict({ a: model.shift, shift: model.a }, { strict: false });
  assert.deepEqual(left, { missing: ["calls"], unexpected: [] });
  assert.deepEqual(await items(model.stateDict()), { a: 1, shift: 2, calls: 0 });
});

test("vmap equals a loop, eagerly and traced, and composes with grad", async (t) => {
  const session = await open(t);
  const model = new Model().eval();
  const each = tw.vmap(
    tw.grad((model, x) => model.forward(x)),
    { inAxes: [null, 0] },
  );
  for (const f of [each, tw.function(each)]) {
    assert.deepEqual(await f(model, tw.asarray([1, 2])).a.array(), [[3], [6]]);
    assert.deepEqual(await f(model, tw.negative([1, 2, 3])).a.array(), [[-3], [-6], [-9]]);
  }
  const x = tw.asarray([1, 2, 3, 4], { shape: [2, 2] });
  const options = { inAxes: [{ b: null, a: -1 }], outAxes: 1 };
  const shifted = tw.vmap(({ a, b }) => tw.add(a, b), options);
  const { liveTensors } = await session.stats();
  const sums = await tw.scope(() => shifted({ a: x, b: tw.asarray([10, 20]) }).data());
  assert.deepEqual([...sums], [11, 12, 23, 24]);
  assert.ok((await session.stats()).liveTensors <= liveTensors);
  await assert.rejects(
    tw
      .vmap(tw.add)(x, tw.ones([3]))
      .data(),
    /argument 0.*argument 1/,
  );
  assert.throws(() => tw.vmap(tw.add)(x, [1, 2]), /argument 1.0 is not a tensor/);
});

test("jvp gives the derivative along a direction", async (t) => {
  await open(t);
  const [x, direction] = [tw.asarray([1, 2]), tw.asarray([1, 10])];
  const along = (y) => tw.jvp((y) => ({ cube: tw.pow(y, 3), constant: x }), [y], [direction]);
  for (const f of [along, tw.function(along)]) {
    const [value, derivative] = f(x);
    assert.deepEqual(await value.cube.array(), [1, 8]);
    assert.deepEqual(await derivative.cube.array(), [3, 120]);
    assert.deepEqual(await derivative.constant.array(), [0, 0]);
  }
  const gradient = tw.grad((y) => tw.pow(y, 3));
  assert.deepEqual(await tw.jvp(gradient, [x], [direction])[1].array(), [6, 120]);
  await assert.rejects(along(tw.ones([3]))[1].cube.array(), /a tangent must be/);
});

test("a model attaches to what a closed session last assigned", async (t) => {
  const first = await open(t);
  const trained = new Model(true);
  await tw.keep("model", trained);
  trained.a.assign(5);
  await first.close();

  await open(t);
  const [model, untied] = [new Model(true), new Model()];
  const [optimizer, read] = [new tw.optim.SGD(model, 1), tw.function(() => model.forward(1))];
  assert.equal(await read().item(), 5);
  assert.equal(await tw.attach("model", model), model);
  assert.equal(await read().item(), 26);
  assert.throws(() => optimizer.step(gradientOf(model)), /make it afterwards/);
  await assert.rejects(tw.attach("model", untied), /parts.0.b is tied to a, but not in the model/);
  assert.equal(await untied.a.item(), 2);
  const byPath = await tw.attach("model");
  assert.equal(byPath.a, byPath["parts.0.b"]);
  const [{ name, bytes, tensors }] = await tw.kept();
  assert.deepEqual([name, bytes, tensors.a], ["model", 16, { dtype: "float32", shape: [1] }]);
  await assert.rejects(tw.keep("model", untied), { code: "ALREADY_EXISTS" });
  await tw.forget("model");
  await assert.rejects(tw.attach("model"), { code: "NOT_FOUND" });
});

test("an imported model does not go on with its old variables", async (t) => {
  await open(t);
  const layer = new nn.Linear(2, 2);
  const x = { dtype: "float32", shape: [1, 2] };
  const file = await tw.onnx.export(({ x }) => ({ y: layer.forward(x) }), { x });
  const [ours, theirs] = await Promise.all(
    [0, 1].map(() => tw.onnx.load(file, { trainable: true })),
  );
  await tw.keep("imported", theirs.variables);
  await tw.attach("imported", Object.assign(new nn.Module(), ours.variables));
  assert.throws(() => ours([[1, 1]]), /ONNX model's variables/);
});

test("a checkpoint and a kept nest go to Python and come back", async (t) => {
  await open(t);
  const make = () =>
    new nn.Sequential(new nn.Linear(2, 2), nn.relu, new nn.BatchNorm(2), new nn.GRU(2, 2));
  const [model, again] = [make(), make()];
  await tw.io.save("ours.safetensors", model.freeze("0.*"));
  await tw.keep("nest", { list: [tw.asarray(4), null], note: "hi" });
  const program = `import tensorwire as tw
from tensorwire import nn
model = nn.Sequential(nn.Linear(2, 2), nn.relu, nn.BatchNorm(2), nn.GRU(2, 2))
model.load_state_dict(tw.io.load("ours.safetensors"))
tw.keep("nest", (tw.attach("nest"), 7), overwrite=True)
tw.keep("theirs", model)`;
  const env = { ...process.env, TENSORWIRE_URL: url, TENSORWIRE_TOKEN: token };
  await promisify(execFile)(".venv/bin/python", ["-c", program], { env });
  const [{ list, note }, seven] = await tw.attach("nest");
  assert.deepEqual([await list[0].item(), list[1], note, seven], [4, null, "hi", 7]);
  await tw.attach("theirs", again);
  assert.deepEqual(await again[0].weight.array(), await model[0].weight.array());
});

test("a function that closes over its module loses no gradient", async (t) => {
  await open(t);
  const ways = {
    arrow: (model) => (x) => tw.multiply(model.a, x),
    bound: (model) => model.scaled.bind(model),
    traced: (model) => tw.function((x) => model.scaled(x)),
    vmap: (model) => tw.vmap((x) => tw.sum(model.scaled(x))),
  };
  class Tied extends nn.Module {
    a = new tw.Variable([3]);
    weight = () => this.a;
    activation = nn.relu;
    scaled(x) {
      assert.equal(this.activation, nn.relu);
      return tw.multiply(this.weight(), x);
    }
  }
  const x = tw.asarray([10]);
  const loss = (model) => model.head(tw.multiply(model.a, x));
  for (const [way, headOf] of Object.entries(ways)) {
    const model = new Tied();
    model.head = headOf(model);
    assert.equal(await loss(model).item(), 90, way);
    const gradient = tw.grad(loss);
    for (const f of [gradient, tw.function(gradient), tw.grad(tw.function(loss))])
      assert.equal(await f(model).a.item(), 60, way);
    assert.equal(
      await tw
        .grad((m) => gradient(m).a)(model)
        .a.item(),
      20,
      way,
    );
    assert.equal(await tw.jvp(loss, [model], [{ a: tw.ones([1]) }])[1].item(), 60, way);
  }
});

test("a layer that a module cannot see is refused", async (t) => {
  await open(t);
  const hidden = new Model();
  const model = new nn.Sequential(new Model(), tw.function(hidden.forward.bind(hidden)));
  assert.throws(() => gradientOf(model), /neither trained nor saved/);
  hidden.freeze();
  assert.equal(await gradientOf(model)[0].shift.item(), 6);
  model.heads = new Map([["first", hidden]]);
  assert.throws(() => model.stateDict(), /heads would be neither/);
  assert.throws(() => Object.assign(hidden, { a: tw.ones([1]) }), /a.assign\(value\)/);
});

test("a layer that only a closure holds is not left untrained", async (t) => {
  await open(t);
  const hidden = new Model();
  class ByMethod extends nn.Module {
    scale = new tw.Variable([2]);
    forward(x) {
      return tw.multiply(hidden.forward(x), this.scale);
    }
  }
  class ByArrow extends nn.Module {
    own = new Model();
    forward = (x) => hidden.forward(this.own.forward(x));
  }
  const taped = (forward, sources) => {
    const tape = new tw.GradientTape();
    return tape.gradient(tape.record(forward), sources, { unconnected: "zero" });
  };
  const inSequence = new nn.Sequential(new Model(), (x) => hidden.forward(x));
  for (const model of [new ByMethod(), new ByArrow(), inSequence]) {
    assert.throws(() => gradientOf(model), /the module lacks/);
    for (const sources of [model, model.parameters()])
      assert.throws(() => taped(() => model.forward(10), sources), /the module lacks/);
  }
  const [model, other] = [new ByMethod(), new Model()];
  // The result is (2 * 3 * 10 + 1) * scale.
  const [whole, ofHidden] = taped(() => model.forward(10), [model, hidden]);
  assert.deepEqual(await items({ scale: whole.scale, a: ofHidden.a }), { scale: 61, a: 60 });
  // Another model before it, and a variable as its argument, are no part of it.
  assert.equal(await taped(() => other.forward(hidden.forward(10)), other).a.item(), 183);
  assert.equal(await taped(() => other.forward(hidden.a), other).a.item(), 6);
  hidden.freeze();
  assert.equal(await gradientOf(model).scale.item(), 61);
});

test("an optimiser trains no variable that was replaced or frozen", async (t) => {
  await open(t);
  for (const paramsOf of [(model) => model, (model) => model.parameters()]) {
    const model = new Model();
    let optimizer = new tw.optim.SGD(paramsOf(model), 1);
    const gradients = gradientOf(model).parameters();
    model.freeze("a");
    optimizer.step(gradients);
    assert.deepEqual([await model.a.item(), await model.shift.item()], [2, 0]);
    const step = tw.function(() => optimizer.step(gradientOf(model)));
    step();
    model.parts[0].b = new tw.Variable([5]);
    assert.throws(step, /parts.0.b has been replaced/);
    optimizer = new tw.optim.SGD(model, 1);
    step();
    assert.equal(await model.parts[0].b.item(), -15);
  }
  const model = new Model();
  const predict = tw.function(() => model.forward(1));
  assert.equal(await predict().item(), 7);
  model.a = new tw.Variable([4]);
  assert.equal(await predict().item(), 13);
});
