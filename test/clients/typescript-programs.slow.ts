/** Whole programs, on the built packages. Each must end by itself. */

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import test from "node:test";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { scratchFolder } from "../support.ts";
import { token, url } from "./support.ts";

const remote = { TENSORWIRE_URL: url, TENSORWIRE_TOKEN: token };

async function node(args, env = {}) {
  const options = { env: { ...process.env, TENSORWIRE_URL: "", ...env }, timeout: 120_000 };
  return (await promisify(execFile)(process.execPath, args, options)).stdout.trim().split("\n");
}

test("the digit model trains from Node, and embedded to the same losses", async () => {
  const overHttp = await node(["examples/typescript/node.js"], remote);
  assert.ok(Number(/^test accuracy: (.*)/.exec(overHttp.at(-1))[1]) > 0.95, overHttp.at(-1));
  assert.deepEqual(await node(["examples/typescript/node.js"]), overHttp);
});

test("an embedded session opens no socket, streams large tensors and keeps its limit", async () => {
  const program = `
    import assert from "node:assert/strict";
    import { createHook } from "node:async_hooks";
    import * as tw from "tensorwire";
    const network = [];
    createHook({ init: (_, type) => /TCP|UDP|HTTP|PIPESERVER/.test(type) && network.push(type) }).enable();
    await assert.rejects(tw.embed({ memoryLimit: "lots" }), { name: "TensorwireError", message: /memoryLimit/ });
    await tw.embed({ memoryLimit: "64M" });
    const large = tw.asarray(new Int32Array(5 << 20).fill(2));
    assert.equal((await tw.square(large).data()).at(-1), 4);
    await assert.rejects(tw.ones([1 << 26]).data(), { reason: "memory_limit" });
    await assert.rejects(tw.take([1], [5n]).data(), tw.TensorwireError);
    const x = tw.asarray([1]);
    (await x.data()).fill(9);
    console.log(await x.item(), network);
    tw.exp(x);`;
  assert.deepEqual(await node(["--input-type=module", "--eval", program]), ["1 []"]);
});

test("the manual's code type-checks, and prints what its comments say", async (t) => {
  const manual = readFileSync("docs/typescript.md", "utf8");
  const blocks = [...manual.matchAll(/```ts\n(.*?)```/gs)].map(([, code]) => code);
  const opening = `import * as tw from "tensorwire/client";\nawait using session = await tw.connect();\n`;
  const folder = scratchFolder(t);
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(resolve("."), join(folder, "node_modules/tensorwire"));
  const sources = blocks.map((code, at) => {
    const whole = (code.startsWith("import") ? code : opening + code)
      .replace("tensorwire-client", "tensorwire/client")
      .replace("http://127.0.0.1:7420", url);
    writeFileSync(join(folder, `${at}.mts`), whole);
    return join(folder, `${at}.mts`);
  });
  const flags = "--ignoreConfig --strict --target es2023 --module nodenext --lib esnext,dom";
  await node(["node_modules/.bin/tsc", ...flags.split(" "), ...sources]).catch((error) =>
    assert.fail(error.stdout),
  );
  assert.ok(blocks.length > 0);
  for (const [at, code] of blocks.entries()) {
    const expected = [...code.matchAll(/console\.log.*; \/\/ (.*)/g)].map(([, text]) => text);
    assert.deepEqual(await node([join(folder, `${at}.mjs`)], remote), expected);
  }
});

test("the whole client, bundled and minified, is under 40k gzipped", async (t) => {
  const options = { bundle: true, minify: true, format: "esm", write: false };
  const { outputFiles } = await build({ entryPoints: ["dist/client/index.js"], ...options });
  const { length } = gzipSync(outputFiles[0].contents);
  t.diagnostic(`${length} bytes`);
  assert.ok(length < 40_000, `${length} bytes`);
});
