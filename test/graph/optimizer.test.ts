import assert from "node:assert/strict";
import test from "node:test";
import { EditableGraph } from "../../src/graph/editable-graph.ts";
import { Optimizer, passNames } from "../../src/graph/optimizer.ts";
import { GraphProperties } from "../../src/graph/properties.ts";
import { TracingContext } from "../../src/graph/tracing-context.ts";
import { graphOfOp } from "../../src/ir/graph.ts";
import { runIn } from "../../src/ops/context.ts";
import * as ops from "../../src/ops/index.ts";
import { findOp } from "../../src/ops/registry.ts";
import { prepare } from "../../src/ops/signature.ts";
import { DeviceSet } from "../../src/runtime/device-set.ts";
import { createEager } from "../../src/runtime/eager.ts";
import { MemoryAccount } from "../../src/runtime/memory-account.ts";
import { evaluate } from "../../src/runtime/planning/evaluate.ts";
import { evaluatorFor } from "../../src/runtime/planning/job.ts";
import { PlanCache } from "../../src/runtime/planning/plan-cache.ts";
import { Plugins } from "../../src/server/plugins/plugins.ts";
import { device, run, tensor, valuesOf } from "../support.ts";

const spec = { dtype: "float32", shape: [3, 3] };
const awkward = [0, -0, Number.NaN, Infinity, -Infinity, 1e-45, 3e38, -1.1, 7];
const account = new MemoryAccount("the limit", Infinity);
const evaluator = evaluatorFor((plan) =>
  evaluate(plan, { device: device, account: account, signal: new AbortController().signal }),
);

/** The last op keeps the others from being fetches. */
function traced(body) {
  const trace = new TracingContext("float32");
  const x = trace.addParameter(spec);
  return trace.finish(runIn(trace, undefined, () => [ops.identity(body(x))])).graph;
}

const calling = (graph) =>
  graphOfOp(prepare(findOp("call"), { function: graph }, [spec], "float32"));

async function opsAfter(body, optimizer = new Optimizer(), type = "CPU") {
  const { nodes } = await optimizer.optimize(calling(traced(body)), type, evaluator);
  return nodes.map(({ signature }) => signature.op).slice(0, -1);
}

async function results(body, optimizer, values = awkward) {
  const context = createEager(new DeviceSet(new PlanCache(device, { optimizer })));
  const [graph, x] = [traced(body), tensor(context, spec.shape, values)];
  return valuesOf(
    context,
    run(context, () => ops.call([x], { function: graph })[0]),
  );
}

const swapped = { axes: [1, 0] };
const positions = () => ops.arange({ start: 3, dtype: "float32" });

// The pass, a body, and the ops that are left of it.
const cases = [
  ["pruning", (x) => [ops.exp(x), ops.tanh(x)][1], ["tanh"]],
  ["common-subexpressions", (x) => ops.add(ops.exp(x), ops.exp(x)), ["exp", "add"]],
  [
    "constant-folding",
    (x) => ops.add(x, ops.exp(ops.multiply(positions(), 2))),
    ["constant", "add"],
  ],
  ["algebra", (x) => ops.negative(ops.negative(ops.add(ops.multiply(1, x), -0))), []],
  ["algebra", (x) => ops.divide(ops.subtract(x, 0), 4), ["constant", "multiply"]],
  ["algebra", (x) => ops.add(x, ops.negative(ops.exp(x))), ["exp", "subtract"]],
  ["algebra", (x) => ops.reshape(ops.reshape(x, { shape: [9] }), { shape: [3, 3] }), []],
  ["transposes", (x) => ops.permuteDims(ops.matrixTranspose(x), swapped), []],
  [
    "transposes",
    (x) => ops.permuteDims(ops.matmul(x, ops.tanh(x)), swapped),
    ["tanh", "matrix_transpose", "matrix_transpose", "matmul"],
  ],
];

for (const [pass, body, left] of cases) {
  test(`${pass} leaves [${left}], keeps every bit, and can be switched off`, async () => {
    assert.deepEqual(await opsAfter(body), left);
    assert.notDeepEqual(await opsAfter(body, new Optimizer([pass])), left);
    for (const values of [awkward, awkward.map((_, at) => Math.sin(at))]) {
      const plain = await results(body, new Optimizer(passNames), values);
      assert.deepEqual(await results(body, new Optimizer(), values), plain);
    }
  });
}

test("algebra that would change a bit is left alone", async () => {
  assert.deepEqual(await opsAfter((x) => ops.add(x, 0)), ["constant", "add"]);
  assert.deepEqual(await opsAfter((x) => ops.multiply(x, 0)), ["constant", "multiply"]);
  assert.deepEqual(await opsAfter((x) => ops.divide(x, 3)), ["constant", "divide"]);
});

