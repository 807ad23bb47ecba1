import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";
import { setImmediate } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { StatusError } from "../../src/core/status.ts";
import { MemoryAccount } from "../../src/runtime/memory-account.ts";
import { batch } from "../../src/storage/datasets/batching.ts";
import { Pass, piecesOf } from "../../src/storage/datasets/dataset.ts";
import { DatasetIterator } from "../../src/storage/datasets/iterator.ts";
import { prefetch } from "../../src/storage/datasets/prefetch.ts";
import { shuffle } from "../../src/storage/datasets/shuffling.ts";
import { slicesOf } from "../../src/storage/datasets/slices.ts";
import {
  decodeElementSpec,
  encodeElementSpec,
} from "../../src/storage/datasets/snapshot/element-spec.ts";
import { loadDataset } from "../../src/storage/datasets/snapshot/load.ts";
import { saveDataset } from "../../src/storage/datasets/snapshot/save.ts";
import { headerOf, TensorDecoder } from "../../src/storage/datasets/snapshot/tensor-proto.ts";
import { parseStructure } from "../../src/storage/datasets/structure.ts";
import { repeat, shard, skip, take } from "../../src/storage/datasets/transforms.ts";
import { maskedCrc } from "../../src/storage/tensorflow/checksum.ts";
import { device, eager, scratchFolder, seeded, tensor, valuesOf } from "../support.ts";
import { serve, staticFiles, unlimited, volumeOn } from "./support.ts";

const fixtures = join(import.meta.dirname, "../../clients/python/tests/fixtures/datasets");
const never = new AbortController().signal;

async function elementsOf(recipe, account = unlimited()) {
  const pass = new Pass(account, never);
  const [cursor, all] = [recipe.open(pass), []];
  const before = account.used;
  try {
    for (let some = await cursor.pull(3); some.length > 0; some = await cursor.pull(3)) {
      for (const element of some) {
        const hex = (at) => Buffer.concat([...piecesOf(element, at)]).toString("hex");
        all.push(element.shapes.map((shape, at) => `[${shape}] ${hex(at)}`).join());
      }
      pass.drop(some);
    }
    cursor.close();
    await setImmediate();
    assert.equal(account.used, before, "a pass gives back all that it took");
    return all;
  } finally {
    cursor.close();
    pass.close();
  }
}

async function read(files, uri) {
  const account = new MemoryAccount("the limit", 16 << 20);
  const dataset = await loadDataset(files, uri, account, never);
  try {
    return await elementsOf(dataset.recipe, account);
  } finally {
    dataset.release();
    assert.equal(account.used, 0);
  }
}

function copyOf(t, name) {
  const folder = scratchFolder(t);
  cpSync(join(fixtures, name), folder, { recursive: true });
  const path = (end) =>
    join(
      folder,
      readdirSync(folder, { recursive: true }).find((each) => each.endsWith(end)),
    );
  return { files: volumeOn(folder), path };
}

function mutated({ below }, bytes) {
  const [at, copy] = [below(bytes.length), Buffer.from(bytes)];
  const noise = Buffer.from(
    Array.from({ length: 1 + below(9) }, () => below(2) * 255 || below(256)),
  );
  const way = below(4);
  if (way === 0) return copy.subarray(0, at);
  if (way === 1) return Buffer.concat([copy.subarray(0, at), noise, copy.subarray(at)]);
  if (way === 2) copy[at] ^= 1 << below(8);
  else noise.copy(copy, at);
  return copy;
}

function framed(payload, length = BigInt(payload.length)) {
  const [header, footer] = [Buffer.alloc(12), Buffer.alloc(4)];
  header.writeBigUInt64LE(length);
  header.writeUInt32LE(maskedCrc(header.subarray(0, 8)), 8);
  footer.writeUInt32LE(maskedCrc(payload));
  return Buffer.concat([header, payload, footer]);
}

const range = (count) => [...Array(count).keys()];
const counting = (context, count) =>
  slicesOf(context, [tensor(context, [count], range(count), "uint8")], 0);

