/** A long factorisation can be cancelled. */

import assert from "node:assert/strict";
import test from "node:test";
import { StatusError } from "../../src/core/status.ts";
import { factorizeSteps } from "../../src/devices/cpu/kernels/linalg/factorize.ts";
import { NativePool } from "../../src/devices/cpu/native/pool.ts";
import { apply } from "../../src/ops/apply.ts";
import * as ops from "../../src/ops/index.ts";
import { findOp } from "../../src/ops/registry.ts";
import { download } from "../../src/runtime/transfer.ts";
import { device, eager, run, tensor, toolchain, valuesOf } from "../support.ts";

test("a cancel stops a factorisation that has begun, and would take many minutes", async (t) => {
  const context = eager(device, "never");
  const size = 3000;
  const numbers = Array.from({ length: size }, (_, at) => at);
  const [column, row] = [[size, 1], [size]].map((shape) => tensor(context, shape, numbers));
  const matrix = run(context, () => ops.sin(ops.multiply(column, row)));
  await download(context, matrix);

  const { run: start } = NativePool.prototype;
  const begun = new Promise((resolve) =>
    t.mock.method(NativePool.prototype, "run", function (...given) {
      setImmediate(resolve);
      return start.apply(this, given);
    }),
  );
  const vectors = run(context, () => apply(findOp("eig"), [matrix], {})[1]);
  const stopped = assert.rejects(download(context, vectors), { code: "CANCELLED" });
  await begun;
  await Promise.all([context.cancel(new StatusError("CANCELLED", "enough")), stopped]);
  assert.deepEqual(await valuesOf(context, row), numbers);
});

/** The pool notices a cancel between tiles. */
for (const method of ["solve", "cholesky", "qr", "eigh", "svd"]) {
  test(`no tile of a large ${method} has a twentieth of its work`, () => {
    const size = 2000;
    const view = { shape: [1, size, size], strides: [0, size, 1], offset: 0 };
    const node = { operands: [{ node: { dtype: "float32" }, view }] };
    const vectors = method === "eigh" || method === "svd" ? size : 0;
    const job = { method, planes: 1, rows: size, columns: size, vectors };
    const places = { place: () => [0, 0], workspace: [1, 0] };
    const steps = factorizeSteps(node, job, { ...places, target: toolchain.target, threads: 1 });
    const total = steps.reduce((sum, { nanoseconds }) => sum + nanoseconds, 0);
    for (const { source, nanoseconds, tiles } of steps)
      assert.ok(nanoseconds / tiles < total / 20, source.key);
  });
}
