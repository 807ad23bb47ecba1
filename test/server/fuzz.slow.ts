// Seeded fuzzers against a real server. FUZZ_SEED and FUZZ_SCALE try other, and more, cases.

import assert from "node:assert/strict";
import test from "node:test";
import { pack, unpack } from "msgpackr";
import "../../src/ops/index.ts";
import { allOps } from "../../src/ops/registry.ts";
import { exampleOf } from "../../src/server/docs/examples.ts";
import { scratchFolder, seeded } from "../support.ts";
import { eventually, spawnServer } from "./support.ts";

const seed = Number(process.env.FUZZ_SEED ?? 1);
const scale = Number(process.env.FUZZ_SCALE ?? 1);
const hangMs = 30_000;

const numbers = [
  0,
  1,
  2,
  3,
  -1,
  -2,
  5,
  33,
  0.5,
  -0.5,
  1e4,
  1e9,
  2 ** 31,
  2 ** 53 - 1,
  -(2 ** 53) + 1,
  1e300,
];
const words = [
  "",
  "float32",
  "int64",
  "bool",
  "SAME",
  "NaN",
  "-Infinity",
  "__proto__",
  "constructor",
  "a,b->",
  "9".repeat(30),
  "\0\ud800",
];
const shapes = [[], [0], [1], [2], [2, 2], [0, 2], [2, 0], [1, 1, 2], [2, 1, 2, 2]];

function oddValue(random, depth = 0) {
  const { pick, below } = random;
  const some = () => Array.from({ length: below(4) }, () => oddValue(random, depth + 1));
  const makers = [
    ...Array(4).fill(() => pick(numbers)),
    () => pick(words),
    () => pick([null, true, false]),
    () => Array.from({ length: below(4) }, () => pick(numbers)),
    some,
    () =>
      Object.fromEntries(
        some().map((value) => [
          pick(["attrs", "dtype", "shape", "int", "float", "outputs", "length", "toString"]),
          value,
        ]),
      ),
  ];
  return pick(depth < 2 ? makers : makers.slice(0, -2))();
}

function oddTensor({ pick }) {
  const [shape, dtype] = [pick(shapes), pick(["float32", "float32", "int64", "bool"])];
  const values = {
    float32: [0, -1.5, 2, "NaN", "Infinity"],
    int64: [0, 1, -1, 2, 2 ** 40],
    bool: [true, false],
  }[dtype];
  return {
    dtype,
    shape,
    data: Array.from({ length: shape.reduce((a, b) => a * b, 1) }, () => pick(values)),
  };
}

/** Changes, drops or repeats one part, at any depth. */
function mutated(value, random) {
  const { below, pick } = random;
  const keys = typeof value === "object" && value !== null ? Object.keys(value) : [];
  if (keys.length === 0 || below(8) === 0)
    return typeof value === "number" && below(2) ? below(40) : oddValue(random);
  const key = pick(keys);
  if (!Array.isArray(value)) return { ...value, [key]: mutated(value[key], random) };
  const changed =
    below(6) > 0 ? [mutated(value[key], random)] : pick([[], [value[key], value[key]]]);
  return value.toSpliced(Number(key), 1, ...changed);
}

async function fuzzed(t, body) {
  const flags = ["--memory-limit", "64M", "--log-level", "error", "--storage", scratchFolder(t)];
  const server = await spawnServer(t, flags, ["--max-old-space-size=1024"]);
  t.after(() => server.child.kill("SIGKILL"));
  const failures = [];
  const post = async (path, bytes, shown) => {
    const headers = { "content-type": "application/msgpack" };
    const request = { method: "POST", headers, body: bytes, signal: AbortSignal.timeout(hangMs) };
    const reply = await fetch(server.url + path, request).catch((error) =>
      assert.fail([...failures, `${error.message}: ${path} ${JSON.stringify(shown)}`].join("\n")),
    );
    const { error, results = [] } = unpack(Buffer.from(await reply.arrayBuffer()));
    const fault =
      reply.status >= 500 ? error : results.find((result) => result.error?.code === "INTERNAL");
    if (fault)
      failures.push(
        `${JSON.stringify(fault)}: ${path} ${JSON.stringify((Array.isArray(shown) && shown[fault.at]) || shown)}`,
      );
    return reply.ok && results.every((result) => !result.error);
  };
  await body(server, post, seeded(seed));
  assert.deepEqual(failures, []);
  for (const held of ["memory_bytes", "handles", "sessions"])
    await eventually(async () => (await server.metric(`tensorwire_${held}`)) === 0);
}

