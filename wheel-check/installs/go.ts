/** Adds the Go client to a new module. */

import { join } from "node:path";
import { shellIn } from "../check.ts";
import { readGoMod } from "../pins/go.ts";
import { expectTrained } from "../server.ts";
import { copyProgram, gitUrl, type Install, interpreter } from "./install.ts";

/** Go wants a host in a repository's name. Git maps this one to the local URL, and dials nothing. */
const repository = "git.invalid/tensorwire";

export async function installGoClient(
  { release, origin, folder }: Install,
  url: string,
): Promise<string> {
  const run = shellIn(folder, {
    TENSORWIRE_URL: url,
    GOMODCACHE: release.newFolder(`go-modules-${origin}`),
    GOFLAGS: "-modcacherw",
    // Otherwise an old Go would fetch a newer one, and hide that it is too old.
    GOTOOLCHAIN: "local",
    GOPRIVATE: "git.invalid",
    GIT_ALLOW_PROTOCOL: "https:file",
    GIT_CONFIG_COUNT: "1",
    GIT_CONFIG_KEY_0: `url.${await gitUrl(release)}.insteadOf`,
    GIT_CONFIG_VALUE_0: `https://${repository}`,
  });
  const go = (...args: string[]) => run(interpreter("go", origin), ...args);
  const source = join(await release.source(), "clients/go");
  const { Module, Require } = await readGoMod(source);
  const dependencies = (Require ?? []).map(({ Path }) => Path);

  if (origin === "file") {
    const archive = join(folder, "client.tar.gz");
    await shellIn(source)("git", "archive", "--prefix=client/", "--output", archive, "HEAD");
    await run("tar", "--extract", "--file", archive);
  }
  const replacement = origin === "file" ? "./client" : `${repository}.git/clients/go@main`;
  copyProgram("train.go", folder);
  await go("mod", "init", "train");
  await go("mod", "edit", "-replace", `${Module.Path}=${replacement}`);
  await go("mod", "tidy");
  if (origin === "git") await go("get", ...dependencies.map((path) => `${path}@latest`));
  expectTrained(await go("run", "."));
  const versions = [await go("env", "GOVERSION"), await go("list", "-m", ...dependencies)];
  return `trained on ${versions.join("\n").replaceAll("\n", ", ")}`;
}
