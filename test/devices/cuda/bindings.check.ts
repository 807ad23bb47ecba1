/** Our bindings against NVIDIA's own headers and libraries. */

import assert from "node:assert/strict";
import { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";
import { cudaBackend } from "../../../src/devices/cuda/device.ts";
import {
  constants,
  cublasBindings,
  driverBindings,
  nvrtcBindings,
  types,
} from "../../../src/devices/cuda/native/bindings.ts";
import { load } from "../../../src/devices/cuda/native/library.ts";
import { openNvrtc } from "../../../src/devices/cuda/native/nvrtc.ts";
import { NvrtcPool } from "../../../src/devices/cuda/native/nvrtc-pool.ts";
import { openToolkit } from "../../../src/devices/cuda/toolkit.ts";
import { device, scratchFolder } from "../../support.ts";
import { cuda12, cuda13 } from "./kit.ts";

const head = `#include <cstdint>
#include <string_view>
#include <type_traits>
#include <cublas_v2.h>
#include <cuda.h>
#include <nvrtc.h>
#define SPELLED(name) #name
#define EXPANDED(name) std::string_view(SPELLED(name))
template <class A, class B> constexpr bool passed_alike = sizeof(A) == sizeof(B) &&
  std::is_pointer_v<A> == std::is_pointer_v<B> && std::is_scalar_v<A> && !std::is_floating_point_v<A>;
`;

const ofType = ([name, plain]) => `static_assert(passed_alike<${name}, ${plain}>);`;
const ofConstant = ([name, value]) => `static_assert(${name} == ${value});`;

/**
 * The function is declared so; that is the one with C linkage, and not an overload; and it is the
 * version that the headers point its plain name at.
 */
const ofFunction = (status, [name, parameters]) => `
  static_assert(sizeof(static_cast<${status} (*)(${parameters})>(&${name})));
  extern "C" ${status} ${name}(${parameters});
  static_assert(EXPANDED(${name.replace(/_v\d$/, "")}) == "${name}");`;

function compile(t, kit, lines) {
  const path = join(scratchFolder(t), "assertions.cc");
  writeFileSync(path, head + lines.join("\n"));
  return kit.cxx("-fsyntax-only", path);
}

const kernel = 'extern "C" __global__ void kernel(int *x) { *x = 1; }';

for (const kit of [cuda12, cuda13]) {
  test(`every type, constant and signature is as CUDA ${kit.major}'s headers have it`, async (t) => {
    const ofLibrary = ({ status, functions, successors }) =>
      Object.entries(functions).map(([name, parameters]) =>
        ofFunction(status, [(kit === cuda13 && successors?.[name]) || name, parameters]),
      );
    await compile(t, kit, [
      ...Object.entries(types).map(ofType),
      ...Object.entries(constants).map(ofConstant),
      ...[driverBindings, nvrtcBindings, cublasBindings].flatMap(ofLibrary),
    ]);
  });

  test(`CUDA ${kit.major} exports every function, and its driver's stub is no GPU`, async () => {
    load(cublasBindings, kit.path("lib/stubs/libcublas.so"));
    const backend = cudaBackend(device.disk, {
      locateCuda: () => kit.path("lib/stubs/libcuda.so"),
    });
    await assert.rejects(
      backend.find(),
      /cuInit failed with (CUDA_ERROR_STUB_LIBRARY|CUresult 34)/,
    );
  });

  test(`NVRTC ${kit.major} compiles without loading the driver`, async (t) => {
    const folder = scratchFolder(t);
    const [source, mark] = [join(folder, "driver.cc"), join(folder, "loaded")];
    writeFileSync(source, `#include <cstdio>\nauto mark = fopen(${JSON.stringify(mark)}, "w");`);
    await kit.cxx("-shared", "-fPIC", source, "-o", join(folder, "libcuda.so.1"));
    const { env } = process;
    process.env = { ...env, LD_LIBRARY_PATH: folder };
    t.after(() => Object.assign(process, { env }));
    const path = join(folder, "out");
    await (await openNvrtc("9.0", kit.nvrtc)).compile(kernel, path);
    assert.ok(!existsSync(mark));
    // Left to itself, it does.
    await new NvrtcPool(kit.nvrtc).run({ source: kernel, options: ["-arch=sm_90"], path });
    assert.ok(existsSync(mark));
  });
}

test("a wrong type, constant, signature or version is caught", async (t) => {
  const wrong = [
    ofType(["CUdeviceptr", "int"]),
    ofConstant(["CUDA_R_16BF", 2]),
    ofFunction("CUresult", ["cuMemAllocAsync", "CUdeviceptr *, int, CUstream"]),
    ofFunction("CUresult", ["cuEventDestroy", "CUevent"]),
  ];
  for (const line of wrong)
    await assert.rejects(compile(t, cuda13, [line]), /static.(assert|cast)/);
});

test("the newest toolkit that suits the GPU and its driver is chosen", async () => {
  const choose = async (capability, driverMajor, ...installed) => {
    const { compiler } = await openToolkit({ capability, driverMajor }, (file) => {
      const kit = installed.find(({ major }) => file.endsWith(`.${major}`));
      if (!kit) return `/absent/${file}`;
      return file.includes("nvrtc") ? kit.nvrtc : kit.path("lib/stubs/libcublas.so");
    });
    return compiler.identity;
  };
  assert.match(await choose("9.0", 13, cuda12, cuda13), /NVRTC 13.*sm_90/);
  assert.match(await choose("9.0", 12, cuda12, cuda13), /NVRTC 12/);
  assert.match(await choose("7.0", 13, cuda12, cuda13), /NVRTC 12.*sm_70/);
  await assert.rejects(choose("7.0", 13, cuda13), {
    code: "UNAVAILABLE",
    message:
      /NVRTC 13.0 compiles for .* 7.5, 8.0.* has 7.0: it needs an older.*cannot load .*nvrtc.so.12/,
  });
  await assert.rejects(choose("19.0", 13, cuda13), /has 19.0: it needs a newer NVRTC/);
});

test("one process serves batch after batch, and NVRTC's complaint is reported", async (t) => {
  const [nvrtc, path] = [await openNvrtc("9.0", cuda13.nvrtc), join(scratchFolder(t), "out")];
  const spawn = t.mock.method(ChildProcess.prototype, "spawn");
  for (let batch = 0; batch < 3; batch++) await nvrtc.compile(kernel, path);
  assert.equal(spawn.mock.callCount(), 0);
  await assert.rejects(nvrtc.compile("int x = y;", path), /"y" is undefined/);
  await nvrtc.compile(kernel, path);
  assert.equal(spawn.mock.callCount(), 1);

  const [{ this: child }] = spawn.mock.calls;
  t.after(() => child.kill("SIGKILL"));
  child.ref();
  child.kill();
  await once(child, "exit", { signal: AbortSignal.timeout(30_000) });
});
