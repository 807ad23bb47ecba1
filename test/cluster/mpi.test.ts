import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import test from "node:test";
import {
  handles,
  MPI_THREAD_SERIALIZED,
  mpich,
  openMpi,
  parameters,
} from "../../src/cluster/mpi/abi.ts";
import { isInstalled } from "../../wheel-check/check.ts";

const openMpiFolder = process.env.TENSORWIRE_OPEN_MPI;

const libraries = [
  {
    name: "MPICH",
    abi: mpich,
    compiler: ["mpicc"],
    skip: !isInstalled("mpicc") && "needs MPICH's headers",
    values: Object.values(handles).map(([value]) => value),
  },
  {
    name: "Open MPI",
    abi: openMpi,
    compiler: ["cc", "-I", join(openMpiFolder ?? "", "../include")],
    skip: !openMpiFolder && "needs the folder of Open MPI's programs in TENSORWIRE_OPEN_MPI",
    values: Object.values(handles).map(([, symbol]) => symbol),
  },
];

for (const { name, abi, compiler, skip, values } of libraries) {
  const preprocessed = (text) =>
    execFileSync(compiler[0], [...compiler.slice(1), "-E", "-P", "-x", "c", "-"], {
      input: `#include <mpi.h>\n${text}`,
    })
      .toString()
      .replace(/\s+/g, " ");

  test(`the constants are those of ${name}'s mpi.h`, { skip }, () => {
    const names = [...Object.keys(handles), "MPI_STATUSES_IGNORE"];
    const [, ...found] = preprocessed(names.map((each) => `@ ${each}`).join("\n")).split("@");
    const words = found.map((text) => /\b(0x[0-9a-f]+|\d+|ompi_\w+)\b/.exec(text)[1]);
    const given = words.map((word) => (word.startsWith("ompi") ? word : Number(word)));
    assert.deepEqual(given, [...values, abi.statusesIgnore]);
    const level = `_Static_assert(MPI_THREAD_SERIALIZED == ${MPI_THREAD_SERIALIZED}, "");`;
    const size = `_Static_assert(sizeof(MPI_Request) == ${abi.handleBytes}, "");`;
    execFileSync("cc", ["-fsyntax-only", "-x", "c", "-"], { input: preprocessed(level + size) });
  });

  test(`the parameters are those of ${name}'s mpi.h`, { skip }, () => {
    const header = preprocessed("");
    const typedefs = (pattern) => [...header.matchAll(pattern)].map(([, type]) => type);
    const integers = ["int", ...typedefs(/typedef int (\w+);/g)];
    const pointers = ["uintptr_t", ...typedefs(/typedef struct \w+ \*(\w+);/g)];
    const kindsIn = (list) =>
      list.split(",").flatMap((text) => {
        const [type] = text.trim().split(" ");
        if (/[*[]/.test(text) || pointers.includes(type)) return ["pointer"];
        return integers.includes(type) ? ["int"] : ["", "void"].includes(type) ? [] : [text];
      });
    for (const [call, bound] of Object.entries(parameters)) {
      const [, declared] = new RegExp(`int ${call}\\(([^)]*)\\)`).exec(header);
      assert.deepEqual(
        kindsIn(bound.replaceAll("handle", abi.handleType)),
        kindsIn(declared),
        call,
      );
    }
  });
}
