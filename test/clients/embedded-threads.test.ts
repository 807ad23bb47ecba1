import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import test from "node:test";
import { promisify } from "node:util";

const entry = new URL("../../dist/embedded/index.js", import.meta.url);

/** It ends straight after its last kernel, while the pool's threads still wait for another. */
const work = `
  import(${JSON.stringify(entry)}).then(async (tw) => {
    await tw.embed({ threads: 2 });
    const x = tw.ones([256, 256]);
    for (let step = 0; step < 100; step++) {
      const total = await tw.sum(tw.matmul(x, x)).item();
      if (total !== 256 ** 3) throw new Error(total);
    }
  });`;

test("worker threads embed at once, and end without crashing the process", async () => {
  const program = `for (let n = 0; n < 4; n++) new worker_threads.Worker(process.argv[1], { eval: true }).on("exit", console.log)`;
  const args = ["--eval", program, work];
  const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 60_000 });
  assert.equal(stdout, "0\n".repeat(4));
});
