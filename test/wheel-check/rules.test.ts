import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import test from "node:test";
import { isInstalled } from "../../wheel-check/check.ts";
import { goPinProblems } from "../../wheel-check/pins/go.ts";
import {
  clientPinProblems,
  oldestNpmPackages,
  serverPinProblems,
} from "../../wheel-check/pins/npm.ts";
import { readPythonPins } from "../../wheel-check/pins/python.ts";
import { readTorchPins, type TorchPins, torchPinProblems } from "../../wheel-check/pins/torch.ts";
import { nativeCodeProblems, sizeProblems } from "../../wheel-check/sizes.ts";

function folderOf(t, files: Record<string, string>) {
  const folder = mkdtempSync(join(tmpdir(), "tensorwire-"));
  t.after(() => rmSync(folder, { recursive: true }));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  return folder;
}

test("only an artifact strictly over its limit fails, and its largest files are named", () => {
  const files = [
    { path: "small.py", bytes: 10 },
    { path: "big.py", bytes: 2000 },
  ];
  const problems = (bytes, limit) => sizeProblems({ name: "x.whl", bytes, files }, limit);
  assert.deepEqual(
    [problems(2048, "2k"), problems(2 ** 30, "1G"), problems(1e9, "off")],
    [[], [], []],
  );
  assert.match(problems(2049, "2k")[0], /2049 bytes.*limit of 2k.*big.py.*small.py/s);
  assert.throws(() => problems(1, "small"), /expected a size/);
});

test("a client with native code fails", () => {
  const problems = (name, path) =>
    nativeCodeProblems({ name, bytes: 1, files: [{ path, bytes: 1 }] });
  assert.deepEqual(problems("x-1-py3-none-any.whl", "x/sort.py"), []);
  assert.match(problems("x-1-py3-none-any.whl", "x/fast.so").join(), /native code: x\/fast.so/);
  assert.match(problems("x-1-cp311-abi3-linux.whl", "x.py").join(), /not tagged as pure/);
  assert.match(problems("x-1.tgz", "fast.node").join(), /native code/);
});

const lock = {
  packages: { "": { dependencies: { a: "1.2.0" } }, "node_modules/a": { version: "1.2.0" } },
};

test("the server's npm pins are exact and locked", () => {
  const problems = (dependencies) => serverPinProblems({ dependencies }, lock).join();
  assert.equal(problems({ a: "1.2.0" }), "");
  for (const a of ["^1.2.0", "~1.2.0", "1.2", "latest", "*"])
    assert.match(problems({ a }), /pinned exactly/);
  assert.match(problems({ a: "1.2.1" }), /lock file has 1.2.0/);
  assert.match(problems({}), /no longer in package.json/);
  const hosted = { packages: { "node_modules/b": { resolved: "file:b.tgz" } } };
  assert.match(serverPinProblems({}, hosted).join(), /ties node_modules\/b to one address/);
});

test("a client's npm ranges are bounded, and hold the locked version", () => {
  const problems = (a) => clientPinProblems({ dependencies: { a } }, lock).join();
  assert.deepEqual([problems(">=1.1.0 <2"), problems("^1.1.0")], ["", ""]);
  for (const range of [">=1.1.0", "<2", "*", "1.2.0", "latest", "^1.1.0 || >=3"])
    assert.match(problems(range), /needs a range/);
  assert.match(problems("^2.0.0"), /lock file has 1.2.0/);
  assert.match(clientPinProblems({ devDependencies: { a: "^1.2.0" } }, lock).join(), /exactly/);
  assert.deepEqual(oldestNpmPackages({ dependencies: { a: ">=1.1 <2" } }), ["a@1.1.0"]);
});

test("Python pins are exact, locked, and one to an interpreter", { concurrency: 2 }, async (t) => {
  const split = (old, now) =>
    `numpy==2.1; python_version ${old}\nnumpy==2.4; python_version ${now}`;
  const numpy = split('< "3.11"', '>= "3.11"');
  const read = ({ wanted = numpy, range = "numpy>=2.0,<3", python = ">=3.10" }) =>
    readPythonPins(
      folderOf(t, {
        "requirements.in": `\ufeffFlit_Core == 3.1  # builds\r\n${wanted}`,
        "requirements.txt": `flit-core==3.1\n${numpy.replaceAll("python_", "python_full_")}\n  # via -r requirements.in`,
        "clients/python/pyproject.toml": `build-system.requires = ["flit_core==3.1"]
          [project]
          requires-python = "${python}"
          dependencies = ["${range}"]
          classifiers = ["Python :: 3.10", "Python :: 3.11", "Python :: 3.12"]`,
      }),
    );
  assert.deepEqual(await read({}), {
    problems: [],
    oldest: ["numpy==2.0"],
    pythons: ["3.10", "3.11", "3.12"],
  });
  for (const [change, message] of [
    [{ wanted: "a\nb>=3\nc~=3.1\nd==3.*" }, /(must be pinned exactly.*){4}/],
    [{ wanted: numpy.replace("2.4", "2.5") }, /2.5 on Python 3.11, but the lock file has 2.4/],
    [
      { wanted: split('< "3.11"', '> "3.11"') },
      /^numpy has 0 pins on Python 3.11, and needs exactly one$/,
    ],
    [{ wanted: split('<= "3.11"', '>= "3.11"') }, /numpy has 2 pins on Python 3.11/],
    [{ wanted: "" }, /numpy is in the lock file, but no longer/],
    [{ range: "numpy>=2.2" }, /on Python 3.10 the lock file has 2.1.*needs a range/],
    [{ python: ">=3.9" }, /classifiers must list each Python/],
  ])
    assert.match((await read(change)).problems.join(), message);
});

test("Go pins are exact and locked", { skip: !isInstalled("go") && "needs Go" }, async (t) => {
  const problems = async (lines) => {
    const sums = "a.test/a v1.2.0/go.mod h1:x\n";
    const files = { "go.mod": `module m\n${lines}\n`, "go.sum": sums };
    return (await goPinProblems(folderOf(t, files))).join();
  };
  assert.equal(await problems("require a.test/a v1.2.0"), "");
  assert.match(await problems("require a.test/a v1.3.0"), /go.sum lacks/);
  assert.match(await problems("replace a.test/a => ../a"), /is replaced/);
  assert.match(await problems("require a.test/a latest").catch(String), /latest/);
});

test("the PyTorch package takes only what is tested, and its tests are locked", () => {
  const pins = readTorchPins(".");
  const faults: [Partial<TorchPins>, RegExp][] = [
    [{ clientVersion: "9.0.0" }, /tensorwire==9\.0\.0/],
    [{ tested: [98, 99] }, /torch>=2\.98,<2\.100/],
    [{ wanted: [], locked: ["peft>=0.1"] }, /pinned exactly/],
    [{ wanted: ["peft==0.0.1"] }, /not in the lock file/],
  ];
  for (const [change, message] of faults)
    assert.match(torchPinProblems({ ...pins, ...change }).join(), message);
});
