import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import test from "node:test";
import { pack, unpack } from "msgpackr";
import { MemoryAccount } from "../../src/runtime/memory-account.ts";
import { requireModestMsgpack } from "../../src/server/wire/body-size.ts";
import { scratchFolder } from "../support.ts";
import { endlessLoop, eventually, last, serve, spawnServer } from "./support.ts";

const scalar = { dtype: "float32", shape: [] };

/** Function `10 * n + 9` calls the one before it `calls` times. */
function nestedFunctions(depth, calls) {
  return Array.from({ length: depth }, (_, n) => [
    ["trace", 10 * n, [scalar]],
    ...Array.from({ length: calls }, (_, k) => [
      "op",
      10 * n + k + 1,
      n === 0 ? "exp" : "call",
      [10 * n + k],
      n === 0 ? {} : { attrs: { function: 10 * n - 1 } },
    ]),
    ["end_trace", 10 * n + 9, [10 * n + calls]],
  ]).flat();
}

test("absurd requests get a typed refusal from a server with a 128M heap", async (t) => {
  const { url, ask, open, child } = await spawnServer(t, [], ["--max-old-space-size=128"]);
  const bytes = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
  const fourGigabytes = [255, 255, 255, 255];
  for (const [format, body, status, problem] of [
    ["msgpack", bytes(Buffer.alloc(100_000, 0x91), [0]), 400, /nest at most 64/],
    ["msgpack", bytes(Buffer.alloc(60_000, 0x91), [0]), 400, /nest at most 64/],
    ["json", "[".repeat(100_000) + "]".repeat(100_000), 400, /nest at most 64/],
    ...[0xc6, 0xc9, 0xdb, 0xdd, 0xdf].flatMap((kind) => [
      ["msgpack", bytes([kind], fourGigabytes), 400, /not valid msgpack/],
      ["msgpack", bytes([kind], fourGigabytes, Buffer.alloc(1 << 17)), 400, /not valid msgpack/],
    ]),
    ["msgpack", bytes([0xdd, 1, 0, 0, 0], Buffer.alloc(1 << 24, 0x90)), 413, /5000000 values/],
    ["json", `[${"{},".repeat(6e6)}{}]`, 413, /5000000 values/],
  ]) {
    const headers = { "content-type": `application/${format}`, accept: "application/json" };
    const reply = await fetch(`${url}/v1/ops/add`, { method: "POST", headers, body });
    assert.match((await reply.json()).error.message, problem);
    assert.equal(reply.status, status);
  }
  for (const [shape, status] of [
    [[1e12], 413],
    [[2 ** 32, 2 ** 32], 413],
    [[2 ** 63], 400],
    [[-1], 400],
    [Array(33).fill(1), 400],
  ]) {
    const { http, text } = await ask("POST", "/v1/ops/zeros", { attrs: { shape } });
    assert.equal(http, status, text);
  }
  const { path, batch } = await open();
  const huge = await fetch(`${url}${path}/tensors/0?dtype=int8&shape=1000000000000`, {
    method: "PUT",
    headers: { "content-type": "application/octet-stream" },
    body: "x",
  });
  assert.equal((await huge.json()).error.reason, "memory_limit");
  for (const [command, code] of [
    [["read", 12345], "NOT_FOUND"],
    [["read", "__proto__"], "NOT_FOUND"],
    [[4095, 1, 0], "NOT_FOUND"],
    [[-0.5, 1, 0], "NOT_FOUND"],
    [["op", 2, "call", [], { attrs: { function: 777 } }], "NOT_FOUND"],
    [["op", 2 ** 53 - 1, "add", [{ int: 1 }, { int: 1 }], { outputs: 9 }], "INVALID_ARGUMENT"],
    [["trace", 2 ** 53 - 1, [scalar, scalar, scalar]], "INVALID_ARGUMENT"],
    [["in", 1, ["in", 2, ["sync"]]], "INVALID_ARGUMENT"],
  ]) {
    assert.equal(last(await batch([command])).error.code, code, JSON.stringify(command));
  }
  const refusal = async (commands) => last(await (await open()).batch(commands)).error.message;
  assert.match(await refusal(nestedFunctions(40, 2)), /at most 1000000 ops, counting/);
  assert.match(await refusal(nestedFunctions(70, 1)), /at most 64 deep/);
  assert.match((await batch(Array(100_001).fill(0))).error.message, /at most 100000 commands/);
  assert.equal((await ask("GET", "/healthz")).http, 200);
  if (process.platform !== "linux") return;
  const peak = readFileSync(`/proc/${child.pid}/status`, "utf8").match(/VmHWM:\s+(\d+)/)[1];
  assert.ok(peak < 400 * 1024, `the peak was ${peak} kB`);
});

