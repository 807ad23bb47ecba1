import assert from "node:assert/strict";
import { symlinkSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { StorageRoots } from "../../src/storage/files/roots.ts";
import { formatAddress, parseAddress, pathWithin } from "../../src/storage/files/uri.ts";
import { scratchFolder, seeded } from "../support.ts";
import { unlessRefused, unlimited, volumeOn } from "./support.ts";

const base = { scheme: "file", authority: "", path: "srv/red" };

test("any text is refused, or gives a plain address that reads back the same", () => {
  const { below, pick } = seeded(1);
  const starts = ["", "", "/", "file://", "FILE:///srv/red/", "s3://b", "https://h/", "mem://"];
  const pieces = [..."//.a:~?# é😀\\%\n\ud800", "..", "../", "red", "%2e", "%2F", "%25", "%00"];
  const seen = { refused: 0, inside: 0, outside: 0 };
  for (let round = 0; round < 5000; round++) {
    const uri = pick(starts) + Array.from({ length: below(7) }, () => pick(pieces)).join("");
    const address = unlessRefused(() => parseAddress(uri, base));
    if (!address) {
      seen.refused++;
      continue;
    }
    assert.doesNotMatch(formatAddress(address), /\p{Cc}|\p{Cs}/u);
    if (address.path) assert.doesNotMatch(`/${address.path}/`, /\/\.{0,2}\//, uri);
    assert.deepEqual(parseAddress(formatAddress(address), base), address, uri);
    const [first, second, ...rest] = address.path.split("/");
    const isInside = address.scheme === "file" && first === "srv" && second === "red";
    assert.equal(pathWithin(base, address), isInside ? rest.join("/") : null, uri);
    seen[isInside ? "inside" : "outside"]++;
  }
  assert.ok(Math.min(...Object.values(seen)) > 500, JSON.stringify(seen));
});

test("a file URI names the path that it does for Node", () => {
  const { below, pick } = seeded(2);
  const name = () => Array.from({ length: 1 + below(4) }, () => pick([..."a.%2 ?#,é😀"])).join("");
  for (let round = 0; round < 1000; round++) {
    const url = pathToFileURL(`/${name()}/${name()}/z`);
    assert.equal(`/${parseAddress(url.href, base).path}`, fileURLToPath(url));
  }
});

test("what only looks like a URI or a home folder makes no folder of that name", () => {
  assert.throws(() => parseAddress("s3:/bucket/w.npz", base), /two slashes/);
  assert.throws(() => parseAddress("~/w.npz", base), /~ stands for nothing/);
  assert.equal(parseAddress("./~/12:30/w.npz", base).path, "srv/red/~/12:30/w.npz");
});

test("a root that cannot be what was meant is refused", (t) => {
  const top = scratchFolder(t);
  writeFileSync(`${top}/file`, "");
  for (const [root, message] of [
    [`${top}?shared=false`, /takes no value/],
    [`${top}?readonly`, /no option "readonly"/],
    ["s3://bucket?endpont=x", /no option "endpont"/],
    ["s3://", /names no bucket/],
    ["?shared", /names no folder/],
    [`${top}/file`, /is not a folder/],
    [`${top}/file/below`, /cannot be reached/],
    [`${top}/absent?shared`, /does not exist/],
  ])
    assert.throws(() => volumeOn(root), { code: "INVALID_ARGUMENT", message });
});

test("a link does not hide that a private root lies in a shared one", (t) => {
  const [common, other] = [scratchFolder(t), scratchFolder(t)];
  symlinkSync(common, `${other}/link`);
  assert.throws(() => volumeOn([`${other}/link/runs`, `${common}?shared`]), /another's files/);
});

test("a tenant's functions are not kept where a shared root would show them", async (t) => {
  const top = scratchFolder(t);
  process.env.XDG_DATA_HOME = `${top}/data`;
  const listFor = (tenant) =>
    new StorageRoots([`${top}?shared`]).lastingVolumeOf(tenant, unlimited()).list("");
  await assert.rejects(listFor("red"), /which all can read/);
  assert.deepEqual(await listFor(null), []);
});
