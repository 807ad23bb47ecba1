import assert from "node:assert/strict";
import test from "node:test";
import { scratchFolder, seeded } from "../support.ts";
import { put, serve, startS3, staticFiles, textOf, volumeOn, weed } from "./support.ts";

const refused = (work, code, pattern = /./) => assert.rejects(work, { code, message: pattern });

function noise(length) {
  const { below } = seeded(length);
  return Buffer.alloc(length, Buffer.from(Array.from({ length: 65_521 }, () => below(256))));
}

// Each case gets the volume under test, and one through which to put files in it.
const reading = {
  async "reads any range"(volume, source) {
    const bytes = noise((17 << 20) + 5);
    await put(source, "big", bytes);
    await volume.reading("big", async (file) => {
      assert.equal(file.size, bytes.length);
      const ranges = [
        [0, 1],
        [7, 0],
        [(1 << 20) - 3, 9],
        [bytes.length - 4, 4],
        [1, bytes.length - 1],
      ];
      for (const [at, length] of ranges)
        assert.ok((await file.read(at, length)).equals(bytes.subarray(at, at + length)), `${at}`);
      await refused(file.read(bytes.length - 1, 2), "OUT_OF_RANGE", /big/);
      await refused(file.read(0, 2 ** 50), "OUT_OF_RANGE");
    });
  },

  async "keeps names as they are, and normalises paths"(volume, source) {
    for (const name of ["a b", "ü/名", "100%", "a%20b", "q?x#y", "a+b&c", "empty"]) {
      await put(source, name, name === "empty" ? "" : name);
      assert.equal(await textOf(volume, `./x//../${name}`), name === "empty" ? "" : name);
      assert.equal((await volume.stat(await volume.resolve(name))).kind, "file");
    }
  },

  async "sees a file that has been replaced"(volume, source) {
    await put(source, "f", "one");
    const first = await volume.stat("f");
    assert.equal(await textOf(volume, "f"), "one");
    const opened = await volume.open("f");
    await put(source, "f", "two");
    assert.notEqual((await volume.stat("f")).signature, first.signature);
    assert.equal(await textOf(volume, "f"), "two");
    assert.match(await opened.read().then(String, (error) => error.message), /^one$|replaced/);
    await opened.close();
  },

  async "gives a status for every path"(volume, source) {
    await put(source, "d/f", "x");
    const statuses = await volume.exist(["absent", "d/f", "../out", "d/absent", "a\0b"]);
    assert.deepEqual(
      statuses.map((status) => status?.code),
      ["NOT_FOUND", undefined, "PERMISSION_DENIED", "NOT_FOUND", "INVALID_ARGUMENT"],
    );
    await refused(volume.open("d/absent"), "NOT_FOUND", /d\/absent: it does not exist/);
  },
};

const writing = {
  async "tells files from folders"(volume) {
    await put(volume, "d/e/f", "x");
    assert.deepEqual(
      [(await volume.stat("d")).kind, (await volume.stat("d/e/f")).size],
      ["folder", 1],
    );
    const wrong = [
      () => volume.open("d"),
      () => volume.list("d/e/f"),
      () => volume.stat("d/e/f/g"),
      () => put(volume, "d/e", "x"),
      () => put(volume, "d/e/f/g/h", "x"),
      () => volume.rename("d", "c"),
      () => volume.rename("d/e/f", "d"),
      () => volume.remove("d"),
      () => volume.remove(".", { recursive: true }),
    ];
    for (const work of wrong) await refused(work, "FAILED_PRECONDITION");
    assert.equal(await textOf(volume, "d/e/f"), "x");
  },

  async "replaces a file all at once, or not at all"(volume) {
    await put(volume, "f", "old");
    const failing = volume.writing("f", async (write) => {
      await write(noise(17 << 20));
      assert.deepEqual([await volume.list(""), await textOf(volume, "f")], [["f"], "old"]);
      throw new Error("stopped");
    });
    await assert.rejects(failing, /stopped/);
    assert.deepEqual([await volume.list(""), await textOf(volume, "f")], [["f"], "old"]);
  },

  async "lists and globs"(volume) {
    assert.deepEqual(await volume.list(""), []);
    for (const name of ["a/x1", "a/x2", "a/y1", "ab/x1", "a/deep/x1", "*", ".h"])
      await put(volume, name, "");
    assert.deepEqual(await volume.list("a"), ["deep", "x1", "x2", "y1"]);
    await refused(volume.list("b"), "NOT_FOUND");
    const root = await volume.resolve("");
    const patterns = {
      "*": ["*", ".h", "a", "ab"],
      "\\*": ["*"],
      "a*/x1": ["a/x1", "ab/x1"],
      "a/?1": ["a/x1", "a/y1"],
      "a/[x-y][^1]": ["a/x2"],
      "a?x1": [],
      "*/*/*": ["a/deep/x1"],
      "a/x1": ["a/x1"],
      "b/*": [],
    };
    for (const [pattern, names] of Object.entries(patterns))
      assert.deepEqual(
        await volume.glob(pattern),
        names.map((name) => `${root}/${name}`),
        pattern,
      );
    await refused(volume.glob("a/[x"), "INVALID_ARGUMENT");
  },

  async "renames and deletes"(volume) {
    await put(volume, "a", "1");
    await put(volume, "d/e/b", "2");
    await volume.rename("a", "a");
    await volume.rename("a", "d/e/b");
    await volume.rename("d/e/b", "d/new/c");
    assert.deepEqual([await volume.list(""), await textOf(volume, "d/new/c")], [["d"], "1"]);
    await refused(volume.rename("a", "b"), "NOT_FOUND");
    await refused(volume.remove("a"), "NOT_FOUND");
    await volume.remove("d", { recursive: true });
    assert.deepEqual(await volume.list(""), []);
  },
};

async function conforms(t, rootFor) {
  for (const [at, [name, check]] of Object.entries({ ...reading, ...writing }).entries()) {
    const volume = volumeOn(rootFor(`case${at}`));
    await t.test(name, () => check(volume, volume));
  }
}

test("file://", (t) => conforms(t, (name) => `${scratchFolder(t)}/${name}`));

test("mem://", (t) => conforms(t, (name) => `mem://scratch/${name}`));

test("s3://", { skip: !weed && "TENSORWIRE_WEED does not name SeaweedFS's program" }, async (t) => {
  const rootFor = await startS3(t);
  await conforms(t, rootFor);
  await t.test("names a wrong key", async () => {
    process.env.AWS_SECRET_ACCESS_KEY = "wrong";
    await refused(put(volumeOn(rootFor("x")), "f", ""), "PERMISSION_DENIED", /S3 answered 403/);
  });
});

test("https://", async (t) => {
  const folder = scratchFolder(t);
  const origin = await serve(t, staticFiles(folder));
  for (const [at, [name, check]] of Object.entries(reading).entries())
    await t.test(name, () =>
      check(volumeOn(`${origin}/case${at}`), volumeOn(`${folder}/case${at}`)),
    );
  await t.test("does nothing else", async () => {
    const volume = volumeOn(`${origin}/case0`);
    const others = [
      () => put(volume, "f", ""),
      () => volume.list(""),
      () => volume.glob("*"),
      () => volume.remove("big"),
      () => volume.rename("big", "b"),
    ];
    for (const work of others) await refused(work, "UNIMPLEMENTED");
  });
});
