import assert from "node:assert/strict";
import { once } from "node:events";
import test from "node:test";
import { scratchFolder } from "../support.ts";
import { clientOf, last, serve, spawnServer } from "./support.ts";

const many = (value) => ({ dtype: "float32", shape: [2048], data: Array(2048).fill(value) });

const model = [
  ["tensor", 0, many(1)],
  ["variable", 1, 0],
  ["tensor", 2, many(7)],
  [
    "keep",
    "model",
    [
      ["w", 1],
      ["tied", 1],
      ["table", 2],
    ],
    { nesting: "as sent" },
  ],
];

const addOne = (variable, id) => [
  ["op", id, "add", [variable, { float: 1 }]],
  ["assign", variable, id],
  ["free", id],
  ["sync"],
];

const first = async ({ batch }, id) => last(await batch([["read", id]])).value.data[0];

test("what is kept outlives its session, is shared with no copy, and counts until forgotten", async (t) => {
  const { open, ask, metric } = await serve(t, { storage: [scratchFolder(t)] });
  const [maker, a, b] = [await open(), await open(), await open()];
  await maker.batch([...model, ...addOne(1, 5)]);
  await ask("DELETE", maker.path);
  const attached = last(await a.batch([["attach", 0, "model", ["w", "tied", "table"]]])).value;
  assert.deepEqual(
    attached.map(({ variable, first }) => [variable, first]),
    [
      [true, 0],
      [true, 0],
      [false, 2],
    ],
  );
  await b.batch([["attach", 0, "model", ["w"]]]);
  assert.equal(await metric("tensorwire_memory_bytes"), 2 * 8192);
  await a.batch(addOne(0, 5));
  assert.deepEqual([await first(b, 0), await first(a, 1), await first(a, 2)], [3, 3, 7]);
  const [{ name, bytes, nesting }] = last(await a.batch([["kept"]])).value;
  assert.deepEqual([name, bytes, nesting], ["model", 2 * 8192, "as sent"]);

  const refusals = await a.batch([
    ["keep", "model", [["w", 2]]],
    ["attach", 9, "modle", []],
    ["attach", 9, "model", ["bias"]],
    ["keep", "", []],
  ]);
  assert.deepEqual(
    refusals.results.map(({ error }) => error.code),
    ["ALREADY_EXISTS", "NOT_FOUND", "NOT_FOUND", "INVALID_ARGUMENT"],
  );
  await a.batch([["forget", "model"]]);
  await ask("DELETE", a.path);
  assert.deepEqual([await first(b, 0), await metric("tensorwire_memory_bytes")], [3, 8192]);
});

test("over a restart, a name and its sessions still share one variable", async (t) => {
  const flags = ["--storage", scratchFolder(t), "--drain-timeout", "0"];
  const old = await spawnServer(t, flags);
  const { path, batch } = await old.open();
  const reply = await batch([...model, ["read", 2]]);
  old.child.kill("SIGTERM");
  await once(old.child, "exit");
  const { ask, open } = clientOf((await spawnServer(t, flags)).url);
  const other = await open();
  await other.batch([["attach", 0, "model", ["w"]], ...addOne(0, 5)]);
  const send = (sequence, commands) => ask("POST", `${path}/batches`, { sequence, commands });
  assert.deepEqual((await send(1, addOne(1, 5))).results, reply.results);
  assert.equal(last(await send(2, [["read", 1]])).value.data[0], 2);
});