for (const name of ["plain", "gzip", "zlib", "snappy"]) {
  test(`damaged ${name} records are DATA_LOSS, and never other values`, async (t) => {
    const { files, path } = copyOf(t, `tensorflow/${name}`);
    const [whole, expected] = [readFileSync(path(".snapshot")), await read(files, "")];
    let refused = 0;
    for (const seed of range(100)) {
      writeFileSync(path(".snapshot"), mutated(seeded(seed), whole));
      await read(files, "").then(
        (elements) => assert.deepEqual(elements, expected),
        (error) => {
          assert.equal(error.code, "DATA_LOSS", `seed ${seed}: ${error.stack}`);
          assert.match(error.message, /^file:\/\/\//);
          refused++;
        },
      );
    }
    assert.ok(refused > 90);
  });
}

test("damaged metadata and specs give the elements or a status that names a file", async (t) => {
  for (const name of ["snapshot.metadata", "dataset_spec.pb"]) {
    const { files, path } = copyOf(t, "tensorflow/nested");
    const whole = readFileSync(path(name));
    for (const seed of range(150)) {
      writeFileSync(path(name), mutated(seeded(seed), whole));
      await read(files, "").then(
        (elements) => assert.equal(elements.length, 5),
        (error) => {
          assert.ok(["DATA_LOSS", "UNIMPLEMENTED"].includes(error.code), error.stack);
          assert.match(error.message, /^file:\/\/\//);
        },
      );
    }
  }
});

test("a damaged TensorProto is DATA_LOSS, or a tensor that was charged for", (t) => {
  for (const name of ["plain", "typed"]) {
    const { path } = copyOf(t, `tensorflow/${name}`);
    const { columns } = decodeElementSpec(readFileSync(path("dataset_spec.pb")));
    let rest = readFileSync(path(".snapshot"));
    for (const [at, { spec }] of columns.entries()) {
      const record = rest.subarray(12, 12 + rest.readUInt32LE());
      rest = rest.subarray(16 + record.length);
      const random = seeded(at);
      const account = new MemoryAccount("the limit", 1 << 20);
      const decoder = new TensorDecoder({ ...spec, shape: null }, (n) => account.charge(n));
      const width = decoder.decode(record).bytes.length / 2;
      for (const _ of range(300)) {
        account.refund(account.used);
        const given = mutated(random, record);
        try {
          const { shape, bytes } = decoder.decode(given);
          assert.equal(
            bytes.length,
            shape.reduce((size, each) => size * each, width),
          );
          assert.ok(bytes.length <= Math.max(given.length, account.used));
        } catch (error) {
          assert.ok(["DATA_LOSS", "RESOURCE_EXHAUSTED"].includes(error.code), error.stack);
        }
      }
    }
  }
});

test("typed fields may be unpacked, or left out for zeros", () => {
  const decode = (dtype, ...values) => {
    const header = headerOf({ dtype, shape: [3] }).subarray(0, -2);
    const decoder = new TensorDecoder({ dtype, shape: [3] }, () => {});
    return Buffer.from(decoder.decode(Buffer.from([...header, ...values])).bytes).toString("hex");
  };
  assert.equal(decode("uint8", 0x38, 1, 0x38, 2), "010202");
  assert.equal(decode("float32", 0x2d, 0, 0, 0x80, 0x3f), "0000803f".repeat(3));
  assert.equal(decode("int16"), "0000".repeat(3));
  assert.throws(() => decode("uint8", 0x3a, 4, 1, 2, 3, 4), /more values than its shape/);
});

test("absurd sizes are refused before any allocation", async (t) => {
  const { files, path } = copyOf(t, "tensorflow/varying");
  const claiming = (size) => headerOf({ dtype: "int64", shape: [size] }).subarray(0, -6);
  for (const [content, code, message] of [
    [framed(Buffer.alloc(8), 2n ** 62n), "DATA_LOSS", /wrongly claims/],
    [gzipSync(framed(Buffer.alloc(8), 2n ** 30n)), "DATA_LOSS", /wrongly claims/],
    [Buffer.from("00000005ffffffff07", "hex"), "DATA_LOSS", /Snappy block of 5 bytes claims/],
    [framed(claiming(2 ** 28 + 2 ** 27)), "DATA_LOSS", /claims to be int64/],
    [framed(claiming(2 ** 27)), "RESOURCE_EXHAUSTED", /element 0\[0\]: needs 1G/],
  ]) {
    writeFileSync(path(".snapshot"), content);
    await assert.rejects(read(files, ""), { code, message });
  }
});

test("a missing shard and an unfinished save are DATA_LOSS", async (t) => {
  const { files, path } = copyOf(t, "tensorflow/sharded");
  rmSync(path("1.shard"), { recursive: true });
  await assert.rejects(read(files, ""), { code: "DATA_LOSS", message: /after 7 of 10 elements/ });
  writeFileSync(path(".metadata"), readFileSync(path(".metadata")).subarray(0, -3));
  await assert.rejects(read(files, ""), { code: "DATA_LOSS", message: /did not finish/ });
});

test("random nests survive being written as a spec", () => {
  for (const seed of range(200)) {
    const { below, pick } = seeded(seed);
    const components = [];
    const nest = (depth) => {
      const kind = below(depth > 3 ? 2 : 5);
      if (kind === 0) return null;
      const shape = pick([null, [], [null, 2 ** 40], [0]]);
      if (kind === 1) return components.push({ dtype: pick(["bool", "float16"]), shape }) - 1;
      const items = range(below(4)).map(() => nest(depth + 1));
      const keys = ["", "__proto__", "é"].slice(0, items.length);
      return [{ items }, { items, keys }, { items, keys, name: "N" }][kind - 2];
    };
    const structure = nest(0);
    assert.deepEqual(parseStructure(structure, components.length), structure);
    assert.throws(() => parseStructure(structure, components.length + 1), /leaves out/);
    const decoded = decodeElementSpec(encodeElementSpec(structure, components).bytes);
    assert.deepEqual(decoded.structure, structure);
    assert.deepEqual(
      decoded.columns.map(({ spec }) => spec),
      components,
    );
  }
});

test("random pipelines agree with the same steps on arrays, from tensors and from files", async () => {
  const [context, files] = [eager(), volumeOn("mem://")];
  const source = (await counting(context, 11)).recipe;
  await saveDataset(files, "d", source, new Pass(unlimited(), never), { compression: "SNAPPY" });
  const stored = (await loadDataset(files, "d", unlimited(), never)).recipe;
  for (const seed of range(100)) {
    const { below, pick } = seeded(seed);
    let [recipes, model] = [[source, stored], await elementsOf(source)];
    for (const _ of range(4)) {
      const n = below(9);
      const stacked = (rows) =>
        `[${[rows.length, ...JSON.parse(rows[0].split(" ")[0])]}] ${rows.map((row) => row.split(" ")[1]).join("")}`;
      const [step, plain] = pick([
        [(x) => take(x, 3 * n), (all) => all.slice(0, 3 * n)],
        [(x) => skip(x, n), (all) => all.slice(n)],
        [(x) => prefetch(x, n + 1), (all) => all],
        [
          (x) => shard(x, { count: 3, index: n % 3, dropRemainder: n > 4 }),
          (all) =>
            all.filter((_, at) => at % 3 === n % 3 && (n <= 4 || at - (n % 3) + 3 <= all.length)),
        ],
        [(x) => repeat(x, n), (all) => range(n).flatMap(() => all)],
        [
          (x) => batch(x, n + 1, true),
          (all) =>
            range(Math.floor(all.length / (n + 1))).map((at) =>
              stacked(all.slice(at * (n + 1), (at + 1) * (n + 1))),
            ),
        ],
      ]);
      [recipes, model] = [recipes.map(step), plain(model)];
    }
    const shuffling = { bufferSize: 1 + below(20), seed: `${seed}`, reshuffle: true };
    const orders = [];
    for (const recipe of recipes) {
      assert.equal(recipe.length, model.length);
      assert.deepEqual(await elementsOf(recipe), model);
      orders.push(await elementsOf(shuffle(recipe, shuffling)));
    }
    assert.deepEqual(orders[0], orders[1]);
    assert.deepEqual(orders[0].toSorted(), model.toSorted());
  }
});

test("cancels at any moment lose no element", async () => {
  const context = eager(device, "background", { account: unlimited() });
  const source = await counting(context, 40);
  const shuffling = { bufferSize: 7, seed: "0", reshuffle: false };
  const recipe = batch(skip(repeat(shuffle(source.recipe, shuffling), 2), 3), 5, false);
  const passes = [];
  for (const rate of [0, 0.3]) {
    const iterator = new DatasetIterator(context, source.derive(context.account, recipe));
    const { uniform } = seeded(1);
    const reason = new StatusError("CANCELLED", "");
    const throwIfAborted = () => assert.ok(uniform() >= rate, reason);
    const values = [];
    for (let group = null; !group?.isLast; ) {
      group = await iterator
        .next(3, { reason, throwIfAborted })
        .catch((error) => assert.equal(error, reason));
      for (const [each] of group?.elements ?? []) values.push(await valuesOf(context, each));
    }
    passes.push(values);
  }
  assert.equal(passes[0].flat().length, 77);
  assert.deepEqual(passes[1], passes[0]);
});

test("a save that stops at any write leaves the old dataset or the new", async (t) => {
  const { recipe } = await counting(eager(), 9);
  const outcomes = [];
  for (const allowed of range(5)) {
    const { files } = copyOf(t, "tensorflow/nested");
    const versions = [await read(files, ""), await elementsOf(recipe)].map(String);
    let writes = 0;
    const dying = Object.create(files);
    dying.locking = (uri, signal, change) => files.locking(uri, signal, () => change(dying));
    for (const method of ["writing", "remove"]) {
      dying[method] = async (...args) => {
        if (writes++ >= allowed) throw new StatusError("RESOURCE_EXHAUSTED", "the disk is full");
        return files[method](...args);
      };
    }
    const pass = new Pass(unlimited(), never);
    await saveDataset(dying, "", recipe, pass, { compression: null }).catch((error) =>
      assert.match(error.message, /disk is full/),
    );
    outcomes.push(versions.indexOf(`${await read(files, "")}`));
  }
  assert.deepEqual(outcomes, [0, 0, 0, 1, 1]);
});

test("a dataset is read from a web server, which has no listing", async (t) => {
  const remote = volumeOn(await serve(t, staticFiles(fixtures)));
  for (const name of ["tensorflow/sharded", "ours/snappy"])
    assert.deepEqual(await read(remote, name), await read(volumeOn(fixtures), name));
  await assert.rejects(read(remote, "tensorflow/checkpointed"), /cannot list/);
});
