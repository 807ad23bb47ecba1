import assert from "node:assert/strict";
import test from "node:test";
import { elementCount } from "../../src/core/shape.ts";
import { CpuDevice } from "../../src/devices/cpu/device.ts";
import { runIn } from "../../src/ops/context.ts";
import { add, astype, less, matmul, matrixTranspose, multiply, tanh } from "../../src/ops/index.ts";
import { eager, run, seeded, targets, tensor, valuesOf } from "../support.ts";

const sizes = [1, 1, 2, 4, 3, 5, 6, 7, 15, 16, 17, 24, 31, 41, 48, 49, 65, 83, 130];
const tall = [1100, 3, 20];
const deep = [13, 777, 19];
const wide = [9, 260, 1100];
const thin = [3, 270, 2100];
const column = [70, 530, 1];
const eight = [8, 301, 77];
const cut = [5, 3075, 6];

/** Small integers, so that every order of summation gives the exact product. */
function matrix(context, random, rows, columns, dtype) {
  const entries = Array.from({ length: rows }, () =>
    Array.from({ length: columns }, () => random.below(9) - 4),
  );
  if (random.uniform() < 0.5)
    return [entries, tensor(context, [rows, columns], entries.flat(), dtype)];
  const flipped = entries[0].flatMap((_, column) => entries.map((row) => row[column]));
  const stored = tensor(context, [columns, rows], flipped, dtype);
  return [entries, stored, true];
}

for (const { name, toolchain } of targets) {
  test(`products of any size and transpose are exact on ${name}`, async () => {
    const context = eager(await CpuDevice.open({ toolchain }));
    const random = seeded(2);
    const small = Array.from({ length: 60 }, () => [0, 1, 2].map(() => random.pick(sizes)));
    for (const [m, k, n] of [
      ...small,
      ...[tall, deep, wide, thin, column, eight, cut].flatMap((size) => [size, size, size]),
    ]) {
      const dtype = random.pick(["float32", "float32", "float64"]);
      const [[a, ...left], [b, ...right]] = [
        matrix(context, random, m, k, dtype),
        matrix(context, random, k, n, dtype),
      ];
      const operand = ([stored, transposed]) => (transposed ? matrixTranspose(stored) : stored);
      const product = run(context, () => matmul(operand(left), operand(right)));
      const expected = a.flatMap((row) =>
        b[0].map((_, j) => row.reduce((sum, x, i) => sum + x * b[i][j], 0)),
      );
      assert.deepEqual(await valuesOf(context, product), expected, `${dtype} ${[m, k, n]}`);
    }
  });
}

for (const { name, toolchain } of targets) {
  test(`half floats that are widened in registers give the bits of float32 on ${name}`, async () => {
    const context = eager(await CpuDevice.open({ toolchain }), "never");
    const { uniform } = seeded(3);
    const filled = (...shape) =>
      tensor(
        context,
        shape,
        Array.from(
          { length: elementCount(shape) },
          () => (uniform() - 0.5) * 2 ** (-20 * uniform()),
        ),
      );
    for (const [dtype, m] of [
      ["bfloat16", 1],
      ["float16", 3],
      ["bfloat16", 11],
    ]) {
      for (const [k, n] of [
        [5, 19],
        [64, 64],
        [301, 83],
      ]) {
        const a = filled(m, k);
        for (const [stored, turn] of [
          [filled(k, n), (x) => x],
          [filled(n, k), matrixTranspose],
        ]) {
          const b = run(context, () => astype(stored, { dtype }));
          const wide = run(context, () => astype(b, { dtype: "float32" }));
          const times = (right) =>
            valuesOf(
              context,
              run(context, () => matmul(a, turn(right))),
            );
          await valuesOf(context, wide);
          assert.deepEqual(await times(b), await times(wide), `${dtype} ${[m, k, n]}`);
        }
      }
    }
  });
}

for (const { name, toolchain } of targets.slice(0, 2)) {
  test(`an epilogue gives the same bits as separate kernels on ${name}`, async () => {
    const device = await CpuDevice.open({ toolchain });
    const layers = async (fusion, [batch, m, k, n]) => {
      const context = eager(device, fusion);
      const { uniform } = seeded(m);
      const filled = (...shape) =>
        tensor(
          context,
          shape,
          Array.from({ length: elementCount(shape) }, () => uniform() - 0.5),
        );
      const outputs = runIn(context, undefined, () => {
        const biased = add(matmul(filled(batch, m, k), filled(batch, k, n)), filled(n));
        return [multiply(tanh(biased), filled(m, 1)), less(biased, filled(batch, m, n))];
      });
      return Promise.all(outputs.map((output) => valuesOf(context, output)));
    };
    for (const sizes of [
      [1, 131, 7, 133],
      [3, 100, 300, 70],
      [1, 1100, 20, 49],
    ]) {
      assert.deepEqual(await layers("always", sizes), await layers("never", sizes), `${sizes}`);
    }
  });
}
