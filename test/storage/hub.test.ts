/** `hf://`, against a hub of our own that answers as the real one does. */

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Job } from "../../src/storage/checkpoints/job.ts";
import { openCheckpoint } from "../../src/storage/checkpoints/open.ts";
import { StorageRoots } from "../../src/storage/files/roots.ts";
import { scratchFolder } from "../support.ts";
import { put, serve, textOf, unlimited } from "./support.ts";

const header = JSON.stringify({ w: { dtype: "U8", shape: [3], data_offsets: [0, 3] } });
const safetensors = `${String.fromCharCode(header.length)}\0\0\0\0\0\0\0${header}abc`;

async function mockHub(t, token = "") {
  const hub = {
    files: {
      "Acme/tiny main a.txt": "first",
      "Acme/tiny main empty": "",
      "Acme/tiny main onnx/b #1.txt": "nested",
      "Acme/tiny main model.safetensors": safetensors,
      "Acme/tiny v1 a.txt": "older",
      "Acme/tiny refs/pr/1 a.txt": "proposed",
      "Acme/tiny2 main a.txt": "sibling",
      "Acme/secret main a.txt": "private",
    },
    requests: [],
    downloads: 0,
    cuts: 0,
    isDown: false,
    isMirror: false,
    cacheDirectory: scratchFolder(t),
    volumeOn: (root, tenant = null) => new StorageRoots([root], hub).volumeOf(tenant, unlimited()),
  };
  const cdn = await serve(t, ({ url, method, headers }, response) => {
    assert.equal(headers.authorization, undefined);
    const body = hub.files[decodeURIComponent(url.slice(1))];
    const etag = { etag: `"${createHash("md5").update(body).digest("hex")}"` };
    if (method === "HEAD") return response.writeHead(200, etag).end();
    if (headers.range && !body) return response.writeHead(416).end();
    const range = { ...(hub.isMirror || etag), "content-range": `bytes 0-0/${body.length}` };
    if (headers.range) return response.writeHead(206, range).end(body[0]);
    hub.downloads++;
    response.writeHead(200, { "content-length": body.length });
    if (hub.cuts-- > 0) response.write(body[0], () => response.destroy());
    else response.end(body);
  });
  const endpoint = await serve(t, ({ url, headers }, response) => {
    hub.requests.push(url);
    if (hub.isDown) return response.writeHead(503).end();
    const pattern = /^(?:\/api\/models)?\/(.+?\/.+?)\/(resolve|tree)\/([^/?]+)\/?([^?]*)/;
    const [, repo, verb, revision, path] = pattern.exec(url).map(decodeURIComponent);
    if (repo === "Acme/secret" && headers.authorization !== "Bearer hf_right")
      return response.writeHead(401).end();
    const key = `${repo} ${revision} ${path}`;
    if (verb === "resolve" && key in hub.files)
      return response.writeHead(302, { location: `${cdn}/${encodeURIComponent(key)}` }).end();
    const prefix = path ? `${key}/` : key;
    const inside = Object.keys(hub.files).filter((each) => each.startsWith(prefix));
    if (verb === "resolve" || hub.isMirror || inside.length === 0)
      return response.writeHead(404, { "x-error-code": "EntryNotFound" }).end();
    const names = new Set(inside.map((each) => each.slice(prefix.length).split("/")[0]));
    response.end(JSON.stringify([...names].map((name) => ({ path: join(path, name) }))));
  });
  Object.assign(process.env, { HF_ENDPOINT: `${endpoint}/`, HF_TOKEN: token });
  return hub;
}

test("files, folders and revisions are read, and nothing is written", async (t) => {
  const volume = (await mockHub(t)).volumeOn("hf://");
  assert.equal(await textOf(volume, "hf://Acme/tiny/a.txt"), "first");
  assert.equal(await textOf(volume, "hf://Acme/tiny/empty"), "");
  assert.equal(await textOf(volume, "hf://Acme/tiny/onnx/b #1.txt"), "nested");
  assert.equal(await textOf(volume, "hf://Acme/tiny@v1/a.txt"), "older");
  assert.equal(await textOf(volume, "hf://Acme/tiny@refs%2Fpr%2F1/a.txt"), "proposed");
  assert.deepEqual(await volume.list("hf://Acme/tiny/onnx"), ["b #1.txt"]);
  assert.deepEqual(await volume.glob("hf://Acme/tiny@v1/*.txt"), ["hf://Acme/tiny@v1/a.txt"]);
  await assert.rejects(volume.stat("hf://Acme/tiny/absent"), { code: "NOT_FOUND" });
  await assert.rejects(put(volume, "hf://Acme/tiny/new", "x"), /cannot write/);
});

