/** The pin gate for Go, where a requirement is both the pin and the low end of a major version. */

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import semver from "semver";
import { shellIn } from "../check.ts";

interface Module {
  readonly Path: string;
  readonly Version: string;
}

interface GoMod {
  readonly Module: Module;
  readonly Require: readonly Module[] | null;
  readonly Replace: readonly { readonly Old: Module }[] | null;
}

export const readGoMod = async (folder: string): Promise<GoMod> =>
  JSON.parse(await shellIn(folder)("go", "mod", "edit", "-json"));

export async function goPinProblems(folder: string): Promise<string[]> {
  const { Require, Replace } = await readGoMod(folder);
  const lock = join(folder, "go.sum");
  const sums = existsSync(lock) ? readFileSync(lock, "utf8").split("\n") : [];
  return [
    ...(Require ?? []).flatMap(({ Path, Version }) => {
      if (!semver.valid(Version)) return [`${Path} must be pinned exactly, got ${Version}`];
      const locked = sums.some((line) => line.startsWith(`${Path} ${Version}/go.mod `));
      return locked ? [] : [`${Path} is pinned to ${Version}, which go.sum lacks`];
    }),
    ...(Replace ?? []).map(({ Old }) => `${Old.Path} is replaced, which users' builds ignore`),
  ];
}
