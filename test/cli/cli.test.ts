import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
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
