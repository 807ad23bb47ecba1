import assert from "node:assert/strict";
import { readdirSync, symlinkSync } from "node:fs";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Job } from "../../src/storage/checkpoints/job.ts";
import { openCheckpoint } from "../../src/storage/checkpoints/open.ts";
import { saveCheckpoint } from "../../src/storage/checkpoints/save.ts";
import { lockTimes } from "../../src/storage/files/lock.ts";
import { scratchFolder } from "../support.ts";
import { race } from "./racing.ts";
import { put, textOf, volumeOn } from "./support.ts";

test("two servers that write one name in a folder both succeed", (t) =>
  race(t, scratchFolder(t), 4));

/** By two paths to one folder, so that they share no queue, as two servers do not. */
function rivals(t, times) {
  const usual = { ...lockTimes };
  Object.assign(lockTimes, times);
  t.after(() => Object.assign(lockTimes, usual));
  const [folder, other] = [scratchFolder(t), scratchFolder(t)];
  symlinkSync(folder, `${other}/link`);
  return [volumeOn(folder), volumeOn(`${other}/link`), folder];
}

test("a writer that lives keeps its lock, and its rival is refused", async (t) => {
  const [first, second, folder] = rivals(t, { renewalMs: 10, leaseMs: 2000, patienceMs: 2300 });
  await first.locking("x", undefined, async (locked) => {
    assert.deepEqual([await second.list(""), await second.glob("*")], [[], []]);
    await second.locking("y", undefined, async () => {});
    await assert.rejects(second.locking("x", undefined, assert.fail), { code: "ABORTED" });
    await put(locked, "x", "first");
  });
  assert.deepEqual(readdirSync(folder), ["x"]);
});

test("a writer that has stalled loses its lock, and then changes nothing", async (t) => {
  const [first, second] = rivals(t, { renewalMs: 60_000, leaseMs: 50 });
  await first.locking("x", undefined, async (stalled) => {
    await second.locking("x", undefined, (locked) => put(locked, "x", "second"));
    await assert.rejects(put(stalled, "x", "first"), { code: "ABORTED" });
    await assert.rejects(stalled.remove("x"), { code: "ABORTED" });
  });
  assert.equal(await textOf(first, "x"), "second");
});

const saveMark = (volume, uri, options, mark, job = new Job()) => {
  const read = async () => Uint8Array.of(mark);
  const tensors = ["a", "b"].map((name) => ({ name, dtype: "uint8", shape: [1], read }));
  return saveCheckpoint(volume, uri, tensors, options, job);
};

async function marksIn(volume, uri) {
  const [checkpoint, marks] = [await openCheckpoint(volume, uri, new Job()), new Uint8Array(2)];
  try {
    for (const [at, tensor] of [...checkpoint.tensors.values()].entries())
      await tensor.fill({ view: () => marks.subarray(at, at + 1) }, new Job());
    return [...marks];
  } finally {
    await checkpoint.close();
  }
}

const sharded = ["x.safetensors.index.json", { shardBytes: 1 }];

for (const [uri, options] of [["bundle", { format: "tensorflow" }], sharded])
  test(`a save of ${uri} that begins at any step of another comes after it`, async (t) => {
    for (const step of [1, 2, 3]) {
      const [first, second] = rivals(t, {});
      const job = new Job();
      let [steps, rival] = [0];
      job.step = async () => {
        if (++steps !== step) return;
        rival = saveMark(second, uri, options, 2);
        // It must wait, so this only gives one that does not the time to do harm.
        await Promise.race([rival, setTimeout(100)]);
      };
      await saveMark(first, uri, options, 1, job);
      await rival;
      assert.deepEqual(await marksIn(first, uri), [2, 2]);
    }
  });

test("a load that two saves overtake gives the shards of one", async (t) => {
  const volume = volumeOn(scratchFolder(t));
  const save = (mark) => saveMark(volume, ...sharded, mark);
  await save(1);
  let [firstShard, overtaking] = [];
  const slow = Object.create(volume);
  slow.open = async (name) => {
    if (name.includes("-00002-of")) {
      overtaking ??= firstShard.then(() => save(2)).then(() => save(3));
      await overtaking;
    }
    const opening = volume.open(name);
    if (name.includes("-00001-of")) firstShard = opening;
    return opening;
  };
  assert.deepEqual(await marksIn(slow, sharded[0]), [3, 3]);
});
