/** Our bindings against NVIDIA's own headers and libraries. */

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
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
import { device, scratchFolder } from "../../support.ts";
import { cxx, inKit } from "./kit.ts";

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

function compile(t, lines) {
  const path = join(scratchFolder(t), "assertions.cc");
  writeFileSync(path, head + lines.join("\n"));
  return cxx("-fsyntax-only", path);
}

test("every type, constant and signature is as the headers have it", async (t) => {
  await compile(t, [
    ...Object.entries(types).map(ofType),
    ...Object.entries(constants).map(ofConstant),
    ...[driverBindings, nvrtcBindings, cublasBindings].flatMap(({ status, functions }) =>
      Object.entries(functions).map((entry) => ofFunction(status, entry)),
    ),
  ]);
});

test("a wrong type, constant, signature or version is caught", async (t) => {
  const wrong = [
    ofType(["CUdeviceptr", "int"]),
    ofConstant(["CUDA_R_16BF", 2]),
    ofFunction("CUresult", ["cuMemAllocAsync", "CUdeviceptr *, int, CUstream"]),
    ofFunction("CUresult", ["cuEventDestroy", "CUevent"]),
  ];
  for (const line of wrong) await assert.rejects(compile(t, [line]), /static.(assert|cast)/);
});

test("the libraries export every function, and the driver's stub is no GPU", async () => {
  load(cublasBindings, inKit("lib/stubs/libcublas.so"));
  const backend = cudaBackend(device.disk, {
    cudaTools: { driver: inKit("lib/stubs/libcuda.so") },
  });
  await assert.rejects(backend.find(), /cuInit failed with (CUDA_ERROR_STUB_LIBRARY|CUresult 34)/);
});

test("NVRTC's complaint, or its absence, is reported", async (t) => {
  const nvrtc = await openNvrtc("9.0", inKit("lib/libnvrtc.so.12"));
  await assert.rejects(
    nvrtc.compile("int x = y;", join(scratchFolder(t), "out")),
    /"y" is undefined/,
  );
  await assert.rejects(openNvrtc("9.0", inKit("absent.so")), /cannot load .*absent\.so/);
});
