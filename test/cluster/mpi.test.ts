import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import test from "node:test";
import { constants, parameters } from "../../src/cluster/mpi/library.ts";
import { isInstalled } from "../../wheel-check/check.ts";

const skip = !isInstalled("mpicc") && "needs MPICH's headers";

const preprocessed = (text) =>
  execFileSync("mpicc", ["-E", "-P", "-x", "c", "-"], { input: `#include <mpi.h>\n${text}` })
    .toString()
    .replace(/\s+/g, " ");

test("the constants are those of mpi.h", { skip }, () => {
  const names = Object.keys(constants);
  const [, ...found] = preprocessed(names.map((name) => `@ ${name}`).join("\n")).split("@");
  const numbers = found.map((text) => Number(/\b(0x[0-9a-f]+|\d+)\b/.exec(text)[1]));
  assert.deepEqual(numbers, Object.values(constants));
});

test("the parameters are those of mpi.h", { skip }, () => {
  const header = preprocessed("");
  const integers = ["int", ...[...header.matchAll(/typedef int (\w+);/g)].map(([, name]) => name)];
  const kindsIn = (list) =>
    list.split(",").flatMap((text) => {
      const [type] = text.trim().split(" ");
      if (/[*[]|uintptr_t/.test(text)) return ["pointer"];
      return integers.includes(type) ? ["int"] : ["", "void"].includes(type) ? [] : [text];
    });
  for (const [name, bound] of Object.entries(parameters)) {
    const [, declared] = new RegExp(`int ${name}\\(([^)]*)\\)`).exec(header);
    assert.deepEqual(kindsIn(bound), kindsIn(declared), name);
  }
});
