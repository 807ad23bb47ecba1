import assert from "node:assert/strict";
import test from "node:test";
import { setTimeout } from "node:timers/promises";
import { clientOf, endlessLoop, eventually, last, serve, spawnServer } from "./support.ts";

const add = { inputs: [1, 2] };

test("beside a long product others are answered, and a cancel stops it", async (t) => {
  const { ask, open, metric } = await serve(t);
  const [busy, other] = [await open(), await open()];
  // Minutes of work, on any machine that runs these tests.
  const products = Array.from({ length: 2000 }, (_, id) => ["op", id + 1, "matmul", [id, 0]]);
  await busy.batch([
    ["tensor", 5000, 0.5],
    ["op", 0, "broadcast_to", [5000], { attrs: { shape: [2048, 2048] } }],
    ["sync"],
  ]);
  const frees = ["free", ...products.map((_, id) => id).slice(1)];
  const waiting = busy.batch([...products, frees, ["describe", 2000]]);
  await eventually(async () => (await metric("tensorwire_memory_bytes")) > 20e6);
  for (let id = 0; id < 10; id++) {
    assert.equal((await ask("GET", "/healthz")).http, 200);
    const reply = await other.batch([
      ["op", id, "add", [{ int: id }, { int: 1 }]],
      ["read", id],
    ]);
    assert.deepEqual(last(reply).value.data, [id + 1]);
  }
  assert.equal((await ask("POST", `${busy.path}/cancel`)).http, 200);
  assert.equal(last(await waiting).error.code, "CANCELLED");
  assert.deepEqual(last(await busy.batch([["read", 5000]])).value.data, [0.5]);
});

test("a cancel may overtake its batch, and one that comes late does nothing", async (t) => {
  const { ask, open } = await serve(t);
  const { path, batch } = await open();
  await batch([
    ["tensor", 0, 2.5],
    ["variable", 1, 0],
  ]);
  await ask("POST", `${path}/cancel?sequence=2`);
  const stopped = await batch([...endlessLoop, ["assign", 1, 110], ["read", 1]]);
  assert.equal(last(stopped).error.code, "CANCELLED");
  assert.match(last(await batch([["read", 0]])).error.message, /cancelled.*left as they were/);
  await batch([["op", 2, "negative", [1]]]);
  await ask("POST", `${path}/cancel?sequence=2`);
  const { results } = await batch([["sync"], ["read", 2]]);
  assert.deepEqual([results[0].value, results[1].value.data], [true, [-2.5]]);
});

test("an op with no session counts while it runs, and stops when its client hangs up", async (t) => {
  const { ask, metric } = await serve(t, { maxRequests: 1 });
  const hangUp = new AbortController();
  // Some 10^12 additions.
  const attrs = { window: 2048, strides: 1, padding: 1024 };
  const image = { dtype: "float32", shape: [1, 1024, 1024, 1], data: Array(1 << 20).fill(1) };
  const running = ask("POST", "/v1/ops/avg_pool2d", { inputs: [image], attrs }, hangUp.signal);
  await eventually(async () => (await metric("tensorwire_memory_bytes")) > 0);
  assert.equal((await ask("POST", "/v1/ops/add", add)).http, 429);
  hangUp.abort();
  await assert.rejects(running);
  await eventually(async () => (await ask("POST", "/v1/ops/add", add)).http === 200);
  assert.equal(await metric("tensorwire_memory_bytes"), 0);
});

test("a dead client's wait does not hold its lease, and a live one's does", async (t) => {
  const { ask, open, metric } = await serve(t);
  const { path, batch } = await open({ lease: 0.5 });
  const death = new AbortController();
  const waiting = batch([...endlessLoop, ["read", 110]], death.signal);
  await eventually(async () => (await metric("tensorwire_requests_in_progress")) === 1);
  await open({ lease: 0.7 });
  await eventually(async () => (await metric("tensorwire_sessions_expired_total")) > 0);
  assert.equal((await ask("POST", `${path}/lease`)).http, 200);
  death.abort();
  await assert.rejects(waiting);
  await eventually(async () => (await metric("tensorwire_requests_in_progress")) === 0);
  assert.equal(await metric("tensorwire_memory_bytes"), 0);

  const endingAt = async (url) => (await clientOf(url).ask("POST", `${path}/lease`)).error.ending;
  assert.equal((await batch([])).error.ending, "expired");
  assert.equal(await endingAt((await serve(t)).url), "restarted");
});

test("a server that is held up past a lease still hears the renewals that were waiting", async (t) => {
  const { open, ask, child } = await spawnServer(t, []);
  const sessions = await Promise.all(Array.from({ length: 20 }, () => open({ lease: 2 })));
  child.kill("SIGSTOP");
  const renewals = sessions.flatMap(({ path }) => [1, 2].map(() => ask("POST", `${path}/lease`)));
  await setTimeout(2200);
  child.kill("SIGCONT");
  assert.deepEqual([...new Set((await Promise.all(renewals)).map(({ http }) => http))], [200]);
});
