/** The special forms of fused and indexing kernels, against plain JavaScript. */

import assert from "node:assert/strict";
import test from "node:test";
import { integerRange } from "../../src/core/dtype.ts";
import { elementCount } from "../../src/core/shape.ts";
import { CpuDevice } from "../../src/devices/cpu/device.ts";
import * as ops from "../../src/ops/index.ts";
import { eager, run, seeded, targets, tensor, valuesOf } from "../support.ts";

const range = (length) => Array.from({ length }, (_, at) => at);

/** Large arrays would take minutes to show as a difference. */
function assertSame(got, expected, label) {
  assert.equal(got.length, expected.length, label);
  const at = expected.findIndex((each, index) => !Object.is(each, got[index]));
  assert.equal(at, -1, `${label}: ${got[at]} for ${expected[at]} at ${at}`);
}

/** Declares a test on each instruction set. Only the best gets the cases after the first `common`. */
function onEachTarget(title, cases, common, check) {
  for (const [index, { name, toolchain }] of targets.entries()) {
    if (index > 0 && common === 0) continue;
    test(`${title}, on ${name}`, async () => {
      const context = eager(await CpuDevice.open({ toolchain }), "always");
      const read = (body) => valuesOf(context, run(context, body));
      const make = (...args) => tensor(context, ...args);
      for (const each of index === 0 ? cases : cases.slice(0, common))
        await check(each, make, read);
    });
  }
}

const permutations = [
  ["float32", [2, 300, 131], [0, 2, 1]],
  ["float32", [2, 1031, 3], [0, 2, 1]],
  ["float32", [21, 3, 17], [2, 1, 0]],
  ["uint8", [2, 1031, 7], [0, 2, 1]],
  ["float64", [3, 8, 37], [0, 2, 1]],
];

onEachTarget("axes are permuted", permutations, 2, async ([dtype, shape, axes], make, read) => {
  const values = range(elementCount(shape)).map((at) => (dtype === "uint8" ? at % 251 : at));
  const strides = shape.map((_, axis) => elementCount(shape.slice(axis + 1)));
  const places = axes.reduce(
    (starts, axis) => starts.flatMap((at) => range(shape[axis]).map((i) => at + i * strides[axis])),
    [0],
  );
  const x = make(shape, values, dtype);
  const got = await read(() => ops.reshape(ops.permuteDims(x, { axes }), { shape: [-1] }));
  assertSame(
    got.map(Number),
    places.map((at) => values[at]),
    `${dtype} ${shape}`,
  );
});

onEachTarget("narrow rows are summed in order", [13, 3, 8], 1, async (width, make, read) => {
  const { uniform } = seeded(width);
  const values = range(250 * width).map(() => Math.fround(uniform()));
  const x = make([250, width], values);
  const sums = range(width).map((column) =>
    range(250).reduce((sum, row) => Math.fround(sum + values[row * width + column]), 0),
  );
  assertSame(await read(() => ops.sum(x, { axis: [0] })), sums, `width ${width}`);
});

onEachTarget(
  "long lists of indices are checked and followed",
  [1, 3],
  1,
  async (width, make, read) => {
    const { below } = seeded(width);
    const table = make([50, width], range(50 * width));
    const indices = range(8192 + 21).map(() => below(100) - 50);
    const taken = (list) => {
      const given = make([list.length], list.map(BigInt), "int64");
      return read(() => ops.take(table, given, { axis: 0 }));
    };
    const rows = indices.flatMap((at) => range(width).map((i) => ((at + 50) % 50) * width + i));
    assertSame(await taken(indices), rows, `width ${width}`);
    await assert.rejects(
      taken(indices.with(4003, -51).with(4004, 50)),
      /index -51 is out of range/,
    );
  },
);

const integers = ["int32", "int64", "uint32", "uint64", "int16"];