test("the measure of a body accepts every kind of value that msgpack has", () => {
  const sizes = [0, 15, 16, 31, 32, 255, 256, 65_536];
  const values = sizes.flatMap((size) => [
    "x".repeat(size),
    Buffer.alloc(size, 0xc1),
    Array(size).fill(null),
    new Map(Array.from({ length: size }, (_, key) => [key, -key])),
  ]);
  const body = pack([
    ...values,
    true,
    false,
    0.1,
    2 ** 31,
    -(2 ** 31),
    2n ** 63n,
    -(2n ** 62n),
    [[]],
  ]);
  requireModestMsgpack(body);
  assert.equal(unpack(body).length, values.length + 8);
  assert.throws(() => requireModestMsgpack(body.subarray(0, -1)), /claims more/);
});

test("a tenant's handles are limited, and all come back", async (t) => {
  const { ask, open, metric } = await serve(t, { maxHandles: 50 });
  const [first, second] = [await open(), await open()];
  const uploads = (count) => Array.from({ length: count }, (_, id) => ["tensor", id, 1]);
  await first.batch([...nestedFunctions(2, 3), ["in", 5, ["trace", 90, [scalar]]]]);
  await first.batch([["in", 5, ["op", 91, "exp", [90]]]]);
  assert.match(
    last(await second.batch([...uploads(40), ["read", 39]])).error.message,
    /--max-handles/,
  );
  await second.batch([["op", 1000, "nothing", [], { outputs: 4096 }]]);
  assert.equal(await metric("tensorwire_handles"), 50);
  await ask("DELETE", first.path);
  assert.match(last(await second.batch([["read", 39]])).error.message, /--max-handles/);
  const again = await second.batch([
    ["tensor", 39, 2],
    ["read", 39],
  ]);
  assert.deepEqual(last(again).value.data, [2]);
  await ask("DELETE", second.path);
  assert.equal(await metric("tensorwire_handles"), 0);
});

test("a trace that has grown too long takes no more handles, and makes no function", async (t) => {
  const { open, metric } = await serve(t, { maxGraphOps: 10 });
  const { batch } = await open();
  const ops = Array.from({ length: 100 }, () => [
    ["op", 1, "exp", [0]],
    ["free", 1],
  ]);
  await batch([["trace", 0, [scalar]], ...ops.flat()]);
  assert.equal(await metric("tensorwire_handles"), 11);
  assert.match(last(await batch([["end_trace", 2, [0]]])).error.message, /--max-graph-ops/);
});

test("a full queue pushes back, and takes the batch later", async (t) => {
  const { ask, open, metric } = await serve(t);
  const { path, batch } = await open();
  const waiting = [];
  for (const commands of [[...endlessLoop, ["read", 110]], [], [], []]) {
    waiting.push(batch(commands));
    await eventually(
      async () => (await metric("tensorwire_requests_in_progress")) === waiting.length,
    );
  }
  const fifth = () => ask("POST", `${path}/batches`, { sequence: 5, commands: [["read", 106]] });
  const { http, headers, error } = await fifth();
  assert.deepEqual([http, headers.get("retry-after"), error.retryable], [429, "1", true]);
  await ask("POST", `${path}/cancel`);
  await Promise.all(waiting);
  assert.deepEqual(last(await fifth()).value.data, [1.5]);
});

test("past its compile quota a tenant stays right, on generic kernels", async (t) => {
  const { open } = await spawnServer(t, ["--max-compiles", "1", "--cache-dir", scratchFolder(t)]);
  const { batch } = await open();
  await batch([["tensor", 0, [0.5, 1.5]]]);
  const kernelsFor = async (op, first) => {
    const work = [
      ["op", first, op, [0]],
      ["op", first + 1, "negative", [first]],
      ["free", first],
    ];
    const { results } = await batch([["profile"], ...work, ["read", first + 1], ["end_profile"]]);
    assert.ok(Math.abs(results.at(-2).value.data[0] + Math[op](0.5)) < 1e-6);
    return results.at(-1).value.kernels.length;
  };
  assert.deepEqual([await kernelsFor("exp", 10), await kernelsFor("tanh", 20)], [1, 2]);
});

test("memory on a device counts against the session, the tenant and the device", () => {
  const [server, device] = [100, 100].map((limit) => new MemoryAccount("the limit", limit));
  const tenant = new MemoryAccount("the tenant's limit", 10, server);
  const session = new MemoryAccount("the limit", 100, tenant);
  session.on(device).charge(8);
  assert.deepEqual(
    [session, tenant, device, server].map(({ used }) => used),
    [8, 8, 8, 0],
  );
  assert.throws(() => session.on(device).charge(8), /the tenant's limit/);
});

test("calls past those that run wait their turn, and a client that hangs up leaves its places", async (t) => {
  const { url, ask } = await serve(t);
  const body = '{"inputs": [[1.5], 2]}';
  const answers = await Promise.all(
    Array.from({ length: 300 }, () => ask("POST", "/v1/ops/add", JSON.parse(body))),
  );
  assert.deepEqual(new Set(answers.map(({ outputs }) => outputs[0].data[0])), new Set([3.5]));
  const request = `POST /v1/ops/add HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
  const socket = connect(new URL(url).port, "127.0.0.1");
  socket.write(request.repeat(300));
  await once(socket, "data");
  socket.destroy();
  await eventually(async () => (await ask("GET", "/v1/status")).tenants[0].calls === 0);
});
