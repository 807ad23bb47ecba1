import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import yazl from "yazl";
import { isDType } from "../../src/core/dtype.ts";
import { byteSize } from "../../src/core/spec.ts";
import { entryMessage, headerMessage } from "../../src/storage/checkpoints/bundle/entries.ts";
import { parseList } from "../../src/storage/checkpoints/bundle/series.ts";
import { sliceKey } from "../../src/storage/checkpoints/bundle/slices.ts";
import { packStrings } from "../../src/storage/checkpoints/bundle/strings.ts";
import {
  readTable,
  tableOf,
  uint32s,
  varints,
} from "../../src/storage/checkpoints/bundle/table.ts";
import { blaming } from "../../src/storage/checkpoints/checkpoint.ts";
import { Job } from "../../src/storage/checkpoints/job.ts";
import { npyHeader } from "../../src/storage/checkpoints/npy.ts";
import { openCheckpoint } from "../../src/storage/checkpoints/open.ts";
import { maskedCrc } from "../../src/storage/tensorflow/checksum.ts";
import { shapeMessage } from "../../src/storage/tensorflow/messages.ts";
import { compress } from "../../src/storage/tensorflow/snappy.ts";
import { seeded } from "../support.ts";
import { put, volumeOn } from "./support.ts";

const rounds = Number(process.env.PARSER_ROUNDS ?? 150);
const fixtures = "clients/python/tests/stored/fixtures";
const hex = (text) => Buffer.from(text.replaceAll(" ", ""), "hex");
const volume = volumeOn("mem://files");
for (const folder of ["ours", "tensorflow"])
  for (const file of readdirSync(`${fixtures}/${folder}`, { withFileTypes: true }))
    if (file.isFile())
      await put(volume, file.name, readFileSync(`${fixtures}/${folder}/${file.name}`));

const bytesOf = (name) => volume.reading(name, (file) => file.read());

async function filled(tensor, background) {
  const bytes = Buffer.alloc(byteSize(tensor), background);
  await tensor.fill({ view: (at, length) => bytes.subarray(at, at + length) }, new Job());
  return bytes;
}

/** Also shows that no claim gets memory out of proportion, and that every byte is written. */
async function contentsOf(uri) {
  const checkpoint = await openCheckpoint(volume, uri, new Job());
  const read = async (tensor) => {
    await tensor.check?.(new Job());
    if (tensor.dtype === "string") return (await tensor.strings(1 << 20)).map((x) => [...x]);
    if (!isDType(tensor.dtype)) return null;
    assert.ok(byteSize(tensor) < 1 << 24);
    const bytes = await filled(tensor, 0);
    assert.deepEqual(await filled(tensor, 255), bytes);
    return bytes;
  };
  const all = [];
  try {
    for (const x of checkpoint.tensors.values())
      all.push([x.name, x.dtype, x.shape, await read(x).catch(blaming(x.uri, x.name))]);
  } finally {
    await checkpoint.close();
  }
  return all;
}

function mutated(original, { below, pick }) {
  const [bytes, at] = [Buffer.from(original), below(original.length)];
  if (below(5) === 0) return bytes.subarray(0, at);
  if (below(2) === 0) bytes[at] ^= 1 << below(8);
  else bytes.fill(pick([0, 0x39, 0x7f, 0xff]), at, Math.min(bytes.length, at + 1 + below(9)));
  return bytes;
}

const refusals = /DATA_LOSS|NOT_FOUND|INVALID_ARGUMENT|UNIMPLEMENTED|RESOURCE_EXHAUSTED/;