onEachTarget("integers divide as in Python", integers, 2, async (dtype, make, read) => {
  const [least, greatest] = integerRange(dtype);
  const wrap = (x) => ((x - least) & (greatest - least)) + least;
  const near = (x) => [x - 1n, x, x + 1n, 1n - x, -x, -1n - x];
  const sizes = [1n, 7n, 2n ** 15n, 3n ** 19n, 2n ** 31n, 2n ** 50n - 1n, 2n ** 53n, greatest];
  const edges = sizes.flatMap(near).map(wrap);
  const pairs = edges.flatMap((a) => edges.map((b) => [a, b]));
  const quotients = pairs.map(([a, b]) =>
    b === 0n ? 0n : a / b - BigInt(a % b !== 0n && a < 0n !== b < 0n),
  );
  const [a, b] = [0, 1].map((side) =>
    make(
      [pairs.length],
      pairs.map((pair) => pair[side]),
      dtype,
    ),
  );
  assertSame((await read(() => ops.floorDivide(a, b))).map(BigInt), quotients.map(wrap), dtype);
});

onEachTarget(
  "each float16 is kept, and a tie goes to the even one",
  [0],
  1,
  async (_, make, read) => {
    const fromBits = (bits) =>
      bits < 1024 ? bits * 2 ** -24 : (1024 + (bits % 1024)) * 2 ** ((bits >> 10) - 25);
    const rounded = (bits) => (bits < 0x7c00 ? fromBits(bits) : Infinity);
    const cases = range(0x7c00).flatMap((bits) => [
      [-fromBits(bits), -fromBits(bits)],
      [(fromBits(bits) + fromBits(bits + 1)) / 2, rounded(bits + (bits % 2))],
    ]);
    cases.push([NaN, NaN], [-Infinity, -Infinity], [2 ** -149, 0]);
    const [given, expected] = [0, 1].map((side) => cases.map((each) => each[side]));
    const x = make([given.length], given);
    const through = (dtype, y) => ops.astype(y, { dtype });
    assertSame(await read(() => through("float32", through("float16", x))), expected, "float16");
  },
);

onEachTarget("a power is within an ulp, beside special ones", [0], 1, async (_, make, read) => {
  const { uniform, pick } = seeded(2);
  const specials = [0, -0, -2, -3, 0.5, Infinity, -Infinity, NaN, 2 ** -140, 3e38];
  const draw = (plain) =>
    range(5000).map((at) => Math.fround(at < 2000 && uniform() < 0.3 ? pick(specials) : plain()));
  const [xs, ys] = [draw(() => 2 ** (40 * uniform() - 20)), draw(() => 20 * uniform() - 10)];
  const [x, y] = [xs, ys].map((each) => make([each.length], each));
  for (const [at, got] of (await read(() => ops.pow(x, y))).entries()) {
    const exact = xs[at] ** ys[at];
    const isNear = Math.abs(got - exact) <= Math.max(2 ** -149, Math.abs(exact) * 2 ** -23);
    const isRight = Object.is(got, Math.fround(exact)) || (exact !== 0 && isNear);
    assert.ok(isRight, `${xs[at]} ** ${ys[at]} is ${got}`);
  }
});

onEachTarget(
  "the first extreme of a long row is found",
  ["argmax", "argmin"],
  0,
  async (op, make, read) => {
    const [length, sign] = [3 * 2048 + 5, op === "argmax" ? 1 : -1];
    const planted = [
      [0, { 0: 9, [length - 1]: 9 }],
      [length - 1, { [length - 1]: Infinity }],
      [4200, { 4200: 9, 6147: 9 }],
      [2048, { 5: Infinity, 2048: NaN, 6148: NaN }],
      [7, { 7: -0, 3000: 0 }],
    ];
    const rows = planted.map(([, peaks]) =>
      range(length).map((at) => sign * (peaks[at] ?? -1 - at)),
    );
    const x = make([rows.length, length], rows.flat());
    const expected = planted.map(([at]) => BigInt(at));
    assertSame(await read(() => ops[op](x, { axis: 1 })), expected, op);
  },
);
