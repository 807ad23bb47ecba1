import assert from "node:assert/strict";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import test from "node:test";
import { MemoryAccount } from "../../src/runtime/memory-account.ts";
import { matcherOf } from "../../src/storage/files/glob.ts";
import { StorageRoots } from "../../src/storage/files/roots.ts";
import { scratchFolder, seeded } from "../support.ts";
import { put, serve, staticFiles, textOf, unlimited, volumeOn } from "./support.ts";

const denied = (work) => assert.rejects(work, { code: "PERMISSION_DENIED" });

test("dots, escapes and links do not lead out of a root", async (t) => {
  const top = scratchFolder(t);
  mkdirSync(`${top}/root/in`, { recursive: true });
  mkdirSync(`${top}/root-other`);
  writeFileSync(`${top}/root-other/secret`, "secret");
  writeFileSync(`${top}/root/in/own`, "own");
  symlinkSync("../root-other", `${top}/root/out`);
  symlinkSync("../root-other/secret", `${top}/root/link`);
  symlinkSync("../root-other/planted", `${top}/root/dangling`);
  symlinkSync("in", `${top}/root/alias`);
  const volume = volumeOn(`file://${top}/root`);
  const ways = [
    "../root-other/secret",
    `${top}/root-other/secret`,
    `file://${top}/root/%2e%2e%2Froot-other/secret`,
    "out/secret",
    "link",
    "mem://x/secret",
  ];
  for (const uri of ways) {
    await denied(volume.open(uri));
    await denied(put(volume, uri, "x"));
    await denied(volume.rename("in/own", uri));
    await denied(volume.rename(uri, "taken"));
  }
  await denied(volume.list("out"));
  await denied(volume.remove("out/secret"));
  assert.deepEqual(await volume.glob("*/*"), [
    `file://${top}/root/alias/own`,
    `file://${top}/root/in/own`,
  ]);
  await put(volume, "dangling", "x");
  for (const link of ["out", "alias"]) await volume.remove(link, { recursive: true });
  assert.deepEqual(
    [readdirSync(`${top}/root-other`), await textOf(volume, "in/own")],
    [["secret"], "own"],
  );
});

test("a tenant has its own folder of each root, and can only read a shared one", async (t) => {
  const [top, common] = [scratchFolder(t), scratchFolder(t)];
  writeFileSync(`${common}/weights`, "w");
  const [red, blue] = ["red", "blue"].map((name) => volumeOn([top, `${common}?shared`], name));
  await put(red, "f", "red's");
  assert.ok(existsSync(`${top}/red/f`));
  await assert.rejects(blue.open("f"), { code: "NOT_FOUND" });
  for (const uri of ["../red/f", `${top}/red/f`, top]) await denied(blue.stat(uri));
  assert.equal(await textOf(blue, `${common}/weights`), "w");
  await denied(put(blue, `${common}/weights`, "x"));
  await denied(blue.remove(`${common}/weights`));
  await denied(blue.rename(`${common}/weights`, "mine"));
  assert.throws(() => volumeOn([top, `${top}/red`]), /another's files/);
  assert.throws(() => volumeOn("ftp://host/x"), /no file system has the scheme "ftp"/);
});

test("no tenant changes a shared folder that lies in its own", async (t) => {
  const [top, links] = [scratchFolder(t), scratchFolder(t)];
  for (const name of ["public/w", "team/models/released/w"]) await put(volumeOn(top), name, "w");
  symlinkSync(`${top}/public`, `${links}/public`);
  const [direct, linked, deep] = [
    `${top}/public`,
    `${links}/public`,
    `${top}/team/models/released`,
  ];
  for (const shared of [direct, linked]) {
    const roots = [top, `${shared}?shared`];
    const volume = volumeOn(roots, "public");
    for (const name of ["w", "new", `${top}/public/new`]) await denied(put(volume, name, "x"));
    await denied(volume.remove("w"));
    await denied(volume.rename("w", "moved"));
    assert.equal(await textOf(volume, "w"), "w");
    const functions = new StorageRoots(roots).lastingVolumeOf("public", unlimited());
    await assert.rejects(put(functions, "f", ""), /which all can read/);
  }
  const team = volumeOn([top, `${deep}?shared`], "team");
  await put(team, "models/own", "x");
  await denied(team.remove("models", { recursive: true }));
  assert.deepEqual([readdirSync(direct), readdirSync(deep)], [["w"], ["w"]]);
});

test("on a private host, a redirect is followed inside the root only", async (t) => {
  const top = scratchFolder(t);
  await put(volumeOn(top), "root/real", "inside");
  await put(volumeOn(top), "secret", "secret");
  const asked = [];
  const elsewhere = await serve(
    t,
    (request, response) => asked.push(request.url) && response.end(),
  );
  const moves = {
    in: "real",
    up: "../secret",
    escaped: "..%2fsecret",
    away: `${elsewhere}/root/real`,
    round: "round",
  };
  const origin = await serve(t, (request, response) => {
    const location = moves[request.url.slice("/root/".length)];
    return location
      ? response.writeHead(302, { location }).end()
      : staticFiles(top)(request, response);
  });
  const volume = volumeOn(`${origin}/root`);
  assert.equal(await textOf(volume, "in"), "inside");
  for (const name of ["up", "escaped", "away"]) await denied(volume.open(name));
  await assert.rejects(volume.open("round"), /lead nowhere/);
  assert.deepEqual(asked, []);
});

test("files in memory count against the limit until they and their readers are gone", async () => {
  const account = new MemoryAccount("the limit", 1 << 20);
  const volume = volumeOn("mem://m", null, account);
  await put(volume, "f", Buffer.alloc(600_000, 1));
  await assert.rejects(put(volume, "g", Buffer.alloc(600_000)), { code: "RESOURCE_EXHAUSTED" });
  const file = await volume.open("f");
  await volume.remove("f");
  assert.deepEqual([...(await file.read(599_999))], [1]);
  await file.close();
  assert.equal(account.used, 0);
});

test("what a killed server left half written is cleared once it is old", async (t) => {
  const top = scratchFolder(t);
  for (const name of ["old", "new"]) writeFileSync(`${top}/.tensorwire-partial-${name}`, "");
  utimesSync(`${top}/.tensorwire-partial-old`, 0, 0);
  await put(volumeOn(top), "f", "");
  assert.deepEqual(readdirSync(top).sort(), [".tensorwire-partial-new", "f"]);
});

test("wildcards match as the same regular expression does", () => {
  const { pick, below } = seeded(3);
  const parts = {
    a: "a",
    b: "b",
    "*": ".*",
    "?": ".",
    "[a-b]": "[a-b]",
    "[^a]": "[^a]",
    "\\*": "\\*",
  };
  for (let round = 0; round < 5000; round++) {
    const tokens = Array.from({ length: below(6) }, () => pick(Object.keys(parts)));
    const name = Array.from({ length: below(7) }, () => pick([..."aab*😀"])).join("");
    const expected = new RegExp(`^${tokens.map((token) => parts[token]).join("")}$`, "u").test(
      name,
    );
    assert.equal(matcherOf(tokens.join(""))(name), expected, `${tokens.join("")} on ${name}`);
  }
});
