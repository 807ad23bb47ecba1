import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { createServer } from "node:https";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { npyHeader } from "../../src/storage/checkpoints/npy.ts";
import { eventually, last, serve, spawnServer } from "../server/support.ts";
import { scratchFolder } from "../support.ts";
import { race } from "./racing.ts";
import { startS3, staticFiles, weed } from "./support.ts";

const fixtures = resolve("clients/python/tests/stored/fixtures");

let nextId = 1000;

async function loaded(session, uri, name) {
  const id = nextId++;
  const { value, error } = last(
    await session.batch([
      ["load", id, uri, [name]],
      ["read", id],
    ]),
  );
  return value?.data ?? error;
}

const noOpenssl = spawnSync("openssl", ["version"]).error && "needs openssl";

test("a checkpoint's folder loads over HTTPS", { skip: noOpenssl }, async (t) => {
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(scratchFolder(t), name));
  const flags =
    "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", [...flags.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" });
  const web = createServer(
    { key: readFileSync(key), cert: readFileSync(cert) },
    staticFiles(fixtures),
  );
  await once(web.listen(0, "127.0.0.1"), "listening");
  t.after(() => web.close().closeAllConnections());
  const storage = [`https://127.0.0.1:${web.address().port}/tensorflow`];
  const name = "weight/.ATTRIBUTES/VARIABLE_VALUE";
  const distrusting = await (await serve(t, { storage })).open();
  assert.match((await loaded(distrusting, "run", name)).message, /self-signed/);
  process.env.NODE_EXTRA_CA_CERTS = cert;
  t.after(() => delete process.env.NODE_EXTRA_CA_CERTS);
  const session = await (await spawnServer(t, ["--storage", ...storage])).open();
  assert.deepEqual(await loaded(session, "run", name), [3, -3]);
});

test("checkpoints are saved, replaced and loaded through S3, by two servers too", {
  skip: !weed && "needs TENSORWIRE_WEED",
}, async (t) => {
  const rootFor = await startS3(t);
  const session = await (await serve(t, { storage: [rootFor("runs")] })).open();
  for (const step of [1, 2]) {
    const large = { dtype: "int32", shape: [3 << 20] };
    const tensors = [
      ["small", step],
      ["large", 10 + step],
    ];
    const { results } = await session.batch([
      ["tensor", step, [step, 7]],
      ["op", 10 + step, "ones", [], { attrs: large }],
      ["save_step", "run", step, tensors, { keep: 1 }],
      ["save", "x.safetensors", tensors],
      ["save", "bundle", tensors, { format: "tensorflow" }],
    ]);
    assert.deepEqual(
      results.filter(({ error }) => error),
      [],
    );
    for (const uri of ["run", "x.safetensors", "bundle"])
      assert.deepEqual(await loaded(session, uri, "small"), [step, 7]);
  }
  const summed = await session.batch([
    ["load", 20, "run", ["large"]],
    ["op", 21, "sum", [20]],
    ["read", 21],
  ]);
  assert.deepEqual(last(summed).value.data, [3 << 20]);
  const kept = ["checkpoint", "ckpt-2.data-00000-of-00001", "ckpt-2.index"];
  assert.deepEqual(last(await session.batch([["list", "run"]])).value, kept);
  await race(t, rootFor("race"), 2);
});

test("the example plugin adds a scheme", async (t) => {
  const folder = scratchFolder(t);
  writeFileSync(join(folder, "a.npz.gz"), gzipSync(readFileSync(`${fixtures}/ours/arrays.npz`)));
  const flags = ["--plugin", "examples/plugins/gzip-files.mjs", "--storage", `gzip://${folder}`];
  const session = await (await spawnServer(t, flags)).open();
  assert.deepEqual(await loaded(session, "a.npz", "int8"), [-128, 127, 0, 1, 2, 100]);
  assert.equal(last(await session.batch([["save", "b.npz", []]])).error.code, "UNIMPLEMENTED");
});

test("a load and a save report their progress, and stop on a cancel", async (t) => {
  const header = npyHeader({ dtype: "uint8", shape: [256 << 20] });
  let [gate, calls, commits] = [Promise.resolve(), 0, 0];
  const pass = () => (++calls > 3 ? gate : undefined);
  const size = header.length + (256 << 20);
  const slow = () => ({
    stat: async (path) => (path === "x.npy" ? { kind: "file", size, signature: "" } : null),
    open: async () => ({
      size,
      read: async (at, into) => (at < header.length ? header.copy(into, 0, at) : pass()),
      close: async () => {},
    }),
    create: async () => ({
      write: async () => pass(),
      commit: async () => commits++,
      abandon() {},
    }),
  });
  const plugins = { schemes: { slow }, close() {} };
  const server = await serve(t, { storage: ["slow://"], plugins });
  const session = await server.open();
  await session.batch([
    ["op", 0, "ones", [], { attrs: { dtype: "uint8", shape: [256 << 20] } }],
    ["sync"],
  ]);
  for (const command of [
    ["load", 1, "x.npy", ["arr_0"]],
    ["save", "y.npy", [["y", 0]]],
    ["save", "y.npz", [["y", 0]]],
  ]) {
    let open = () => {};
    [gate, calls] = [
      new Promise((resolve) => {
        open = resolve;
      }),
      0,
    ];
    const reply = session.batch([command]);
    const progress = () => server.ask("GET", `${session.path}/progress`);
    const ended = reply.then(({ text }) => assert.fail(text));
    await Promise.race([ended, eventually(async () => calls > 3 && (await progress()).done > 0)]);
    assert.equal((await progress()).total, 256 << 20);
    const arrived = once(server.app.server, "request");
    const cancelled = server.ask("POST", `${session.path}/cancel`);
    await arrived.then(progress);
    open();
    await cancelled;
    assert.equal(last(await reply).error.code, "CANCELLED");
    assert.ok(calls < 20);
  }
  assert.deepEqual(
    [commits, last(await session.batch([["stats"]])).value.bytes_in_use],
    [0, 256 << 20],
  );
});

test("an upload that is cut off leaves the old file", async (t) => {
  const folder = scratchFolder(t);
  writeFileSync(join(folder, "x"), "old");
  const server = await serve(t, { storage: [folder] });
  const { path } = await server.open();
  const headers = { "content-type": "application/octet-stream", "content-length": 100 };
  const upload = request(`${server.url}${path}/file?uri=x`, { method: "PUT", headers });
  upload.on("error", () => {}).write("new");
  await eventually(async () => (await server.ask("GET", `${path}/progress`)).done === 3);
  upload.destroy();
  await eventually(() => readdirSync(folder).length === 1);
  assert.equal((await server.ask("GET", `${path}/file?uri=x`)).text, "old");
  const stale = await server.ask("GET", `${path}/file?uri=x&signature=other`);
  assert.equal(stale.error.code, "FAILED_PRECONDITION");
});