test("a checkpoint opens, even through a mirror that has no listings", async (t) => {
  const hub = Object.assign(await mockHub(t), { isMirror: true });
  for (const uri of ["hf://Acme/tiny/model.safetensors", "hf://Acme/tiny"]) {
    const checkpoint = await openCheckpoint(hub.volumeOn("hf://Acme"), uri, new Job());
    assert.deepEqual(checkpoint.tensors.get("w").shape, [3]);
    await checkpoint.close();
  }
});

test("a root holds only its owner, its repository or its revision", async (t) => {
  const hub = await mockHub(t);
  for (const [root, uri] of [
    ["hf://Acme", "hf://Other/tiny/a.txt"],
    ["hf://Acme/tiny", "hf://Acme/tiny2/a.txt"],
    ["hf://Acme/tiny", "hf://Acme/tiny/../tiny2/a.txt"],
    ["hf://Acme/tiny", "hf://Acme/tiny@..%2F..%2Ftiny2/a.txt"],
    ["hf://Acme/tiny@v1", "hf://Acme/tiny/a.txt"],
    ["hf://Acme", "hf://Acme/%2e%2e/a.txt"],
  ])
    await assert.rejects(textOf(hub.volumeOn(root), uri), /outside your storage|cannot name/);
  await assert.rejects(textOf(hub.volumeOn("hf://Acme", "ann"), "hf://Acme/tiny/a.txt"), /outside/);
  assert.deepEqual(hub.requests, []);
  const shared = hub.volumeOn("hf://Acme/tiny?shared", "ann");
  assert.equal(await textOf(shared, "hf://Acme/tiny@v1/a.txt"), "older");
});

test("the token opens a private repository, and the cache does not", async (t) => {
  const hub = await mockHub(t, "hf_right");
  assert.equal(await textOf(hub.volumeOn("hf://"), "hf://Acme/secret/a.txt"), "private");
  process.env.HF_TOKEN = "hf_wrong";
  await assert.rejects(textOf(hub.volumeOn("hf://"), "hf://Acme/secret/a.txt"), /401.*HF_TOKEN/);
});

test("a file is downloaded once for each version, and outlasts the hub", async (t) => {
  const hub = Object.assign(await mockHub(t), { cuts: 1 });
  const read = () => textOf(hub.volumeOn("hf://"), "hf://Acme/tiny/a.txt");
  assert.deepEqual(await Promise.all([read(), read()]), ["first", "first"]);
  assert.equal(await read(), "first");
  assert.equal(hub.downloads, 2, "one of them was cut short");
  hub.files["Acme/tiny main a.txt"] = "newer";
  assert.equal(await read(), "newer");
  hub.isDown = true;
  assert.equal(await read(), "newer");
});

test("the cache keeps to its limit", async (t) => {
  const hub = await mockHub(t);
  const volume = hub.volumeOn("hf://?cache=3k");
  for (const name of ["a", "b", "c", "d"]) {
    hub.files[`Acme/tiny main ${name}`] = name.repeat(1000);
    assert.equal(await textOf(volume, `hf://Acme/tiny/${name}`), name.repeat(1000));
  }
  const kept = join(hub.cacheDirectory, "hub");
  const total = readdirSync(kept).reduce((sum, name) => sum + statSync(join(kept, name)).size, 0);
  assert.ok(total >= 1000 && total <= 3072, `${total}`);
  hub.files["Acme/tiny main huge"] = "x".repeat(4000);
  await assert.rejects(textOf(volume, "hf://Acme/tiny/huge"), /raise the root's cache=/);
});
