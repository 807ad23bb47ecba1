import assert from "node:assert/strict";
import test, { after } from "node:test";
import { describeOps } from "../../src/ops/describe.ts";
import { buildApp } from "../../src/server/app.ts";
import { device } from "../support.ts";

const app = await buildApp(device, { token: "secret" });
after(() => app.close());
const headers = { authorization: "Bearer secret" };

test("the reference needs no token, and opens nothing else", async () => {
  const status = async (url) => (await app.inject({ url })).statusCode;
  for (const url of ["/docs", "/docs/", "/docs/json"]) assert.equal(await status(url), 200, url);
  for (const url of ["/docsx", "/v1/ops", "/openapi.json"])
    assert.equal(await status(url), 401, url);
});

test("each op that needs no session is listed, with an example that runs", async () => {
  const { paths } = (await app.inject({ url: "/docs/json" })).json();
  const [failures, lacking] = [[], []];
  for (const { name, doc, attrs } of describeOps()) {
    if (attrs.some(({ type }) => type.kind === "function")) continue;
    const url = `/v1/ops/${name}`;
    const { description, requestBody } = paths[url].post;
    assert.ok(description.startsWith(doc), name);
    const body = requestBody.content["application/json"].example;
    if (!body) {
      lacking.push(name);
      continue;
    }
    const reply = await app.inject({ method: "POST", url, headers, body });
    if (reply.statusCode !== 200) failures.push(`${JSON.stringify(body)}: ${reply.body}`);
  }
  assert.deepEqual(failures, []);
  assert.deepEqual(lacking, [
    ...["attention_dropout", "attention_gradients", "conv_to_filters", "conv_to_image"],
    ...["max_of_windows_gradient", "onnx_graph", "open_recurrence", "pack", "resize_taps"],
    ...["unpack", "unpatch", "with_read_sizes", "with_sizes"],
  ]);
});

test("an optional input may be left out", async () => {
  for (const inputs of [[[[2.5]]], { x: [[2.5]] }]) {
    const request = { method: "POST", url: "/v1/ops/matrix_rank", headers, body: { inputs } };
    assert.deepEqual((await app.inject(request)).json().outputs[0].data, [1]);
  }
});
