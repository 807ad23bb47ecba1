/** It caps its own process, and so has a file to itself. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import test from "node:test";
import * as ops from "../../../src/ops/index.ts";
import { download } from "../../../src/runtime/transfer.ts";
import { eager, run, tensor, valuesOf } from "../../support.ts";
import { findDevice } from "./support.ts";

const { device } = await findDevice(process.env.TENSORWIRE_TEST_DEVICE);
const inHostMemory =
  /software/.test(device?.description.byNameOnly) && process.platform === "linux";
const skip = !inHostMemory && "needs a software adapter on Linux";

test("memory that the driver refuses is RESOURCE_EXHAUSTED, and the session carries on", {
  skip,
}, async () => {
  const context = eager(device, "always");
  const x = tensor(context, [15_000, 1], Array(15_000).fill(2));
  const sum = () =>
    valuesOf(
      context,
      run(context, () => ops.sum(x)),
    );
  await sum();
  const [, kilobytes] = /VmSize:\s+(\d+)/.exec(readFileSync("/proc/self/status", "utf8"));
  execFileSync("prlimit", [`--pid=${process.pid}`, `--as=${Number(kilobytes) * 1024 + 600e6}`]);
  const large = run(context, () => ops.add(x, ops.matrixTranspose(x)));
  await assert.rejects(download(context, large), {
    code: "RESOURCE_EXHAUSTED",
    message: /GPU is out of memory/,
  });
  assert.deepEqual(await sum(), [30_000]);
});