async function outcomeOf(uri) {
  return contentsOf(uri).catch((error) => {
    assert.match(error.code ?? error.stack, refusals, error.stack);
    assert.match(error.message, /^mem:\/\/files\//);
    return error;
  });
}

async function zipOf(members) {
  const zip = new yazl.ZipFile();
  for (const [name, bytes] of members) zip.addBuffer(bytes, name, { mtime: new Date(2000, 0) });
  zip.end({ forceZip64Format: true });
  return Buffer.concat(await zip.outputStream.toArray());
}
await put(volume, "packed.npz", await zipOf([["x.npy", await bytesOf("array.npy")]]));

for (const [uri, file, hasChecksums] of [
  ["bundle", "bundle.index", true],
  ["bundle", "bundle.data-00000-of-00001", true],
  ["partitioned", "partitioned.data-00001-of-00003", true],
  ["arrays.npz", "arrays.npz", true],
  ["packed.npz", "packed.npz", true],
  ["array.npy", "array.npy", false],
  ["one.safetensors", "one.safetensors", false],
  ["model.safetensors.index.json", "model.safetensors.index.json", false],
]) {
  test(`damage to ${file} is refused${hasChecksums ? ", or changes nothing" : " or read safely"}`, async () => {
    const [original, expected, random] = [await bytesOf(file), await contentsOf(uri), seeded(1)];
    let refused = 0;
    for (let round = 0; round < rounds; round++) {
      const bytes = mutated(original, random);
      await put(volume, file, bytes);
      const outcome = await outcomeOf(uri);
      if (outcome instanceof Error) refused++;
      else if (hasChecksums && !outcome.some((row) => row[3] === null))
        assert.deepEqual(outcome, expected, `round ${round}`);
      const isCut = bytes.length < original.length - (file.endsWith(".json") ? 1 : 0);
      if (isCut) assert.equal(outcome.code, "DATA_LOSS", `round ${round}`);
    }
    await put(volume, file, original);
    assert.ok(refused > rounds / 4);
  });
}

/** A table around one block, with true checksums. */
function sealed(block, type = 0) {
  const trailed = (bytes, kind) => [
    bytes,
    hex(`0${kind}`),
    uint32s([maskedCrc(bytes, hex(`0${kind}`))]),
  ];
  const handle = varints(0, block.length);
  const index = Buffer.concat([varints(0, 0, handle.length), handle, uint32s([0, 1])]);
  const footer = Buffer.concat([varints(0, 0, block.length + 5, index.length)], 40);
  return Buffer.concat([
    ...trailed(block, type),
    ...trailed(index, 0),
    footer,
    hex("57fb808b247547db"),
  ]);
}

test("an index that lies under true checksums is read safely, compressed or not", async () => {
  const random = seeded(2);
  for (const prefix of ["partitioned", "strings"]) {
    const [original, expected] = [await bytesOf(`${prefix}.index`), await contentsOf(prefix)];
    const block = original.subarray(
      0,
      original.indexOf(hex("00 00000000 01000000 00 c0f2a1b0").subarray(1)) - 5,
    );
    await put(volume, `${prefix}.index`, sealed(compress(block), 1));
    assert.deepEqual(await contentsOf(prefix), expected);
    for (let round = 0; round < 2 * rounds; round++) {
      const type = round % 4 === 0 ? 1 : 0;
      await put(
        volume,
        `${prefix}.index`,
        sealed(mutated(type ? compress(block) : block, random), type),
      );
      await outcomeOf(prefix);
    }
    await put(volume, `${prefix}.index`, original);
  }
});

test("a table gives back any rows, over several blocks", async () => {
  const { below, pick } = seeded(3);
  const keys = Array.from({ length: 3000 }, () =>
    Array.from({ length: below(12) }, () => pick(["00", "61", "ff"])).join(""),
  );
  const rows = [...new Set(keys)]
    .sort()
    .map((key) => [hex(key), Buffer.alloc(below(900), below(256))]);
  assert.deepEqual(await readTable(tableOf(rows.toReversed()), new Job()), rows);
});

test("strings and slice keys are encoded as TensorFlow's are", () => {
  const packed = packStrings([Buffer.from("a"), Buffer.from("bc")]);
  assert.deepEqual(packed, { bytes: hex("01 02 bf df db 7a 61 62 63"), crc: 0x8536e4e9 });
  const slice = { extent: [{ start: 0 }, { start: 0, length: 1 }] };
  assert.deepEqual(sliceKey(Buffer.from("foo"), slice), hex("00 66 6f 6f 00 01 01 02 80 7f 80 81"));
});

test("a checkpoint file gives back any path, however it is escaped", () => {
  const { below, pick } = seeded(4);
  for (let round = 0; round < rounds; round++) {
    const path = Array.from({ length: 1 + below(8) }, () => pick([..."a7 #:\"'\\\né😀"])).join("");
    const octal = [...Buffer.from(path)].map((x) => `\\${x.toString(8).padStart(3, "0")}`).join("");
    const text = `model_checkpoint_path: ${pick([JSON.stringify(path), `'${octal}'`])}${pick(["\n", "\r\n", ""])}`;
    assert.deepEqual(parseList(Buffer.from(text)).paths, [path]);
    assert.equal(parseList(Buffer.from(text.slice(0, below(24)))).isWhole, false);
  }
});

async function putBundle(header, entry, data) {
  const rows = [
    [hex(""), headerMessage.encode({ num_shards: 1, ...header })],
    [
      Buffer.from("x"),
      entryMessage.encode({ size: data.length, crc32c: maskedCrc(data), ...entry }),
    ],
  ];
  await put(volume, "made.index", tableOf(rows));
  await put(volume, "made.data-00000-of-00001", data);
}

test("a big-endian bundle is swapped, and one from the future is refused", async () => {
  await putBundle({ endianness: 1 }, { dtype: 3 }, hex("00000102"));
  assert.deepEqual(await contentsOf("made"), [["x", "int32", [], hex("02010000")]]);
  await putBundle({ version: { producer: 9, min_consumer: 2 } }, { dtype: 3 }, hex("00000102"));
  await assert.rejects(contentsOf("made"), { code: "INVALID_ARGUMENT" });
});

test("absurd sizes are refused before memory is taken", async () => {
  const spec = { dtype: "uint8", shape: [2 ** 40] };
  const header = Buffer.from(
    `{"x":{"dtype":"U8","shape":[${2 ** 40}],"data_offsets":[0,${2 ** 40}]}}`,
  );
  await put(volume, "a.safetensors", Buffer.concat([uint32s([header.length, 0]), header]));
  await put(volume, "b.safetensors", hex("ffffffffffffff7f 7b7d"));
  await put(volume, "c.npy", npyHeader(spec));
  await put(volume, "d.npz", await zipOf([["x.npy", npyHeader(spec)]]));
  await putBundle({}, { dtype: 4, shape: shapeMessage(spec.shape), size: 2 ** 40 }, hex("00"));
  for (const uri of ["a.safetensors", "b.safetensors", "c.npy", "d.npz", "made"])
    await assert.rejects(contentsOf(uri), { code: "DATA_LOSS" }, uri);
});
