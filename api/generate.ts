/** Rewrites every generated file. With `--check`, it only reports those that are stale. */

import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { CpuDevice } from "../src/devices/cpu/device.ts";
import { describeOps } from "../src/ops/describe.ts";
import { buildApp } from "../src/server/app.ts";
import { goFiles } from "./go.ts";
import { offeredFunctions, offeredOptimizers } from "./offered.ts";
import { dtypeModule } from "./python/dtypes.ts";
import { errorModule } from "./python/errors.ts";
import { operatorModule } from "./python/operators.ts";
import { opModules, optimizerModule } from "./python/ops.ts";
import { opReference } from "./reference.ts";
import { typescriptModules } from "./typescript.ts";

const root = fileURLToPath(new URL("..", import.meta.url));

const json = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

function tidyPython(path: string, source: string): string {
  const ruff = (input: string, ...args: string[]) =>
    execFileSync(".venv/bin/ruff", [...args, "--quiet", "--stdin-filename", path], {
      cwd: root,
      input,
      encoding: "utf8",
    });
  return ruff(ruff(source, "check", "--fix-only"), "format");
}

function tidyTypeScript(path: string, source: string): string {
  return execFileSync("node_modules/.bin/biome", ["format", "--stdin-file-path", path], {
    cwd: root,
    input: source,
    encoding: "utf8",
  });
}

async function generatedFiles(): Promise<Record<string, string>> {
  const ops = describeOps();
  const app = await buildApp(await CpuDevice.open());
  const files: Record<string, string> = {
    "api/ops.json": json({ ops }),
    "api/openapi.json": json(app.swagger()),
    "docs/ops.md": opReference(ops),
  };
  await app.close();
  const [functions, optimizers] = [offeredFunctions(ops), offeredOptimizers(ops)];
  const pythonModules = {
    ...opModules(functions),
    "optim/_rules.py": optimizerModule(optimizers),
    "_dtypes.py": dtypeModule(),
    "_errors.py": errorModule(),
    "_operators.py": operatorModule(functions),
  };
  for (const [name, source] of Object.entries(pythonModules)) {
    const path = `clients/python/tensorwire/${name}`;
    files[path] = tidyPython(path, source);
  }
  for (const [name, source] of Object.entries(typescriptModules(functions, optimizers))) {
    const path = `clients/typescript/src/ops/${name}`;
    files[path] = tidyTypeScript(path, source);
  }
  for (const [name, source] of Object.entries(goFiles(ops))) files[`clients/go/${name}`] = source;
  return files;
}

const { values } = parseArgs({ options: { check: { type: "boolean" } } });
for (const [path, text] of Object.entries(await generatedFiles())) {
  if (existsSync(root + path) && readFileSync(root + path, "utf8") === text) continue;
  if (values.check) {
    console.error(`${path} is stale; run \`npm run generate\``);
    process.exitCode = 1;
  } else {
    writeFileSync(root + path, text);
    console.log(`wrote ${path}`);
  }
}
