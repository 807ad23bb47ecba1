import assert from "node:assert/strict";
import test from "node:test";
import { buildApp } from "../../src/server/app.ts";
import { device, seeded } from "../support.ts";

const app = await buildApp(device);

async function open() {
  const opened = await app.inject({
    method: "POST",
    url: "/v1/sessions",
    payload: { protocols: [1, 99] },
  });
  assert.equal(opened.json().protocol, 1);
  const path = `/v1/sessions/${opened.json().session}`;
  let last = 0;
  const batch = async (commands, sequence = ++last) =>
    (
      await app.inject({ method: "POST", url: `${path}/batches`, payload: { sequence, commands } })
    ).json();
  return { path, batch };
}

const dataOf = ({ results }) => results.at(-1).value.data;

test("an op is checked once, then runs from its slot with new scalars", async () => {
  const { batch } = await open();
  const { results } = await batch([
    ["tensor", 0, [1.5, 2]],
    ["op", 1, "multiply", [0, { float: 2 }], { prepare: 7 }],
  ]);
  assert.deepEqual(results[0].value.outputs, [
    { dtype: "float32", shape: [2], device: "/task:0/device:CPU:0" },
  ]);
  assert.deepEqual(
    dataOf(
      await batch([
        [7, 2, 1, 10],
        ["free", 0, 1],
        ["read", 2],
      ]),
    ),
    [30, 40],
  );
});

test("a batch that is sent again runs once", async () => {
  const { batch } = await open();
  await batch([
    ["tensor", 0, 0],
    ["variable", 1, 0],
  ]);
  const increment = [
    ["op", 2, "add", [1, { int: 1 }]],
    ["assign", 1, 2],
    ["free", 2],
    ["read", 1],
  ];
  const replies = await Promise.all([batch(increment), batch(increment, 2)]);
  assert.deepEqual([...replies, await batch(increment, 2), await batch(increment)].map(dataOf), [
    [1],
    [1],
    [1],
    [2],
  ]);
  assert.match((await batch([], 9)).error.message, /expected batch 4, got 9/);
});

test("a bad command fails alone, and spoils the ids that it would have made", async () => {
  const { batch } = await open();
  await batch([
    ["tensor", 0, [1, 2]],
    ["tensor", 1, [1, 2, 3]],
    ["op", 2, "negative", [0], { prepare: 0 }],
    ["tape", 3],
  ]);
  const bad = [
    [["op", 10, "add", [0, 1]], "INVALID_ARGUMENT", /^add: shapes must broadcast/],
    [["op", 11, "negative", [10]], "INVALID_ARGUMENT", /^add: shapes must broadcast/],
    [["op", 12, "negative", [99]], "NOT_FOUND", /^negative: needs a tensor, but id 99/],
    [[0, 13, 99], "NOT_FOUND", /^negative: needs a tensor, but id 99/],
    [[0, 14, 1], "INVALID_ARGUMENT", /prepared as int64\[2\], got int64\[3\]/],
    [[0, 15, 3], "INVALID_ARGUMENT", /id 3 is a tape/],
    [[5, 16, 0], "NOT_FOUND", /slot 5/],
    [[0, 1, 0], "ALREADY_EXISTS", /id 1/],
    [["constructor"], "INVALID_ARGUMENT", /no command is named/],
    [["end_trace", 17, []], "FAILED_PRECONDITION", /no function is being traced/],
  ];
  const reply = await batch([...bad.map(([command]) => command), ["read", 2]]);
  bad.forEach(([, code, message], at) => {
    assert.equal(reply.results[at].error.code, code);
    assert.match(reply.results[at].error.message, message);
  });
  assert.deepEqual(dataOf(reply), [-1, -2]);
});

test("random commands never cause an internal error or a leak", async (t) => {
  const allocated = new Set();
  const allocate = device.allocate.bind(device);
  t.mock.method(device, "allocate", (bytes) => {
    const buffer = allocate(bytes);
    const { free } = buffer;
    allocated.add(buffer);
    return Object.assign(buffer, { free: () => allocated.delete(buffer) && free() });
  });
  const { pick, below } = seeded(3);
  const names = [
    "op",
    "op",
    "op",
    "tensor",
    "free",
    "read",
    "variable",
    "assign",
    "tape",
    "enter",
    "exit",
    "watch",
    "gradient",
    "trace",
    "end_trace",
    "abandon_trace",
    "describe",
    "at",
    0,
  ];
  const id = () => below(8);
  const anything = () =>
    pick([
      id,
      id,
      id,
      () => [id()],
      () => [id(), id()],
      () => pick([null, -1, 0.5, "x", {}, [], [[]], true]),
      () => [{ dtype: "float32", shape: [null] }],
    ])();
  const operand = () => pick([id, id, () => ({ float: anything() })])();
  const command = (name) =>
    name === "op"
      ? [
          name,
          id(),
          pick(["add", "exp", "sum", "call", "take"]),
          Array.from({ length: 1 + below(2) }, operand),
          pick([null, { prepare: 0 }, { attrs: { function: id() } }]),
        ]
      : [name, ...Array.from({ length: below(5) }, anything)];
  for (let round = 0; round < 30; round++) {
    const { path, batch } = await open();
    const start = [
      ["tensor", 0, [0.5, 2]],
      ["tensor", 1, 1.5],
      ["variable", 2, 0],
      ["tape", 3],
      ["enter", 3],
    ];
    const { results } = await batch([
      ...start,
      ...Array.from({ length: 150 }, () => command(pick(names))),
    ]);
    assert.deepEqual(
      results.filter(({ error }) => error?.code === "INTERNAL"),
      [],
    );
    await app.inject({ method: "DELETE", url: path });
    assert.equal(allocated.size, 0);
  }
});

test("tensor bytes stream in and out, and a wrong length is refused", async () => {
  const { path, batch } = await open();
  const bytes = Buffer.from(Float32Array.from({ length: 3_000_000 }, (_, index) => index).buffer);
  const put = (id, payload) =>
    app.inject({
      method: "PUT",
      url: `${path}/tensors/${id}?dtype=float32&shape=1000,3000`,
      // The server frees what it has read, and here no socket makes a copy.
      payload: Buffer.from(payload),
      headers: { "content-type": "application/octet-stream" },
    });
  assert.match(
    (await put(0, bytes.subarray(1))).json().error.message,
    /needs 12000000 bytes, got 11999999/,
  );
  assert.equal((await put(0, bytes)).statusCode, 200);
  assert.ok((await app.inject(`${path}/tensors/0`)).rawPayload.equals(bytes));
  assert.equal((await batch([["stats"]])).results[0].value.bytes_in_use, bytes.length);
  await app.inject({ method: "DELETE", url: path });
  assert.equal((await batch([])).error.reason, "session_lost");
});
