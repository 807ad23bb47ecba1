import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";
import { scratchFolder } from "../support.ts";
import { clientOf, eventually, last, spawnServer } from "./support.ts";

const isFull = (error) => error?.reason === "overloaded" && /heap is nearly/.test(error.message);

/** An open trace keeps every op, and the line that it came from. Gives the first error. */
async function hoard({ batch }, ops) {
  const step = [
    ["at", "x".repeat(800)],
    [0, 2, 0],
    ["free", 2],
  ];
  await batch([
    ["tensor", 9, 0.5],
    ["trace", 0, [{ dtype: "float32", shape: [] }]],
    ["op", 1, "sin", [0], { prepare: 0 }],
  ]);
  for (let done = 0; done < ops; done += 1000) {
    const { results } = await batch(Array(1000).fill(step).flat());
    if (results.length > 0) return results[0].error;
  }
}

test("a heap that is nearly full refuses its own tenant alone, and recovers", async (t) => {
  const file = join(scratchFolder(t), "tokens");
  writeFileSync(file, "alice a\nbob b");
  const { url } = await spawnServer(t, ["--tokens-file", file], ["--max-old-space-size=192"]);
  const [alice, bob] = ["a", "b"].map((token) => clientOf(url, token));
  const [large, modest] = [await alice.open(), await bob.open()];
  let id = 0;
  const works = async () => {
    const reply = await modest.batch([
      ["tensor", ++id, 1],
      ["read", id],
    ]);
    return last(reply).value?.data[0] === 1;
  };
  const first = await hoard(large, 2e6);
  assert.ok(isFull(first), first?.message);
  assert.ok(await works());
  const freed = await large.batch([["abandon_trace"], ["free", 0, 1], ["read", 9]]);
  assert.deepEqual(freed.results, [{ at: 2, value: { dtype: "float32", shape: [], data: [0.5] } }]);
  await eventually(
    async () =>
      last(await large.batch([["tensor", ++id + 10, 1], ["sync"]])).at === 1 &&
      (await large.batch([["read", id + 10]])).results[0].value,
  );
  assert.equal((await alice.ask("DELETE", large.path)).http, 200);
});
