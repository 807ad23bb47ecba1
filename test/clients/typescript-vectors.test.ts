import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import test from "node:test";
import { decode } from "@msgpack/msgpack";
import { run } from "../../clients/typescript/src/dispatch.ts";
import * as tw from "../../clients/typescript/src/node.ts";
import { open } from "./support.ts";

const vectors = JSON.parse(readFileSync("api/wire-vectors.json", "utf8"));
const hex = (array) =>
  Buffer.from(array.buffer, array.byteOffset, array.byteLength).toString("hex");

function scalar(kind, value) {
  if (kind.startsWith("complex")) return { re: Number(value[0]), im: Number(value[1]) };
  if (kind === "bool") return value;
  return kind.includes("int") ? BigInt(value) : Number(value);
}

const elements = ({ dtype, data }) => data.map((value) => scalar(dtype, value));
const upload = (json) => tw.asarray(elements(json), { dtype: json.dtype, shape: json.shape });

/** The bytes that the server holds, which for half floats are not what a read gives. */
async function held(tensor) {
  const { session } = tensor;
  return hex((await session.channel.ask({ command: ["read", tensor.idIn(session, "read")] })).data);
}

test("each tensor vector goes up as its bytes, and comes back as its values", async (t) => {
  await open(t);
  for (const { name, json, bytes } of vectors.tensors) {
    const tensor = upload(json);
    assert.equal(await held(tensor), bytes, name);
    assert.deepEqual(await tensor.spec(), { dtype: json.dtype, shape: json.shape }, name);
    const narrow = /int(8|16|32)/.test(json.dtype);
    const expected = narrow ? json.data : elements(json);
    assert.deepEqual([await tensor.array()].flat(Infinity), expected, name);
    if (!json.dtype.endsWith("float16")) assert.equal(hex(await tensor.data()), bytes, name);
  }
});

test("each scalar vector rounds once, in a new op and in a prepared one", async (t) => {
  await open(t);
  for (const { name, json, dtype, bytes } of [...vectors.scalars, ...vectors.scalars]) {
    const operand = scalar(...Object.entries(json)[0]);
    assert.equal(await held(tw.where(true, operand, tw.zeros([], { dtype }))), bytes, name);
  }
});

test("each error vector has its code and reason", async (t) => {
  await open(t);
  for (const { op, inputs, attrs, error } of vectors.errors) {
    const operands = inputs.map((input) => (input.dtype ? upload(input) : input));
    await assert.rejects(run(op, operands, attrs).data(), { name: "TensorwireError", ...error });
  }
});

test("each batch vector passes through the client's encoder and decoder", async (t) => {
  for (const { name, msgpack, read } of vectors.batches) {
    const { channel } = await open(t);
    const results = await channel.link.run(decode(Buffer.from(msgpack, "hex")));
    assert.deepEqual(
      results.filter(({ error }) => error),
      [],
      name,
    );
    const { data, ...spec } = results.at(-1).value;
    assert.deepEqual({ ...spec, data: read.json.data }, read.json, name);
    assert.equal(hex(data), read.bytes, name);
  }
});
