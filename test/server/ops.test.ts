import assert from "node:assert/strict";
import test from "node:test";
import { pack, unpack } from "msgpackr";
import { buildApp } from "../../src/server/app.ts";
import { device } from "../support.ts";

const app = await buildApp(device);
const post = (url, payload, type = "application/json") =>
  app.inject({ method: "POST", url, payload, headers: { "content-type": type } });
const outputsOf = async (path, body) => {
  const reply = await post(`/v1/ops/${path}`, JSON.stringify(body));
  assert.equal(reply.statusCode, 200, reply.body);
  return reply.json().outputs;
};
const square = { dtype: "float32", shape: [2, 2], data: [1, 2, 3, 4] };

test("one request runs an op, on tensors or plain values, listed or named", async () => {
  const product = [{ ...square, data: [7, 10, 15, 22] }];
  assert.deepEqual(await outputsOf("matmul", { inputs: [square, square] }), product);
  assert.deepEqual(
    await outputsOf("matmul", {
      inputs: {
        x2: square,
        x1: [
          [1, 2],
          [3, 4],
        ],
      },
    }),
    product,
  );
  assert.deepEqual(
    (await outputsOf("min", { inputs: [square], attrs: { axis: 1 } }))[0].data,
    [1, 3],
  );
  assert.deepEqual((await outputsOf("concat", { inputs: [[[1], [2.5]]] }))[0].data, [1, 2.5]);
  assert.deepEqual((await outputsOf("constant", { attrs: { value: square } }))[0], square);
});

test("JSON holds a complex number as a pair", async () => {
  const z = {
    dtype: "complex64",
    shape: [2],
    data: [
      [1, 2],
      ["Infinity", -0.5],
    ],
  };
  const data = [
    [1, -2],
    ["Infinity", 0.5],
  ];
  assert.deepEqual(await outputsOf("conj", { inputs: [z] }), [{ ...z, data }]);
  const reply = await post("/v1/ops/conj", JSON.stringify({ inputs: [{ ...z, data: [1, 2, 3] }] }));
  assert.match(reply.json().error.message, /must be \[re, im\]/);
});

test("JSON spells what it cannot hold", async () => {
  const floats = { dtype: "float64", shape: [4], data: ["NaN", "Infinity", "-Infinity", 0] };
  assert.deepEqual((await outputsOf("negative", { inputs: [floats] }))[0].data, [
    "NaN",
    "-Infinity",
    "Infinity",
    -0,
  ]);
  assert.deepEqual((await outputsOf("add", { inputs: [["9007199254740993", 1], 2] }))[0].data, [
    "9007199254740995",
    3,
  ]);
});

test("msgpack carries little-endian bytes", async () => {
  const x = { dtype: "int32", shape: [2], data: Buffer.from([1, 0, 0, 0, 0, 1, 0, 0]) };
  const reply = await post("/v1/ops/add", pack({ inputs: [x, 1] }), "application/msgpack");
  assert.deepEqual(unpack(reply.rawPayload), {
    outputs: [{ ...x, data: Buffer.from([2, 0, 0, 0, 1, 1, 0, 0]) }],
  });
});

test("JSON is read as curl and Windows send it", async () => {
  const reply = await post(
    "/v1/ops/abs",
    '\ufeff{"inputs":\r\n[-1]}',
    "application/x-www-form-urlencoded",
  );
  assert.deepEqual(reply.json().outputs[0].data, [1]);
});

test("shapes are inferred from partial shapes", async () => {
  const infer = async (op, shapes, attrs) =>
    (
      await outputsOf(`${op}/infer`, {
        inputs: shapes.map((shape) => ({ dtype: "float32", shape })),
        attrs,
      })
    )[0].shape;
  assert.deepEqual(
    await infer("matmul", [
      [3, 2],
      [2, 4],
    ]),
    [3, 4],
  );
  assert.deepEqual(
    await infer("matmul", [
      [null, 2],
      [2, 4],
    ]),
    [null, 4],
  );
  assert.deepEqual(
    await infer("matmul", [
      [3, 2],
      [null, null],
    ]),
    [3, null],
  );
  assert.equal(await infer("matmul", [[3, 2], null]), null);
  assert.deepEqual(await infer("reshape", [null], { shape: [1, 6] }), [1, 6]);
  assert.deepEqual(await infer("ones", [], { shape: [1, 1, 6] }), [1, 1, 6]);
  assert.deepEqual(await infer("ensure_shape", [[2, null]], { shape: [null, 2] }), [2, 2]);
});

const refusals = [
  ["nothing", {}, 404, /no op is named "nothing"/],
  ["add", "{", 400, /not valid JSON/],
  ["add", { input: [1, 2] }, 400, /unknown field "input"/],
  ["add", { inputs: [1] }, 400, /^add: needs 2 inputs \(x1, x2\), got 1/],
  ["add", { inputs: { x1: 1, y: 2 } }, 400, /^add: needs the inputs \(x1, x2\), got "y"/],
  ["add", { inputs: [[[1], [2, 3]], 1] }, 400, /^add: x1: rows at depth 1/],
  ["abs", { inputs: [{ ...square, data: [1] }] }, 400, /float32\[2, 2\] needs 4 values, got 1/],
  ["abs", { inputs: [{ ...square, dtype: "float" }] }, 400, /dtype: needs one of bool/],
  ["abs", { inputs: [{ dtype: "int32", data: [0.5] }] }, 400, /dtype int32, got 0.5/],
  ["abs", { inputs: [{ dtype: "int64", data: [2 ** 60] }] }, 400, /as strings/],
  ["sum", { inputs: [square], attrs: { axis: "rows" } }, 400, /^sum: axis: needs an integer/],
  ["take", { inputs: [[1, 2], [5]] }, 400, /^take: index 5 is out of range/],
  ["zeros", { attrs: { shape: [1e12] } }, 413, /^zeros: /],
  ["zeros", { attrs: { shape: [2 ** 40, 2 ** 40] } }, 413, /^zeros: .*2\^48/],
];

test("bad requests get a typed error that names the cause", async () => {
  for (const [op, body, status, message] of refusals) {
    const reply = await post(
      `/v1/ops/${op}`,
      typeof body === "string" ? body : JSON.stringify(body),
    );
    assert.match(reply.json().error.message, message);
    assert.equal(reply.statusCode, status, reply.body);
  }
  assert.equal(
    unpack((await post("/v1/ops/add", Buffer.from([0x92, 1]), "application/msgpack")).rawPayload)
      .error.code,
    "INVALID_ARGUMENT",
  );
  assert.match(
    (await post("/v1/ops/add", "1", "text/html")).json().error.message,
    /Content-Type must be/,
  );
});

test("a token guards every route but health", async () => {
  const guarded = await buildApp(device, { token: "secret" });
  const status = async (url, authorization) =>
    (await guarded.inject({ url, headers: authorization && { authorization } })).statusCode;
  assert.equal(await status("/healthz"), 200);
  for (const url of ["/v1/ops", "/v1/devices", "/openapi.json"]) {
    assert.deepEqual(
      [await status(url), await status(url, "Bearer guess"), await status(url, "Bearer secret")],
      [401, 401, 200],
    );
  }
});
