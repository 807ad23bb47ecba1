/** The CPU's Fourier routines on each instruction set, and the transform by matmul that GPUs use. */

import assert from "node:assert/strict";
import test from "node:test";
import { Complex } from "../../src/core/scalar.ts";
import { CpuDevice } from "../../src/devices/cpu/device.ts";
import { apply } from "../../src/ops/apply.ts";
import { findOp } from "../../src/ops/registry.ts";
import "../../src/ops/index.ts";
import { eager, run, seeded, targets, tensor, unclaimed, valuesOf } from "../support.ts";

/** The op, the input's dtype and its shape. Each transforms the middle axis. */
const cases = [
  ["fft", "complex64", [19, 8 * 3 * 5 * 11, 1]],
  ["ifft", "complex64", [2, 4 * 7 * 7 * 13, 1]],
  ["fft", "complex64", [2, 1031, 2]],
  ["fft", "complex64", [1, 2 * 1105, 5]],
  ["rfft", "float32", [17, 50, 1]],
  ["ihfft", "float32", [2, 15, 21]],
  ["irfft", "complex64", [3, 22, 1]],
  ["ifft", "complex128", [2, 96, 11]],
];

/** Result `k` by the definition, in float64. `at` gives the input. */
function definition(op, length, k, at) {
  const isInverse = op.startsWith("i");
  let [re, im] = [0, 0];
  for (let j = 0; j < length; j++) {
    const isMirrored = op === "irfft" && 2 * j > length;
    const x = at(isMirrored ? length - j : j);
    const [a, b] = [x.re ?? x, (x.im ?? 0) * (isMirrored ? -1 : 1)];
    const angle = ((isInverse ? 2 : -2) * Math.PI * ((j * k) % length)) / length;
    re += a * Math.cos(angle) - b * Math.sin(angle);
    im += a * Math.sin(angle) + b * Math.cos(angle);
  }
  return [re, op === "irfft" ? 0 : im].map((part) => (isInverse ? part / length : part));
}

async function check(context, [op, dtype, shape]) {
  const { below } = seeded(shape[1]);
  const [batch, size, inner] = shape;
  const drawn = () => below(2001) - 1000;
  const values = Array.from({ length: batch * size * inner }, () =>
    dtype === "float32" ? drawn() : new Complex(drawn(), drawn()),
  );
  const x = tensor(context, shape, values, dtype);
  const y = run(context, () => apply(findOp(op), [x], { axis: 1 })[0]);
  const [got, kept] = [await valuesOf(context, y), y.shape[1]];
  const length = op === "irfft" ? kept : size;
  const typical = 1000 * length ** (op.startsWith("i") ? -0.5 : 0.5);
  const tolerance = typical * (dtype === "complex128" ? 1e-14 : 1e-6);
  for (const index of [
    0,
    got.length - 1,
    ...Array.from({ length: 150 }, () => below(got.length)),
  ]) {
    const [item, k] = [Math.floor(index / inner / kept), Math.floor(index / inner) % kept];
    const at = (j) => values[(item * size + j) * inner + (index % inner)];
    const [re, im] = definition(op, length, k, at);
    const error = Math.hypot((got[index].re ?? got[index]) - re, (got[index].im ?? 0) - im);
    assert.ok(error < tolerance, `${op} of ${dtype} [${shape}] is ${error} out at ${index}`);
  }
}

for (const { name, toolchain } of targets) {
  test(`rows, columns, real signals and long primes are transformed on ${name}`, async () => {
    const context = eager(await CpuDevice.open({ toolchain }), "never");
    for (const each of cases) await check(context, each);
  });
}

test("transforms by matmul give the same", async () => {
  const context = unclaimed();
  for (const each of cases.filter(([, dtype]) => dtype !== "complex128"))
    await check(context, each);
});
