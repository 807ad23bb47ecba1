import assert from "node:assert/strict";
import test from "node:test";
import { npmPinProblems, pythonPinProblems } from "../../wheel-check/pins.ts";
import { sizeProblems } from "../../wheel-check/sizes.ts";

test("only an artifact strictly over its limit fails, and its largest files are named", () => {
  const files = [
    { path: "small.py", bytes: 10 },
    { path: "big.py", bytes: 2000 },
  ];
  const problems = (bytes, limit) => sizeProblems({ name: "x.whl", bytes, files }, limit);
  assert.deepEqual([problems(2048, "2k"), problems(1e9, "off")], [[], []]);
  assert.match(problems(2049, "2k")[0], /2049 bytes.*limit of 2k.*big.py.*small.py/s);
});

test("a loose npm pin, or a lock file out of step, fails", () => {
  const lock = {
    packages: { "": { dependencies: { a: "1.0.0" } }, "node_modules/a": { version: "1.0.0" } },
  };
  const problems = (dependencies) => npmPinProblems({ dependencies }, lock).join();
  assert.equal(problems({ a: "1.0.0" }), "");
  assert.match(problems({ a: "^1.0.0" }), /pinned exactly/);
  assert.match(problems({ a: "1.0.1" }), /lock file has 1.0.0/);
  assert.match(problems({}), /no longer in package.json/);
});

test("a loose Python pin, or a lock file out of step, fails", () => {
  const problems = (wanted) =>
    pythonPinProblems(wanted, "flit-core==3.1 ; os_name == 'nt'\n  # via\n").join();
  assert.equal(problems("Flit_Core == 3.1  # builds\r\n"), "");
  for (const loose of ["flit-core", "flit-core>=3", "flit-core~=3.1", "flit-core==3.*"])
    assert.match(problems(loose), /pinned exactly/);
  assert.match(problems("flit-core==3.2"), /not in the lock file/);
});
