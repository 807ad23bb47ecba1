/** The release checks. Exits with 2 if any fails. */

import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { formatByteSize } from "../src/core/byte-size.ts";
import { npmPinProblems, pythonPinProblems } from "./pins.ts";
import { type Artifact, sizeProblems } from "./sizes.ts";

const text = (path: string): string => readFileSync(path, "utf8");
const python = (...args: string[]): string =>
  execFileSync(".venv/bin/python", args, { encoding: "utf8", stdio: "pipe" });

const listZip = `import json, sys, zipfile
print(json.dumps([{"path": f.filename, "bytes": f.compress_size} for f in zipfile.ZipFile(sys.argv[1]).filelist]))`;

function buildWheel(): Artifact {
  const folder = mkdtempSync(join(tmpdir(), "tensorwire-wheel-"));
  try {
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", folder, "clients/python");
    const [name] = readdirSync(folder);
    const path = join(folder, name);
    return { name, bytes: statSync(path).size, files: JSON.parse(python("-c", listZip, path)) };
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const wheel = buildWheel();
const problems = [
  ...sizeProblems(wheel, process.env.TENSORWIRE_WHEEL_LIMIT || "150k"),
  ...npmPinProblems(JSON.parse(text("package.json")), JSON.parse(text("package-lock.json"))),
  ...pythonPinProblems(text("requirements.in"), text("requirements.txt")),
];
for (const problem of problems) console.error(problem);
if (problems.length > 0) process.exitCode = 2;
else console.log(`${wheel.name} is ${formatByteSize(wheel.bytes)}; all pins are exact and locked`);
