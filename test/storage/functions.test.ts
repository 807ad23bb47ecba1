import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import "../../src/ops/index.ts";
import { MemoryAccount } from "../../src/runtime/memory-account.ts";
import { decodeInputs, wantedOutputs } from "../../src/server/serving/inference-messages.ts";
import { PublishedFunctions } from "../../src/server/serving/published.ts";
import { SharedFunctions } from "../../src/server/serving/shared.ts";
import { writeGraphs } from "../../src/storage/functions/graph-text.ts";
import { nested, parseNesting, resultNames } from "../../src/storage/functions/results.ts";
import { FunctionStore } from "../../src/storage/functions/store.ts";
import { device, eager, seeded } from "../support.ts";
import { put, unlessRefused, unlimited, volumeOn } from "./support.ts";

const stored = readFileSync("clients/python/tests/fixtures/published/format-1.twfn");
const headerEnd = 12 + stored.readUInt32LE(8);
const header = JSON.parse(`${stored.subarray(12, headerEnd)}`);

/** The stored function under another header, with a true checksum. */
function sealed(changed) {
  const start = Buffer.concat([stored.subarray(0, 12), Buffer.from(JSON.stringify(changed))]);
  start.writeUInt32LE(start.length - 12, 8);
  const digest = createHash("sha256").update(start).digest();
  return Buffer.concat([start, digest, stored.subarray(headerEnd + 32)]);
}

function serving(account = unlimited()) {
  const owner = { functions: new FunctionStore(volumeOn("mem://bucket")) };
  const sessions = { newContext: () => eager(device, "background", { account }) };
  const functions = new PublishedFunctions(
    sessions,
    new SharedFunctions(() => owner.functions),
    1000,
  );
  return {
    place: (name, bytes) =>
      put(owner.functions.files, `.tensorwire/functions/${name}/1.twfn`, bytes),
    find: (name, caller = owner) => functions.using(caller, name, undefined, (found) => found),
  };
}

const oddValues = [
  ...[null, true, -1, 0, 1, 3, 0.5, 2 ** 40, "", "x", "add", "bool", "__proto__", "constructor"],
  ...[[], [0], [[]], {}, { length: 2 ** 31 }, { graph: 0 }, { graph: 99 }, { fields: "x" }],
  ...[{ int: "x" }, { float: [] }, { tensor: {} }, { value: {} }],
];

/** A copy with one part, at any depth, replaced or taken out. */
function mutated(value, { below, pick }) {
  const copy = structuredClone(value);
  const placesIn = (part) =>
    typeof part === "object" && part !== null
      ? Object.keys(part).flatMap((key) => [[part, key], ...placesIn(part[key])])
      : [];
  const [holder, key] = pick(placesIn(copy));
  if (below(6) > 0) holder[key] = structuredClone(pick(oddValues));
  else if (Array.isArray(holder)) holder.splice(key, 1);
  else delete holder[key];
  return copy;
}

test("graphs that are read are written back as they were", async () => {
  const { place, find } = serving();
  await place("f", sealed(header));
  // An attr that is newer than the file gets its default.
  const expected = structuredClone(header.graphs);
  for (const node of expected.flatMap(({ nodes }) => nodes))
    if (node[0] === "matmul") node[2].dtype = null;
  assert.deepEqual(writeGraphs((await find("f")).definition.graph), expected);
});

test("a header that lies under a true checksum is data loss, or a whole function", async () => {
  const [random, rounds] = [seeded(1), 300];
  let refused = 0;
  for (let round = 0; round < rounds; round++) {
    const { place, find } = serving();
    await place("f", sealed(mutated(header, random)));
    const found = await find("f").catch((error) => {
      assert.match(`${error.code}`, /DATA_LOSS|RESOURCE_EXHAUSTED/, error.stack);
      assert.match(error.message, /^mem:\/\/bucket\/.*1\.twfn: /);
      refused++;
    });
    if (found) assert.equal(resultNames(found.definition.nesting).length, found.outputs.length);
  }
  assert.ok(refused > rounds / 2 && refused < rounds, `${refused}`);
});

test("a part of the wrong type is refused before it is used", async () => {
  const { place, find } = serving();
  const tensor = { dtype: "uint8", shape: [1], base64: { length: 2 ** 31 } };
  for (const [name, graph] of Object.entries({
    absurd: { parameters: [], nodes: [["constant", [], { value: { tensor } }, "float32"]] },
    unlisted: { parameters: [], nodes: [], outputs: "" },
  })) {
    await place(name, sealed({ inputs: [], outputs: [], graphs: [graph] }));
    await assert.rejects(find(name), { code: "DATA_LOSS", message: /in the place of a/ });
  }
});

