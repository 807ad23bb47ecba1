/** The kernels for CPUs that CI may not have: AMX as plain loops, and arm64 under qemu. */

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { join } from "node:path";
import test from "node:test";
import { fileURLToPath } from "node:url";
import { VectorC } from "../../src/compiler/render/vector-c.ts";
import { finishAtOnce } from "../../src/core/time-slice.ts";
import { CpuDevice } from "../../src/devices/cpu/device.ts";
import { NativePool, scratchBytes } from "../../src/devices/cpu/native/pool.ts";
import { resultsOf } from "../../src/devices/cpu/self-check.ts";
import { StepCache } from "../../src/devices/cpu/step-cache.ts";
import { stepWords, writeStepTable } from "../../src/devices/cpu/step-table.ts";
import { Toolchain } from "../../src/devices/cpu/toolchain.ts";
import { device, scratchFolder, toolchain } from "../support.ts";
import { products, wrongIn } from "./products.ts";

const emulation = fileURLToPath(new URL("amx.h", import.meta.url));

/** Wide vectors in portable code stand in for AVX-512, and bytes alone need no other instruction. */
async function withTiles(flags) {
  const found = await Toolchain.detect(`${toolchain.command} -include "${emulation}" ${flags}`);
  const { extensions } = toolchain.target;
  const [chosen, kinds] = extensions.includes("avx512bf16")
    ? [found.retarget("avx512", { extensions: [...extensions, "amx"] }), ["bfloat16", "bytes"]]
    : [
        found.retarget("portable", { vectorBytes: 64, vectorRegisters: 32, extensions: ["amx"] }),
        ["bytes"],
      ];
  const [opened, cases] = [await CpuDevice.open({ toolchain: chosen }), products(kinds)];
  const wrong = wrongIn(await resultsOf(await opened.load(cases.plan), opened), cases);
  return { wrong, usesTiles: opened.source(cases.plan).includes("TILE_LOAD") };
}

test("AMX is used only if the system allows it and it gives the right sums", async (t) => {
  const pool = await NativePool.start(toolchain, device.disk, 1);
  const permit = t.mock.method(pool, "permitTiles", () => 1);
  assert.deepEqual(await withTiles(""), { wrong: [], usesTiles: true });
  assert.deepEqual(await withTiles("-DFAULT=1"), { wrong: [], usesTiles: false });
  permit.mock.mockImplementation(() => 0);
  assert.deepEqual(await withTiles(""), { wrong: [], usesTiles: false });
});

/** A C program that runs the plan on one thread, and prints its results. */
function programOf(plan, target) {
  const kernels = finishAtOnce(new StepCache(target, 2).ofPlan(plan));
  const steps = kernels.flatMap((kernel) => kernel.steps);
  const sources = [...new Map(steps.map(({ source }) => [source.key, source])).values()];
  const file = new VectorC(target);
  for (const [at, source] of sources.entries()) file.addKernel(`kernel${at}`, source.build());
  const codeOf = ({ source }) => sources.findIndex(({ key }) => key === source.key);
  const { halves, address, firstSteps } = finishAtOnce(writeStepTable(plan, kernels, codeOf));
  const workspace = Math.max(...steps.map((step) => step.workspaceBytes ?? 0));
  const sizes = [plan.arenaBytes + workspace, 0, 16 * plan.checks.length, ...plan.resultBytes];
  return `${file.text()}
    #include <stdio.h>
    #include <stdlib.h>
    static void (*kernels[])(const long long *, char *const *, long long, long long, char *) =
      {${sources.map((_, at) => `kernel${at}`)}};
    static const long long table[] = {${new BigInt64Array(halves.buffer)}}, sizes[] = {${sizes}};
    static char *buffers[${sizes.length}], scratch[${scratchBytes}];
    int main(void) {
      for (int at = 0; at < ${sizes.length}; at++) buffers[at] = calloc(sizes[at] + ${plan.constants.length}, 1);
      fread(buffers[1], 1, ${plan.constants.length}, stdin);
      for (const long long *step = table; step < table + ${firstSteps.at(-1) * stepWords}; step += ${stepWords})
        kernels[step[0]](table + (step[1] - ${address}) / 8, buffers, 0, step[2], scratch);
      for (int at = 3; at < ${sizes.length}; at++) fwrite(buffers[at], 1, sizes[at], stdout);
    }`;
}

test("AMX's own instructions assemble", { skip: process.arch !== "x64" && "needs x86-64" }, (t) => {
  const extensions = ["avx512vnni", "avx512bf16", "amx"];
  const { target, kernelFlags, command } = toolchain.retarget("avx512", { extensions });
  const [input, program] = [
    programOf(products(["bfloat16", "bytes"]).plan, target),
    join(scratchFolder(t), "run"),
  ];
  execFileSync(command, ["-w", "-Og", ...kernelFlags, "-x", "c", "-", "-o", program], { input });
  const text = execFileSync("objdump", ["-d", program], { encoding: "utf8", maxBuffer: 1 << 26 });
  for (const name of ["ldtilecfg", "tileloadd", "tdpbf16ps", "tdpbusd", "tdpbsud", "tilestored"])
    assert.match(text, new RegExp(`\\t${name} `));
});

const [compiler, emulator] = ["aarch64-linux-gnu-gcc", "qemu-aarch64"];
const skip =
  [compiler, emulator].some((name) => spawnSync(name, ["--version"]).error) &&
  `needs ${compiler} and ${emulator}`;

for (const [cpu, extensions, kinds] of [
  ["neoverse-n1", ["dotprod"], undefined],
  ["cortex-a72", [], ["bytes", "quantized"]],
])
  test(`products are exact on arm64's ${cpu}`, { skip }, (t) => {
    const { target, kernelFlags } = toolchain.retarget("neon", { extensions });
    const [cases, program] = [products(kinds), join(scratchFolder(t), "run")];
    const flags = ["-w", "-Og", "-static", ...kernelFlags, "-x", "c", "-", "-o", program, "-lm"];
    execFileSync(compiler, flags, { input: programOf(cases.plan, target) });
    const results = execFileSync(emulator, ["-cpu", cpu, program], { input: cases.plan.constants });
    assert.deepEqual(wrongIn(results, cases), []);
  });
