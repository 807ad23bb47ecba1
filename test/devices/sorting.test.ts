import assert from "node:assert/strict";
import test from "node:test";
import { CpuDevice } from "../../src/devices/cpu/device.ts";
import { argsort, nonzero, sort, topK, uniqueCounts } from "../../src/ops/index.ts";
import { device, eager, run, seeded, targets, tensor, unclaimed, valuesOf } from "../support.ts";

const range = (length) => Array.from({ length }, (_, at) => at);

const edges = {
  float32: [0, -0, NaN, Infinity, -Infinity, 2 ** -149],
  float64: [0, -0, NaN, Infinity, -Infinity, -(2 ** -1074)],
  int32: [0, 2 ** 31 - 1, -(2 ** 31)].map(BigInt),
  uint64: [0n, 2n ** 63n, 2n ** 64n - 1n],
};

function drawn(dtype, count, seed) {
  const { below, pick } = seeded(seed);
  const spread = pick([5, 1000, 1 << 20]);
  const plain = () =>
    dtype.startsWith("float") ? (below(spread) - spread / 2) / 8 : BigInt(below(spread));
  return range(count).map(() => (below(20) === 0 ? pick(edges[dtype]) : plain()));
}

/** JavaScript's sort is stable. */
function orderOf(row, { descending, nanFirst }) {
  const rank = row.map((x) => (Number.isNaN(x) ? (nanFirst ? -1 : 1) : 0));
  const compare = (a, b) => (a < b ? -1 : Number(a > b)) * (descending ? -1 : 1);
  return range(row.length).sort((a, b) => rank[a] - rank[b] || compare(row[a], row[b]));
}

/** Large arrays would take minutes to show as a difference. */
function assertSame(got, expected, label) {
  assert.equal(got.length, expected.length, label);
  const at = expected.findIndex((each, index) => !Object.is(each, got[index]));
  assert.equal(at, -1, `${label}: ${got[at]} for ${expected[at]} at ${at}`);
}

function caseOf(dtype, rows, length, seed, direction, kept = length) {
  const values = drawn(dtype, rows * length, seed);
  const orders = range(rows).map((row) =>
    orderOf(values.slice(row * length, (row + 1) * length), direction).slice(0, kept),
  );
  const inOrder = orders.flatMap((order, row) => order.map((at) => values[row * length + at]));
  const label = `${dtype} [${rows}, ${length}], ${kept} kept`;
  const upload = (context) => tensor(context, [rows, length], values, dtype);
  return { upload, inOrder, positions: orders.flat().map(BigInt), label, kept, ...direction };
}

const dtypes = Object.keys(edges);
const sorts = dtypes.flatMap((dtype, at) =>
  [
    [70, 3],
    [3, 64],
    [5, 333],
    [1 + (at % 2), 16384 * (4 - at) + 7 * at],
  ].map(([rows, length], seed) =>
    caseOf(dtype, rows, length, at + seed, { descending: (at + seed) % 2 === 0 }),
  ),
);
const selections = [
  ["float32", 4, 1000, 1],
  ["float32", 3, 5001, 500],
  ["float32", 2, 20_000, 17_000],
  ["float32", 1, (1 << 18) + 9, 50],
  ["float64", 3, 3000, 200],
].map(([dtype, rows, length, k], seed) =>
  caseOf(dtype, rows, length, seed, { descending: true, nanFirst: true }, k),
);

const contexts = [
  ...targets.map(({ name, toolchain }) => [
    name,
    async () => eager(await CpuDevice.open({ toolchain }), "never"),
  ]),
  ["the primitives that all devices have", unclaimed],
];

/** Dtypes differ only in their keys, so one instruction set tries them all. */
const isCommon = ({ label }) => /^float32|^float64 \[5,/.test(label);

for (const [index, [name, open]] of contexts.entries()) {
  const chosen = (cases) => (index === 0 ? cases : cases.filter(isCommon));
  test(`sorts and selections are stable, through ties, zeros and NaNs, on ${name}`, async () => {
    const context = await open();
    const read = (body) => valuesOf(context, run(context, body));
    for (const { upload, descending, inOrder, positions, label } of chosen(sorts)) {
      const x = upload(context);
      assertSame(await read(() => sort(x, { descending })), inOrder, label);
      assertSame(await read(() => argsort(x, { descending })), positions, label);
    }
    for (const { upload, kept, positions, label } of chosen(selections)) {
      const x = upload(context);
      assertSame(await read(() => topK(x, { k: kept })[1]), positions, label);
    }
  });
}

test("true positions and counts are cut or padded to a size, across tiles", async () => {
  const context = eager(device, "never");
  const read = (body) => valuesOf(context, run(context, body));
  const { below } = seeded(3);
  const values = range(13_000).map(() => Math.max(0, below(9000) - 3000));
  const x = tensor(context, [values.length], values);
  const positions = range(values.length).filter((at) => values[at] !== 0);
  const counts = new Map();
  for (const value of Float32Array.from(values).sort())
    counts.set(value, 1n + (counts.get(value) ?? 0n));
  for (const size of [1, 4000, positions.length, 20_000]) {
    const fitted = (all) => range(size).map((at) => all[at] ?? 0);
    const counted = (part) => read(() => uniqueCounts(x, { size })[part]);
    assertSame(await read(() => nonzero(x, { size })[0]), fitted(positions).map(BigInt), "nonzero");
    assertSame(await counted(0), fitted([...counts.keys()]), "values");
    assertSame(await counted(1), fitted([...counts.values()]).map(BigInt), "counts");
  }
});
