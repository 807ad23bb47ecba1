import assert from "node:assert/strict";
import test from "node:test";
import { CpuDevice } from "../../src/devices/cpu/device.ts";
import { resultsOf } from "../../src/devices/cpu/self-check.ts";
import { targets } from "../support.ts";
import { products, wrongIn } from "./products.ts";

for (const { name, toolchain } of targets) {
  const { instructions, extensions } = toolchain.target;
  const plain = toolchain.retarget(instructions, { ...toolchain.target, extensions: [] });
  const runs = [[name, toolchain, products()]];
  if (extensions.length > 0) runs.push([`${name} alone`, plain, products(["bytes", "quantized"])]);
  for (const [title, toolchain, cases] of runs)
    test(`narrow, packed and quantised products are exact on ${title}`, async () => {
      const device = await CpuDevice.open({ toolchain });
      assert.deepEqual(wrongIn(await resultsOf(await device.load(cases.plan), device), cases), []);
    });
}
