/** Installs the server and the TypeScript client, each in a new npm project. */

import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { own, type Shell, shellIn } from "../check.ts";
import { oldestNpmPackages } from "../pins/npm.ts";
import { expectTrained, runOp, withServer } from "../server.ts";
import { copyProgram, gitUrl, type Install, interpreter, type Origin } from "./install.ts";

const manifestIn = (...path: string[]) =>
  JSON.parse(readFileSync(join(...path, "package.json"), "utf8"));

async function npmInstall(folder: string, ...args: string[]): Promise<void> {
  writeFileSync(join(folder, "package.json"), '{ "private": true, "type": "module" }');
  await shellIn(folder)("npm", "install", "--no-audit", "--no-fund", ...args);
}

/** Shows that the package's type declarations are there, and whole. */
async function checkTypes(folder: string, run: Shell, name: string): Promise<void> {
  const source = `import * as tw from "${name}";\nexport const x: tw.Tensor = tw.sum(tw.asarray([1]));`;
  writeFileSync(join(folder, "typed.ts"), source);
  const flags = ["--noEmit", "--strict", "--module", "nodenext", "--target", "esnext"];
  await run(own("node_modules/.bin/tsc"), ...flags, "typed.ts");
}

export const serverCommand = (folder: string, origin: Origin): string[] => [
  interpreter("node", origin),
  join(folder, "node_modules/.bin/tensorwire"),
  "serve",
];

export async function installServer({ release, origin, folder }: Install): Promise<string> {
  if (origin === "git") await npmInstall(folder, `git+${await gitUrl(release)}`);
  else {
    // The least install that must work. --omit=optional would take prebuilt libraries too.
    await npmInstall(folder, "--ignore-scripts", (await release.server()).path);
    rmSync(join(folder, "node_modules/webgpu"), { recursive: true });
  }
  const [run, node] = [shellIn(folder), interpreter("node", origin)];
  await run(join(folder, "node_modules/.bin/tensorwire"), "doctor");
  await withServer(serverCommand(folder, origin), runOp);
  expectTrained(await run(node, copyProgram("train.mjs", folder), "tensorwire"));
  await checkTypes(folder, run, "tensorwire");
  return `ran an op, and trained embedded, on Node ${await run(node, "--version")}`;
}

export async function installTypeScriptClient(
  { release, origin, folder }: Install,
  url: string,
): Promise<string> {
  const manifest = manifestIn(release.checkout, "clients/typescript");
  if (origin === "git") {
    // npm takes `#path:`, but then installs the repository's root. So the client gets a branch.
    const split = ["subtree", "split", "--prefix=clients/typescript", "--branch=typescript-client"];
    await shellIn(await release.source())("git", ...split);
    await npmInstall(folder, `git+${await gitUrl(release)}#typescript-client`);
  } else {
    const { path } = await release.client();
    await npmInstall(folder, "--omit=optional", path, ...oldestNpmPackages(manifest));
  }
  const [run, node] = [shellIn(folder, { TENSORWIRE_URL: url }), interpreter("node", origin)];
  expectTrained(await run(node, copyProgram("train.mjs", folder), manifest.name));
  await checkTypes(folder, run, manifest.name);
  const versions = Object.keys(manifest.dependencies).map(
    (name) => `${name} ${manifestIn(folder, "node_modules", name).version}`,
  );
  return `trained on Node ${await run(node, "--version")}, ${versions.join(", ")}`;
}
