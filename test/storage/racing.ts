/** Two servers that write the same names at the same moment. */

import assert from "node:assert/strict";
import { last, spawnServer } from "../server/support.ts";

async function answer(session, commands) {
  const reply = await session.batch(commands);
  assert.deepEqual(
    reply.results.flatMap(({ error }) => error ?? []),
    [],
  );
  return last(reply).value;
}

export async function race(t, root, rounds) {
  const servers = await Promise.all([0, 1].map(() => spawnServer(t, ["--storage", root])));
  const sessions = await Promise.all(servers.map((server) => server.open()));
  const [reader] = sessions;
  let ids = 0;
  const freshId = () => 10 * ++ids;
  /** Each server saves, at once, three tensors that hold its own mark. */
  const both = (round, commandsFor) =>
    Promise.all(
      sessions.map((session, at) => {
        const [id, mark] = [freshId(), 2 * round + at];
        const tensors = ["a", "b", "c"].map((name) => [name, id]);
        return answer(session, [["tensor", id, [mark]], ...commandsFor({ id, mark, tensors })]);
      }),
    );
  const markIn = async (uri) => {
    const id = freshId();
    await answer(reader, [["load", id, uri, ["a", "b", "c"]]]);
    const marks = new Set();
    for (const at of [0, 1, 2]) marks.add((await answer(reader, [["read", id + at]])).data[0]);
    assert.equal(marks.size, 1, `${uri} mixes two saves`);
    return [...marks][0];
  };

  for (const [uri, options] of [
    ["bundle", { format: "tensorflow" }],
    ["x.safetensors.index.json", { shard_bytes: 8 }],
    ["x.npz", {}],
  ])
    await t.test(uri, async () => {
      for (let round = 0; round < rounds; round++) {
        await both(round, ({ tensors }) => [["save", uri, tensors, options]]);
        assert.equal((await markIn(uri)) >> 1, round);
      }
    });

  await t.test("a series", async () => {
    for (let round = 0; round < rounds; round++)
      await both(round, ({ mark, tensors }) => [["save_step", "run", mark, tensors]]);
    const marks = [];
    for (const uri of await answer(reader, [["checkpoints", "run"]])) marks.push(await markIn(uri));
    assert.deepEqual(marks.sort(), [...Array(2 * rounds).keys()]);
  });

  await t.test("a dataset", async () => {
    for (let round = 0; round < rounds; round++) {
      await both(round, ({ id }) => [
        ["dataset", id + 1, [id], 0],
        ["save_dataset", id + 1, "rows"],
      ]);
      const id = freshId();
      const { data } = await answer(reader, [
        ["load_dataset", id, "rows"],
        ["iterate", id + 1, id],
        ["next", id + 2, id + 1],
        ["read", id + 2],
      ]);
      assert.equal(data[0] >> 1, round);
    }
    const runs = await answer(reader, [["glob", "rows/*/*/*.snapshot"]]);
    assert.equal(runs.length, 1);
  });

  await t.test("a function", async () => {
    for (let round = 0; round < rounds; round++) {
      const versions = await both(round, ({ id }) => [
        ["trace", id + 1, []],
        ["op", id + 2, "negative", [id]],
        ["end_trace", id + 3, [id + 2]],
        ["publish", id + 3, "f", { inputs: [], outputs: 0, overwrite: true }],
      ]);
      assert.deepEqual(versions.toSorted(), [2 * round + 1, 2 * round + 2]);
      for (const [at, version] of versions.entries()) {
        const { outputs } = await servers[0].ask(
          "POST",
          `/v1/functions/f/call?version=${version}`,
          {},
        );
        assert.equal(outputs.data[0] + 2 * round + at, 0);
      }
    }
  });
}
