/** The blocked factorisations on each instruction set. `test_linalg.py` holds them to NumPy. */

import assert from "node:assert/strict";
import test from "node:test";
import { Complex } from "../../src/core/scalar.ts";
import { CpuDevice } from "../../src/devices/cpu/device.ts";
import { apply } from "../../src/ops/apply.ts";
import { runIn } from "../../src/ops/context.ts";
import { findOp } from "../../src/ops/registry.ts";
import "../../src/ops/index.ts";
import { eager, seeded, targets, tensor, valuesOf } from "../support.ts";

const range = (length) => Array.from({ length }, (_, at) => at);

/** Matrices here are rows of `[re, im]`. */
const matrix = (rows, columns, entry) =>
  range(rows).map((i) => range(columns).map((j) => entry(i, j)));

const adjoint = (a) => matrix(a[0].length, a.length, (i, j) => [a[j][i][0], -a[j][i][1]]);

const times = (a, b) =>
  matrix(a.length, b[0].length, (i, j) => {
    const sum = [0, 0];
    for (let k = 0; k < b.length; k++) {
      const [x, y] = [a[i][k], b[k][j]];
      sum[0] += x[0] * y[0] - x[1] * y[1];
      sum[1] += x[0] * y[1] + x[1] * y[0];
    }
    return sum;
  });

const diagonal = ([values]) =>
  matrix(values.length, values.length, (i, j) => (i === j ? values[i] : [0, 0]));

function assertNear(got, expected, label) {
  const parts = expected.flat(2);
  const errors = got.flat(2).map((part, at) => Math.abs(part - parts[at]));
  assert.equal(errors.length, parts.length, label);
  assert.ok(
    errors.every((error) => error < 1e-11),
    label,
  );
}

const assertOrthonormal = (q, label) =>
  assertNear(times(adjoint(q), q), diagonal([q[0].map(() => [1, 0])]), label);

for (const { name, toolchain } of targets) {
  test(`factors multiply back to their matrix on ${name}`, async () => {
    const context = eager(await CpuDevice.open({ toolchain }), "never");
    const { uniform } = seeded(1);
    const drawn = (rows, columns, imaginary) =>
      matrix(rows, columns, () => [uniform() - 0.5, imaginary * (uniform() - 0.5)]);
    const call = (op, a, attrs = {}) => {
      const isComplex = a.flat().some(([, im]) => im !== 0);
      const values = a.flat().map(([re, im]) => (isComplex ? new Complex(re, im) : re));
      const dtype = isComplex ? "complex128" : "float64";
      const x = tensor(context, [a.length, a[0].length], values, dtype);
      const results = runIn(context, undefined, () => apply(findOp(op), [x], attrs));
      return Promise.all(
        results.map(async (y) => {
          const [flat, columns] = [await valuesOf(context, y), y.shape.at(-1)];
          const pairs = flat.map((value) => [value.re ?? value, value.im ?? 0]);
          return matrix(flat.length / columns, columns, (i, j) => pairs[i * columns + j]);
        }),
      );
    };

    for (const a of [drawn(5, 5, 0), drawn(71, 71, 1)]) {
      const [inverse] = await call("inv", a);
      assertNear(times(times(a, inverse), a), a, "inv");
    }
    const tall = drawn(107, 53, 0);
    const [u, s, vh] = await call("svd", tall, { full_matrices: false });
    assertNear(times(u, times(diagonal(s), vh)), tall, "svd");
    assertOrthonormal(u, "U");
    assertOrthonormal(vh, "Vh");
    const positive = times(adjoint(tall), tall);
    const [lower] = await call("cholesky", positive);
    assertNear(times(lower, adjoint(lower)), positive, "cholesky");
    const [w, v] = await call("eigh", positive);
    assertNear(times(v, times(diagonal(w), adjoint(v))), positive, "eigh");
  });
}