test("a folded value whose elements are equal is stored once", async () => {
  const body = (x) => ops.add(x, ops.exp(ops.ones({ shape: [3, 3] })));
  assert.deepEqual(await opsAfter(body), ["constant", "broadcast_to", "add"]);
});

test("feeds, fetches and ops that can fail are preserved", async () => {
  const body = (x) => [ops.oneHot(5n, { num_classes: 2 }), ops.zeros({ shape: [] }), x][1];
  const graph = await new Optimizer().optimize(calling(traced(body)), "CPU", evaluator);
  assert.deepEqual(graph.parameters, [spec]);
  assert.deepEqual(
    graph.nodes.map(({ signature }) => signature.op),
    ["constant", "one_hot", "zeros", "identity"],
  );
});

test("properties give dtype, shape and known values, until a rewrite", async () => {
  const graph = new EditableGraph(calling(traced((x) => ops.add(x, ops.multiply(positions(), 2)))));
  const edge = (op) => graph.nodes.find((node) => node.op === op).outputs[0];
  const [plain, evaluated] = [
    await GraphProperties.infer(graph),
    await GraphProperties.infer(graph, evaluator),
  ];
  assert.deepEqual(plain.of(edge("add")), { ...spec, value: undefined });
  assert.deepEqual(plain.of(edge("constant")).value.values(), [2]);
  assert.equal(plain.of(edge("multiply")).value, undefined);
  assert.deepEqual(evaluated.of(edge("multiply")).value.values(), [0, 2, 4]);
  graph.rewrite(() => undefined);
  assert.ok(plain.of(edge("add")));
  graph.rewrite(({ op, inputs }) => (op === "add" ? inputs[0] : undefined));
  assert.throws(() => plain.of(edge("multiply")), { code: "FAILED_PRECONDITION" });
});

async function withPlugin(optimizer) {
  const plugins = new Plugins();
  await plugins.add("test.mjs", (host) => host.registerOptimizer(optimizer));
  return [new Optimizer([], plugins.passes), plugins];
}

test("the example plugin rewrites graphs of its device type only", async () => {
  const optimizer = new Optimizer(
    [],
    (await Plugins.load(["examples/plugins/reciprocal.mjs"])).passes,
  );
  const body = (x) => ops.divide(x, ops.add(1, 2));
  assert.equal((await opsAfter(body, optimizer)).at(-1), "multiply");
  assert.equal((await opsAfter(body, optimizer, "CUDA")).at(-1), "divide");
  const third = Math.fround(1 / 3);
  assert.deepEqual(
    await results(body, optimizer),
    awkward.map((x) => Math.fround(Math.fround(x) * third)),
  );
});

test("a plugin has state, and can switch passes off", async () => {
  const seen = [];
  const [optimizer, plugins] = await withPlugin({
    deviceType: "cpu",
    disable: ["pruning"],
    create: () => "state",
    optimize: (graph, state) =>
      void seen.push(
        state,
        graph.nodes.map((node) => graph.isPreserved(node)),
      ),
    destroy: (state) => void seen.push(`destroyed ${state}`),
  });
  await opsAfter((x) => [ops.exp(x), x][1], optimizer);
  await plugins.close();
  assert.deepEqual(seen, ["state", [false, true], "destroyed state"]);
});

test("a plugin may keep a node with false, and reorder the lists that it is given", async () => {
  const [optimizer] = await withPlugin({
    deviceType: "CPU",
    optimize(graph) {
      graph.nodes.reverse();
      graph.rewrite(({ op, inputs }) => op === "exp" && inputs);
    },
  });
  assert.deepEqual(
    await results((x) => ops.negative(ops.exp(x)), optimizer),
    awkward.map((x) => -Math.fround(x)),
  );
});

test("a faulty plugin is named, with its fault", async () => {
  await assert.rejects(withPlugin({ deviceType: "CPU" }), /needs a deviceType and an optimize/);
  await assert.rejects(
    withPlugin({ deviceType: "CPU", optimize() {}, disable: ["x"] }),
    /no pass is named/,
  );
  await assert.rejects(withPlugin({ deviceType: "GPU", optimize() {} }), /CPU, CUDA, WEBGPU/);
  await assert.rejects(Plugins.load(["absent.mjs"]), /cannot load the plugin absent.mjs/);
  const rewrites = {
    "test.mjs failed: the replacement of exp must be float32\\[3, 3\\], got float32\\[\\]": (
      _,
      node,
      add,
    ) => add("sum", node.inputs),
    "computed before it": (graph) => graph.fetches,
    "must return edges or nothing": () => [1],
    "not be async": async (_, node, add) => add("no such op", node.inputs),
  };
  for (const [message, visit] of Object.entries(rewrites)) {
    const [optimizer] = await withPlugin({
      deviceType: "CPU",
      optimize: (graph) => graph.rewrite((node, add) => visit(graph, node, add)),
    });
    await assert.rejects(results(ops.exp, optimizer), new RegExp(message));
  }
});
