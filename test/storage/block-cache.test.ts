import assert from "node:assert/strict";
import test from "node:test";
import { BlockCache } from "../../src/storage/files/block-cache.ts";

function cacheOf(options, size = 1000) {
  const cache = new BlockCache({ blockBytes: 16, mostBytes: 1024, ...options });
  const contents = Uint8Array.from({ length: size }, (_, at) => at);
  const state = { cache, fetched: [], failures: 0 };
  state.read = async (offset, length, name = "f", signature = "1") => {
    const into = new Uint8Array(length);
    const count = await cache.read(name, signature, offset, into, async (at, most) => {
      state.fetched.push(at);
      if (state.failures-- > 0) throw new Error("no answer");
      return contents.slice(at, at + most);
    });
    assert.deepEqual(into.subarray(0, count), contents.subarray(offset, offset + count));
    return count;
  };
  return state;
}

test("whole aligned blocks are fetched, once for all concurrent readers", async () => {
  const { read, fetched, cache } = cacheOf();
  assert.deepEqual(await Promise.all([read(5, 30), read(20, 3), read(900, 0)]), [30, 3, 0]);
  assert.deepEqual([fetched, cache.bytes], [[0, 16, 32], 48]);
});

test("reading across the end is short, and past it is out of range", async () => {
  const { read, cache } = cacheOf({}, 24);
  await assert.rejects(read(28, 4), { code: "OUT_OF_RANGE" });
  assert.deepEqual([await read(16, 16), await read(0, 100), cache.bytes], [8, 24, 24]);
});

test("the least recently used block goes first", async () => {
  const { read, fetched } = cacheOf({ mostBytes: 32 });
  for (const block of [0, 1, 2, 0, 2, 1, 0]) await read(16 * block, 1);
  assert.deepEqual(fetched, [0, 16, 32, 0, 16, 0]);
});

test("a read that could not be kept passes the cache by", async () => {
  for (const options of [{ mostBytes: 0 }, { blockBytes: 0 }, { mostBytes: 20 }]) {
    const { read, fetched } = cacheOf(options);
    await read(3, 21);
    await read(3, 21);
    assert.deepEqual(fetched, [3, 3]);
  }
});

test("a stale block drops its whole file, on a read or by the sweep", async () => {
  let now = 0;
  const { read, fetched, cache } = cacheOf({ staleSeconds: 2, seconds: () => now });
  for (; now < 10; now++) {
    await read(0, 1);
    assert.equal(fetched.length, 1 + Math.floor(now / 3));
  }
  now = 11;
  await Promise.all([read(16, 1), read(0, 1, "g")]);
  now = 12;
  cache.sweep();
  assert.equal(cache.bytes, 16);
});

test("a new signature drops the file, even a block that is still on its way", async () => {
  const { read, fetched, cache } = cacheOf();
  await Promise.all([read(0, 32), read(0, 1, "f", "2")]);
  await read(0, 32, "f", "2");
  assert.deepEqual([fetched, cache.bytes], [[0, 16, 0, 16], 32]);
});

test("a failed fetch is tried again by the next reader", async () => {
  const state = cacheOf();
  state.failures = 1;
  await assert.rejects(state.read(0, 1), /no answer/);
  assert.equal(await state.read(0, 1), 1);
});

test("a short block before a cached one is refused", async () => {
  const cache = new BlockCache({ blockBytes: 16, mostBytes: 64 });
  const read = (offset) =>
    cache.read("f", "1", offset, new Uint8Array(1), async (at) => new Uint8Array(at ? 16 : 1));
  await read(16);
  await assert.rejects(read(0), { code: "INTERNAL" });
});
