import assert from "node:assert/strict";
import { execFile, spawnSync } from "node:child_process";
import { copyFileSync, cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { backendsBeside } from "../../src/devices/backends.ts";
import { buildApp } from "../../src/server/app.ts";
import { device, scratchFolder } from "../support.ts";
import { publishExamples } from "./published-examples.ts";

const root = fileURLToPath(new URL("../..", import.meta.url));
const client = join(root, "clients/go");
// The package `unique` came with Go 1.23.
const skip = spawnSync("go", ["list", "unique"]).status !== 0 && "needs Go 1.23 or later";

const token = "a test's token";
const storage = scratchFolder({ after });
cpSync(join(root, "clients/python/tests/stored/fixtures/tensorflow"), join(storage, "tensorflow"), {
  recursive: true,
});
const app = await buildApp(device, {
  storage: [storage],
  token,
  backends: backendsBeside(device, { cpuDevices: 2 }).slice(0, 1),
});
const url = await app.listen({ host: "127.0.0.1", port: 0 });
after(() => app.close());

async function go(cwd, ...args) {
  const env = { ...process.env, TENSORWIRE_URL: url, TENSORWIRE_TOKEN: token };
  const { stdout } = await promisify(execFile)("go", args, { cwd, env }).catch((error) =>
    assert.fail(error.stdout + error.stderr),
  );
  return stdout.trimEnd().split("\n");
}

// Everything is built with -race, so that the standard library is compiled only once.

test("the Go client passes its tests", { skip }, async () => {
  await publishExamples(url, token);
  const [summary] = await go(client, "test", "-race", "-count=1", "-vet=off", "-timeout=3m", ".");
  assert.match(summary, /^ok\s+tensorwire\s+[\d.]+s$/);
});

test("the digit model trains from Go", { skip }, async () => {
  const data = join(root, "examples/digits.csv");
  const lines = await go(client, "run", "-race", "./examples/digits", data);
  const [label, accuracy] = lines.at(-1).split(": ");
  assert.equal(label, "test accuracy");
  assert.ok(Number(accuracy) >= 0.96, accuracy);
});

test("docs/go.md installs the client and prints what it says", { skip }, async (t) => {
  const page = readFileSync(join(root, "docs/go.md"), "utf8");
  const [program, ...snippets] = [...page.matchAll(/```go\n(.*?)```/gs)].map(([, code]) => code);
  const source = program
    .replace('"fmt"', '"errors"\n"fmt"')
    .replace(/}\n$/, () => `${snippets.join("")}}\n`);
  const folder = scratchFolder(t);
  writeFileSync(join(folder, "main.go"), source);
  copyFileSync(join(client, "go.sum"), join(folder, "go.sum"));
  const install = page.match(/^go (mod edit .*)$/m)[1].split(" ");
  await go(folder, "mod", "init", "example");
  await go(folder, ...install.map((word) => word.replace("PATH/TO/tensorwire/", () => root)));
  await go(folder, "mod", "tidy");
  assert.deepEqual(
    await go(folder, "run", "-race", "."),
    [...source.matchAll(/Println\(.*\) \/\/ (.*)/g)].map(([, printed]) => printed),
  );
});
