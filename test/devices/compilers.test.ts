/** What C compilers differ in. `scripts/compilers.sh` runs it with each of several. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";
import { makePlan } from "../../src/compiler/bind.ts";
import { readKernel } from "../../src/compiler/kernel-text.ts";
import { lower } from "../../src/compiler/lower.ts";
import { VectorC } from "../../src/compiler/render/vector-c.ts";
import { stepsOf } from "../../src/devices/cpu/kernels/steps.ts";
import { wordsOf } from "../../src/devices/cpu/toolchain.ts";
import { TracingContext } from "../../src/graph/tracing-context.ts";
import * as ops from "../../src/ops/index.ts";
import { eager, run, scratchFolder, tensor, toolchain, valuesOf } from "../support.ts";

const layer = (rows, dtype) => {
  const x = ops.ones({ shape: [rows, 70], dtype });
  const product = ops.matmul(x, ops.ones({ shape: [70, 70], dtype }));
  return ops.sum(ops.softmax(ops.sqrt(product)), { axis: [1] });
};

test("complex functions keep the sign of a zero, which picks the side of a cut", async () => {
  const context = eager(undefined, "always");
  const [real, imag] = [
    [-4, -4, 3],
    [0, -0, 4],
  ].map((xs) => tensor(context, [3], xs, "float64"));
  const roots = run(context, () => ops.imag(ops.sqrt(ops.complex(real, imag))));
  assert.deepEqual(await valuesOf(context, roots), [2, -2, 1]);
});

test("vectors convert between widths, signs and kinds", async () => {
  const context = eager(undefined, "always");
  const xs = Array.from({ length: 37 }, (_, at) => at * 7 - 100);
  const x = tensor(context, [37], xs, "int32");
  for (const [dtype, Expected] of [
    ["int8", Int8Array],
    ["uint16", Uint16Array],
    ["uint32", Uint32Array],
  ]) {
    const chosen = run(context, () => ops.where(ops.less(x, 99n), ops.astype(x, { dtype }), 1n));
    const widened = run(context, () => ops.astype(chosen, { dtype: "float64" }));
    assert.deepEqual(await valuesOf(context, widened), [
      ...Expected.from(xs, (n) => (n < 99 ? n : 1)),
    ]);
  }
});

test("AVX-512 kernels compile to masked moves and 512-bit FMA, whatever this CPU runs", {
  skip: process.arch !== "x64",
}, (t) => {
  const { target, kernelFlags, command } = toolchain.retarget("avx512");
  const file = new VectorC(target);
  const trace = new TracingContext("float32");
  const { graph } = trace.finish(
    ["float32", "float64"].map((dtype) => run(trace, () => layer(20, dtype))),
  );
  const steps = [true, false].flatMap((fuse) =>
    makePlan(lower(graph), { fuse }).kernels.flatMap((text) =>
      stepsOf(readKernel(text), { target, threads: 2, generic: !fuse }),
    ),
  );
  for (const [index, { source }] of steps.entries())
    file.addKernel(`kernel${index}`, source.build());
  const path = join(scratchFolder(t), "kernels.c");
  writeFileSync(path, file.text());
  const [program, ...own] = wordsOf(command);
  const assembly = execFileSync(
    program,
    [...own, "-O2", "-w", ...kernelFlags, "-S", path, "-o", "-"],
    {
      maxBuffer: 1 << 26,
    },
  );
  for (const pattern of [
    /vfmadd\d+ps.*zmm/,
    /vfmadd\d+pd.*zmm/,
    /vsqrtps.*zmm/,
    /vmovups.*zmm\d+ ?\{%k\d\} ?\{z\}/,
    /vmovups\s+%zmm.*\) ?\{%k\d\}/,
  ]) {
    assert.ok(pattern.test(assembly), `no ${pattern}`);
  }
});
