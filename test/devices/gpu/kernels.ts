/** Programs large enough to cross the tiles, blocks and runs of every kernel generator. */

import * as ops from "../../../src/ops/index.ts";
import { below } from "./support.ts";

const exact = { tolerance: 0 };
const anyWord = (random) =>
  BigInt.asIntN(64, BigInt(random.below(2 ** 31)) * 0x9e3779b97f4a7c15n) >>
  BigInt(random.below(64));

export const programs = {
  "broadcasts and transposes": [
    [[[7, 33, 5]], [[5, 1, 7]], [[]]],
    (x, y, z) => ops.add(ops.multiply(ops.tanh(x), ops.permuteDims(y, { axes: [2, 1, 0] })), z),
  ],
  "bools and halves at odd offsets": [
    [[[3, 101]], [[3, 7], "float16"]],
    (x, y) => [
      ops.concat([ops.less(x, 0), ops.less(y, 0)], { axis: 1 }),
      ops.concat([y, ops.negative(y)], { axis: 1 }),
    ],
    exact,
  ],
  "identities that fail for special values": [
    [[[6], "float32", (_, at) => [0, 1, 1e30, Infinity, -Infinity, Number.NaN][at]]],
    (x) => [
      ...["subtract", "divide", "equal", "lessEqual", "maximum"].map((op) => ops[op](x, x)),
      ops.subtract(ops.add(ops.isinf(x), x), x),
      ops.add(ops.negative(x), x),
      ops.softmax(ops.reshape(x, { shape: [-1, 1] }), { axis: [1] }),
      ops.logicalNot(ops.less(x, 1)),
    ],
    exact,
  ],
  "64-bit integers": [
    [
      [[999], "int64", anyWord],
      [[999], "int64", anyWord],
      [[999], "int64", below(70)],
    ],
    (x, y, n) => [
      ...["add", "subtract", "multiply", "floorDivide", "remainder", "less"].map((op) =>
        ops[op](x, y),
      ),
      ops.bitwiseLeftShift(x, n),
      ops.bitwiseRightShift(x, n),
      ops.astype(x, { dtype: "float32" }),
      ops.astype(ops.astype(x, { dtype: "float32" }), { dtype: "int64" }),
    ],
    exact,
  ],
  "reductions along, across and in blocks": [
    [[[3, 9001]], [[5, 700, 9]]],
    (x, y) => [
      ops.sum(x, { axis: [1] }),
      ops.max(y, { axis: [1] }),
      ops.sum(y),
      ops.argmax(x, { axis: 1 }),
    ],
  ],
  "rows of several passes": [
    [[[70, 3]], [[9, 37]], [[5, 1500]]],
    (...xs) =>
      xs.flatMap((x) => {
        const mean = ops.mean(x, { axis: [-1], keepdims: true });
        return [mean, ops.softmax(ops.square(ops.subtract(x, mean)), { axis: [-1] })];
      }),
  ],
  "matmuls of every layout": [
    [[[2, 70, 37]], [[2, 37, 67]], [[15, 37]]],
    (a, b, c) => [
      ops.matmul(a, b),
      ops.matmul(c, b),
      ops.matmul(ops.matrixTranspose(b), ops.matrixTranspose(c)),
    ],
  ],
  "a matmul with an epilogue": [
    [[[131, 20]], [[20, 130]], [[130]]],
    (a, b, bias) => {
      const product = ops.matmul(a, b);
      return [product, ops.relu(ops.add(product, bias))];
    },
  ],
  "many small matmuls": [[[[40, 3, 5]], [[40, 5, 2]]], (a, b) => ops.matmul(a, b)],
  "a deep matmul": [[[[9, 3000]], [[3000, 5]]], (a, b) => ops.matmul(a, b)],
  convolution: [[[[2, 12, 11, 4]], [[3, 3, 4, 20]]], (x, filters) => ops.conv2d(x, filters, {})],
  "gathers and scatters with repeats": [
    // Whole numbers add up exactly, whether or not a device compensates so short a sum.
    [[[50, 6]], [[300], "int64", below(50)], [[300, 6], "float32", below(1000)]],
    (table, indices, rows) => [
      ops.take(table, indices, { axis: 0 }),
      ops.segmentSum(rows, indices, { num_segments: 50 }),
    ],
    exact,
  ],
  "a scatter's long sums": [
    [
      [[20_000], "int64", below(2)],
      [[20_000, 2], "float32", () => 0.1],
    ],
    (indices, rows) => ops.segmentSum(rows, indices, { num_segments: 2 }),
    { tolerance: 2e-7 },
  ],
  "long scans": [
    [[[2, 1100, 3]], [[5000], "int32", below(1000)]],
    (x, y) => [ops.cumulativeSum(x, { axis: 1 }), ops.cumulativeSum(y, { axis: 0 })],
  ],
  "stable sorts and searches": [
    [[[2, 9001], "int32", below(500)], [[3, 200]], [[300]]],
    (x, y, z) => [ops.argsort(x), ops.sort(y), ops.searchsorted(ops.sort(z), y)],
    exact,
  ],
  "random words": [
    [[[2], "uint64", (_, at) => [7n, 2n ** 32n - 100n][at]]],
    (state) => ops.randomIntegers(state, 0n, 10n ** 15n, { shape: [700] }),
    exact,
  ],
  "many inputs and outputs": [
    Array.from({ length: 20 }, () => [[301]]),
    (...xs) => {
      const sum = xs.reduce((a, b) => ops.add(a, b));
      return xs
        .slice(0, 6)
        .map((x) => ops.less(x, sum))
        .concat(sum);
    },
  ],
};