test("any nesting names each result once, and one that lies is refused", () => {
  const random = seeded(2);
  for (let round = 0; round < 1000; round++) {
    let count = 0;
    const pair = (depth) => {
      const kind = depth === 0 ? 2 + random.below(2) : random.below(depth < 4 ? 4 : 2);
      if (kind === 0) return [count, `result ${count++}`];
      if (kind === 1) return [{ value: null }, null];
      const keys = ["value", "fields", "__proto__"].slice(random.below(3));
      const parts = keys.map(() => pair(depth + 1));
      const side = (at) => parts.map((part) => part[at]);
      const keyed = (at) => Object.fromEntries(keys.map((key, i) => [key, parts[i][at]]));
      return kind === 2 ? [side(0), side(1)] : [{ fields: keyed(0) }, keyed(1)];
    };
    const [given, expected] = pair(0);
    const results = Array.from({ length: count }, (_, at) => `result ${at}`);
    assert.deepEqual(nested(parseNesting(given, count), results), expected);
    assert.equal(new Set(resultNames(parseNesting(given, count))).size, count);
    assert.throws(() => parseNesting(given, count + 1), /leaves out 1/);
    const changed = unlessRefused(() => parseNesting(mutated(given, random), count));
    if (changed === null) continue;
    const text = JSON.stringify(nested(changed, results));
    assert.deepEqual((text.match(/result \d+/g) ?? []).sort(), results.toSorted());
  }
});

test("an inference request that is changed anywhere is refused, or takes each byte once", () => {
  const random = seeded(3);
  const binary = Buffer.from("0100020007", "hex");
  const request = {
    inputs: [
      { name: "a", datatype: "INT16", shape: [2], parameters: { binary_data_size: 4 } },
      { name: "b", datatype: "FP32", shape: [1, 1], data: [[1]] },
      { name: "c", datatype: "UINT8", shape: [], parameters: { binary_data_size: 1 } },
    ],
    outputs: [{ name: "y", parameters: { binary_data: false } }, { name: "x" }],
    parameters: { binary_data_output: true },
  };
  const { a, b, c } = decodeInputs(request, binary);
  assert.deepEqual([a.values(), b.values(), c.values()], [[1n, 2n], [1], [7n]]);
  assert.deepEqual(wantedOutputs(request, ["x", "y"]), [
    { name: "y", at: 1, isBinary: false },
    { name: "x", at: 0, isBinary: true },
  ]);
  let refused = 0;
  for (let round = 0; round < 3000; round++) {
    const changed = mutated(request, random);
    const tensors = unlessRefused(() => decodeInputs(changed, binary));
    const wanted = unlessRefused(() => wantedOutputs(changed, ["x", "y"]));
    if (!tensors || !wanted) {
      refused++;
      continue;
    }
    const taken = changed.inputs.filter(({ parameters }) => parameters?.binary_data_size);
    assert.deepEqual(Buffer.concat(taken.map(({ name }) => tensors[name].bytes)), binary);
    assert.equal(new Set(wanted.map(({ at }) => at)).size, wanted.length);
  }
  assert.ok(refused > 1500 && refused < 3000, `${refused}`);
  const twice = { outputs: [{ name: "x" }, { name: "x" }] };
  assert.throws(() => wantedOutputs(twice, ["x", "y"]), /asked for twice/);
});

test("a function makes room for itself, in a root that is a whole bucket too", async () => {
  const measured = unlimited();
  const first = serving(measured);
  await first.place("f", stored);
  await first.find("f");
  const { place, find } = serving(new MemoryAccount("the limit", measured.used));
  for (const name of ["f", "g"]) {
    await place(name, stored);
    assert.equal((await find(name)).version, 1);
  }
});

test("another tenant hears neither of near names nor of a private function's damage", async () => {
  const { place, find } = serving();
  await place("scorer", Buffer.concat([stored.subarray(0, -1), Buffer.from([~stored.at(-1)])]));
  await assert.rejects(find("scorr"), /did you mean "scorer"/);
  await assert.rejects(find("red:scorr", {}), /"red:scorr"; GET/);
  await Promise.all([
    assert.rejects(find("scorer"), { code: "DATA_LOSS" }),
    assert.rejects(find("red:scorer", {}), { code: "NOT_FOUND" }),
  ]);
});
