import assert from "node:assert/strict";
import { test } from "node:test";
import { HostTensor } from "../../src/core/host-tensor.ts";
import { Graph } from "../../src/ir/graph.ts";
import { Environment, TracedFunction } from "../../src/ops/function.ts";
import { findOp } from "../../src/ops/registry.ts";
import { prepare } from "../../src/ops/signature.ts";
import { upload } from "../../src/runtime/transfer.ts";
import { States } from "../../src/server/serving/states.ts";
import { Tokens } from "../../src/server/tenants/tokens.ts";
import { device, eager } from "../support.ts";
import { clientOf, serve } from "./support.ts";

test("a function of the server's own answers callers, who cannot replace it", async (t) => {
  const token = "a".repeat(32);
  const tokens = new Tokens(token);
  const { app, url } = await serve(t, { tokens, storage: ["mem://files"] });
  const { ask, open } = clientOf(url, token);
  const context = eager(device);
  const weight = upload(context, HostTensor.of("float32", [], [3]));
  const specs = [
    { dtype: "float32", shape: [null] },
    { dtype: "float32", shape: [] },
  ];
  const node = { signature: prepare(findOp("multiply"), {}, specs, "float32"), inputs: [0, 1] };
  const traced = new TracedFunction(
    new Graph(specs, [node], [2]),
    new Environment([], 0, [weight]),
  );
  await app.parts.functions.provide(context, "triple", traced, { inputs: ["x"], outputs: ["y"] });
  traced.release();

  const { outputs } = await ask("POST", "/v1/functions/triple/call", { inputs: { x: [1, 2] } });
  assert.deepEqual(outputs.y.data, [3, 6]);
  assert.equal((await ask("GET", "/v1/functions")).functions[0].name, "triple");
  assert.equal((await ask("GET", "/v1/functions/triple?version=2")).http, 404);
  assert.equal((await ask("DELETE", "/v1/functions/triple")).http, 403);
  const { text } = await (await open()).batch([
    ["trace", 1, [specs[1]]],
    ["end_trace", 2, [1]],
    ["publish", 2, "triple", { inputs: ["x"], outputs: 0, overwrite: true }],
  ]);
  assert.match(text, /one of the server's own models/);
});

test("a state is freed ten minutes after its last call", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const [states, tenant, release] = [new States(1), {}, t.mock.fn()];
  const id = await states.using(tenant, "f", "new", async (state) => {
    [state.version, state.tensors] = [1, new Map([["x", { release }]])];
    return state.id;
  });
  const use = () => states.using(tenant, "f", id, async () => {});
  for (let turn = 0; turn < 2; turn++) {
    t.mock.timers.tick(599_000);
    await use();
  }
  t.mock.timers.tick(600_000);
  assert.equal(release.mock.callCount(), 1);
  await assert.rejects(use, { code: "NOT_FOUND" });
});
