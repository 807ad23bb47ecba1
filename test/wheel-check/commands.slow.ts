// Each gate fails as CI would meet it: the real command, on a copy of the checkout with one fault.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test from "node:test";
import { cleanEnvironment, own } from "../../wheel-check/check.ts";
import { snapshot } from "../../wheel-check/release.ts";

async function copyOfCheckout(t) {
  const cwd = mkdtempSync(join(tmpdir(), "tensorwire-"));
  t.after(() => rmSync(cwd, { recursive: true }));
  await snapshot(own("."), cwd);
  return {
    path: (path) => join(cwd, path),
    edit: (path, from, to) =>
      writeFileSync(join(cwd, path), readFileSync(join(cwd, path), "utf8").replace(from, to)),
    run: (args, env = {}) =>
      spawnSync("node", ["--import", "tsx", ...args], {
        cwd,
        env: cleanEnvironment(env),
        encoding: "utf8",
      }),
  };
}

test("an oversized artifact fails, and the environment moves or lifts a limit", async (t) => {
  const { path, run } = await copyOfCheckout(t);
  writeFileSync(path("clients/python/tensorwire/weights.bin"), randomBytes(160 << 10));
  const limits = { TENSORWIRE_CLIENT_LIMIT: "off", TENSORWIRE_SERVER_LIMIT: "1k" };
  const { status, stdout } = run(["wheel-check/main.ts", "sizes"], limits);
  assert.match(stdout, /failed .*\.whl is .*limit of 193k.*\n.*160.*tensorwire\/weights.bin/);
  assert.match(stdout, /passed .*TypeScript client.*limit is off/);
  assert.match(stdout, /failed .*server.*limit of 1k/);
  assert.equal(status, 2);
});

test("a loose pin fails, and so does a lock file out of step", async (t) => {
  const { edit, run } = await copyOfCheckout(t);
  edit("package.json", '"fastify": "', '"fastify": "^');
  edit("requirements.in", /^pytest==.*/m, "pytest==1.0");
  const { status, stdout } = run(["wheel-check/main.ts", "pins"]);
  assert.match(stdout, /failed .*fastify must be pinned exactly/);
  assert.match(stdout, /failed .*pytest is pinned to 1.0 .*but the lock file has/);
  assert.equal(status, 2);
});

test("a stale generated file fails", async (t) => {
  const { path, run } = await copyOfCheckout(t);
  appendFileSync(path("docs/ops.md"), "Edited by hand.\n");
  const { status, stderr } = run(["api/generate.ts", "--check"]);
  assert.match(stderr, /^docs\/ops.md is stale/m);
  assert.equal(status, 1);
});
