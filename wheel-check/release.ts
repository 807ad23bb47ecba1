/** Builds the packages from a copy of the checkout, so that no stale build output ships. */

import { cpSync, existsSync, mkdirSync, readdirSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { own, shellIn, toolsPython } from "./check.ts";

export interface Artifact {
  readonly name: string;
  readonly bytes: number;
  readonly files: readonly { readonly path: string; readonly bytes: number }[];
}

export interface Package extends Artifact {
  readonly path: string;
}

/** Copies all that git does not ignore, committed or not, into a repository of one commit. */
export async function snapshot(checkout: string, copy: string): Promise<string> {
  const listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
  for (const path of (await shellIn(checkout)("git", ...listing)).split("\0")) {
    if (path && existsSync(join(checkout, path))) cpSync(join(checkout, path), join(copy, path));
  }
  const run = shellIn(copy, { GIT_CONFIG_GLOBAL: "/dev/null" });
  await run("git", "init", "--initial-branch=main");
  await run("git", "add", "--all");
  await run("git", "config", "user.name", "wheel-check");
  await run("git", "config", "user.email", "wheel-check@localhost");
  await run("git", "commit", "--message", "Snapshot");
  for (const tools of ["node_modules", ".venv"]) symlinkSync(own(tools), join(copy, tools));
  return copy;
}

function once<T>(make: () => Promise<T>): () => Promise<T> {
  let made: Promise<T> | undefined;
  return () => (made ??= make());
}

const listZip = `import json, sys, zipfile
files = zipfile.ZipFile(sys.argv[1]).filelist
print(json.dumps([{"path": file.filename, "bytes": file.compress_size} for file in files]))`;

interface PackReport {
  readonly filename: string;
  readonly size: number;
  readonly files: readonly { readonly path: string; readonly size: number }[];
}

/** Each part is made when a check first asks for it, under `scratch`. */
export class Release {
  constructor(
    readonly checkout: string,
    private readonly scratch: string,
  ) {}

  readonly source = once(() => snapshot(this.checkout, this.newFolder("source")));
  readonly server = once(() => this.pack(".", "server-tarball"));
  readonly client = once(() => this.pack("clients/typescript", "client-tarball"));
  readonly wheel = once(() => this.build("clients/python", "wheel"));
  readonly torchWheel = once(() => this.build("clients/torch", "torch-wheel"));

  newFolder(name: string): string {
    const path = join(this.scratch, name);
    mkdirSync(path);
    return path;
  }

  private async build(project: string, output: string): Promise<Package> {
    const run = shellIn(join(await this.source(), project));
    const folder = this.newFolder(output);
    await run(toolsPython, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder);
    const [name] = readdirSync(folder);
    const path = join(folder, name);
    const files = JSON.parse(await run(toolsPython, "-c", listZip, path));
    return { name, path, bytes: statSync(path).size, files };
  }

  private async pack(project: string, output: string): Promise<Package> {
    const run = shellIn(join(await this.source(), project));
    const folder = this.newFolder(output);
    const flags = ["--json", "--foreground-scripts=false", "--pack-destination", folder];
    const [report]: PackReport[] = Object.values(JSON.parse(await run("npm", "pack", ...flags)));
    return {
      name: report.filename,
      path: join(folder, report.filename),
      bytes: report.size,
      files: report.files.map(({ path, size }) => ({ path, bytes: size })),
    };
  }
}
