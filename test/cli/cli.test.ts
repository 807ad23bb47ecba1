import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test from "node:test";

function tensorwire(args, env = {}) {
  const options = { env: { ...process.env, ...env }, encoding: "utf8", timeout: 60_000 };
  return spawnSync(process.execPath, ["dist/cli/main.js", ...args], options);
}

test("doctor reports the machine, and flags also come from the environment", () => {
  const { status, stdout } = tensorwire(["doctor"], { TENSORWIRE_THREADS: "3" });
  assert.equal(status, 0);
  assert.match(stdout, /compiler.*vector bits +\d+.*threads +3\n.*self-test +passed/s);
});

test("CC may have arguments, quotes or spaces, and need not know x86-64's levels", (t) => {
  const folder = mkdtempSync(join(tmpdir(), "a compiler "));
  t.after(() => rmSync(folder, { recursive: true }));
  const old = join(folder, "old cc");
  const script = '#!/bin/sh\ncase "$*" in *x86-64-v*) exit 1 ;; esac\nexec cc "$@"\n';
  writeFileSync(old, script, { mode: 0o755 });
  for (const CC of [old, ` env 'A=b c' "${old}" -ffast-math `]) {
    const { stdout, stderr } = tensorwire(["doctor", "--cache-dir", folder], { CC });
    assert.match(stdout + stderr, /self-test +passed/);
  }
});

test("a missing or broken compiler gets advice, not a stack trace", () => {
  for (const [command, CC] of [
    ["serve", "no-such-compiler"],
    ["doctor", "false"],
  ]) {
    const { status, stderr } = tensorwire([command], { CC });
    assert.equal(status, 1);
    assert.match(stderr, /^tensorwire: .*C compiler.*Install gcc or clang[^\n]*\n$/s);
  }
});

test("a bad flag or a busy port is named", async (t) => {
  assert.match(
    tensorwire(["serve", "--memory-limit", "lots"]).stderr,
    /--memory-limit.*512M or 4G/,
  );
  const busy = createServer().listen(0, "127.0.0.1");
  t.after(() => busy.close());
  await once(busy, "listening");
  assert.match(
    tensorwire(["serve", "--port", `${busy.address().port}`]).stderr,
    /in use; choose another/,
  );
});