test("no attrs or inputs give an op a crash, a hang or a 5xx", (t) =>
  fuzzed(t, async (_, post, random) => {
    let accepted = 0;
    for (const op of allOps()) {
      const example = exampleOf(op) ?? { inputs: {}, attrs: {} };
      const [inputs, attrs] = [op.inputs.map(({ name }) => name), Object.keys(op.attrs)];
      for (let round = 0; round < scale * (3 + 5 * attrs.length); round++) {
        const request = structuredClone(example);
        for (let changes = 1 + random.below(2); changes > 0; changes--) {
          const [input, attr] = [random.pick(inputs), random.pick(attrs)];
          if (attr && random.below(4) > 0)
            request.attrs[attr] = mutated(request.attrs[attr], random);
          else if (input)
            request.inputs[input] =
              random.below(5) > 0 ? oddTensor(random) : mutated(request.inputs[input], random);
        }
        accepted += Number(await post(`/v1/ops/${op.name}`, pack(request), request));
      }
    }
    assert.ok(accepted > 300, `only ${accepted} requests got past the checks`);
  }));

const vector = { dtype: "float32", shape: [2] };
const program = [
  ["tensor", 0, { ...vector, data: [1, 2] }],
  ["variable", 1, 0],
  ["tape", 2, { persistent: true }],
  ["accumulator", 3],
  ["enter", 2],
  ["enter", 3],
  ["watch", 2, 0],
  ["watch_tangent", 3, 0, 0],
  ["at", "fuzz.py:1"],
  ["op", 4, "multiply", [0, { float: 2 }], { prepare: 7 }],
  [7, 5, 1, 3],
  ["trace", 6, [vector]],
  ["op", 7, "add", [6, 1]],
  ["end_trace", 8, [7]],
  ["op", 9, "call", [4], { attrs: { function: 8 }, outputs: 1 }],
  ["op", 10, "cond", [{ bool: true }, 9], { attrs: { if_true: 8, if_false: 8 } }],
  ["tangents", 11, 3, [9]],
  ["exit", 3],
  ["exit", 2],
  ["gradient", 12, 2, [10], [0, 1], { unconnected: "zero", output_gradients: [null] }],
  ["assign", 1, 12],
  ["in", 1, ["op", 14, "nonzero", [5], { outputs: null }]],
  ["profile"],
  ["draw", 8, "dot", ["x"]],
  ["publish", 8, "f", { inputs: ["x"], outputs: { fields: { y: 0 } }, overwrite: true }],
  ["free", 4, 5],
  ["end_profile"],
  ["summarize", 12, { statistics: true }],
  ["describe", 1],
  ["read", 13],
  ["stats"],
  ["sync"],
];

test("no batch gives a crash, a hang, a 5xx or a leak", (t) =>
  fuzzed(t, async ({ open, ask }, post, random) => {
    for (let round = 0; round < scale * 600; round++) {
      const { path } = await open();
      let commands = program;
      for (let changes = Math.min(round, 1 + random.below(4)); changes > 0; changes--)
        commands = mutated(commands, random);
      const bytes = Buffer.from(pack({ sequence: 1, commands }));
      if (round % 3 === 1) bytes[random.below(bytes.length)] = random.below(256);
      const sent = round % 30 === 2 ? bytes.subarray(0, random.below(bytes.length)) : bytes;
      const succeeded = await post(
        `${path}/batches`,
        sent,
        round % 3 === 1 ? bytes.toString("base64") : (commands ?? ""),
      );
      assert.ok(round > 0 || succeeded, "the program itself must be sound");
      assert.equal((await ask("DELETE", path)).http, 200);
    }
  }));
