/** Rehearses the bundle on a host with CUDA 13's stand-ins, a C compiler, NumPy and nothing more. */

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test, { after } from "node:test";
import { buildStandIns } from "./host/tools.ts";
import { cuda13 } from "./kit.ts";

const folder = mkdtempSync(join(tmpdir(), "tensorwire-test-"));
after(() => rmSync(folder, { recursive: true, force: true }));
const [bundle, bin, cuda, out] = ["check.pyz", "bin", "cuda", "out"].map((name) =>
  join(folder, name),
);
const output = (command, ...args) => execFileSync(command, args, { encoding: "utf8" }).trim();
const sitePackages = (python) =>
  output(python, "-c", "import site; print(site.getsitepackages()[0])");

output(".venv/bin/python", "gpu-check/main.py", "--pack", bundle);
const python = join(folder, "python/bin/python");
output(".venv/bin/python", "-m", "venv", "--without-pip", join(folder, "python"));
const [ours, theirs] = [".venv/bin/python", python].map(sitePackages);
for (const name of readdirSync(ours).filter((each) => each.startsWith("numpy")))
  symlinkSync(join(ours, name), join(theirs, name));
for (const each of [bin, cuda]) mkdirSync(each);
for (const tool of ["cc", "c++", "as", "ld", "dirname"])
  symlinkSync(output("sh", "-c", `command -v ${tool}`), join(bin, tool));
await buildStandIns(cuda13, cuda);

function rehearse(environment, ...args) {
  const env = { PATH: bin, HOME: folder, LD_LIBRARY_PATH: cuda, OUT: out, ...environment };
  const { status, stderr } = spawnSync(python, [bundle, ...args], { cwd: folder, env });
  assert.equal(String(stderr), "");
  return { status, summary: readFileSync(join(out, "summary.txt"), "utf8") };
}

test("the suite runs, and the summary says what is missing", () => {
  const { status, summary } = rehearse({}, "--only", "sum", "--no-benchmarks");
  assert.equal(status, 0, summary);
  assert.match(summary, /SciPy is missing.*PyTorch is missing.*13\.0.*passed on CUDA:0/s);
  for (const stage of ["kernels", "ops"])
    assert.match(
      summary,
      new RegExp(`${stage}: passed.*\\n +[1-9]\\d* tests passed, and 0 failed`),
    );
});

test("it goes on past failures, and stops when its time is up", () => {
  const { status, summary } = rehearse({ LD_LIBRARY_PATH: "" }, "--seconds", "0");
  assert.equal(status, 1);
  assert.match(summary, /driver is missing.*doctor: failed.*ops: had no time.*Not all passed/s);
});
