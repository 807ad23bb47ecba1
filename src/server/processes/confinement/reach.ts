/** The files that a tenant's worker may read and write. */

import { type Dirent, existsSync, readdirSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { compilerCommand, wordsOf } from "../../../devices/cpu/toolchain.ts";

export interface Reach {
  readonly readable: readonly string[];
  readonly writable: readonly string[];
}

export interface Places extends Reach {
  /** Kept from it wherever they lie, apart from what `readable` and `writable` name inside them. */
  readonly secretFiles: readonly string[];
  readonly secretFolders: readonly string[];
  /** Nothing says what a plugin needs, so it may have all but the secrets. */
  readonly hasPlugins: boolean;
}

const systemFolders =
  "/bin /etc /gnu /lib /lib32 /lib64 /nix /opt /proc /run/opengl-driver /run/systemd/resolve /sbin /snap /sys /usr";

/** Those that name programs, libraries, drivers, certificates and the keys of buckets. */
const pathVariables =
  /^((LD_LIBRARY_|LIBRARY_|C_INCLUDE_|C|CUDA_)?PATH|CUDA_HOME|VK_\w+|SSL_CERT_\w+|NODE_EXTRA_CA_CERTS|AWS_\w+_(FILE|BUNDLE))$/;

const devicePattern = /^(null|zero|u?random|nvidia.*|dri|dxg|kfd)$/;

const real = (paths: readonly string[]): string[] =>
  paths.filter(existsSync).map((path) => realpathSync.native(path));

/** A program's libraries and headers lie beside its `bin`. */
function installationOf(program: string): string[] {
  const folders = program.includes("/") ? [""] : (process.env.PATH ?? "").split(":");
  const [found] = real(folders.map((folder) => join(folder, program)));
  if (!found) return [];
  const [bin, prefix] = [dirname(found), dirname(dirname(found))];
  return ["/", homedir()].includes(prefix) || basename(bin) !== "bin" ? [bin] : [prefix];
}

function software(): string[] {
  const code = fileURLToPath(new URL("../../..", import.meta.url));
  const named = Object.entries(process.env).flatMap(([name, value = ""]) =>
    pathVariables.test(name) ? value.split(":").filter((path) => path.startsWith("/")) : [],
  );
  return [
    ...systemFolders.split(" "),
    ...named,
    ...[process.execPath, "cc", ...wordsOf(compilerCommand())].flatMap(installationOf),
    ...(createRequire(import.meta.url).resolve.paths("fastify") ?? []),
    code,
    join(code, "../package.json"),
    join(homedir(), ".aws"),
  ];
}

function entriesOf(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch {
    return [];
  }
}

/** Landlock can only allow, so a folder that holds a secret is allowed entry by entry. */
function without(path: string, files: readonly string[], folders: readonly string[]): string[] {
  // An editor's copies, such as `tokens~` and `.tokens.swp`, go with the file.
  const isCopy = (file: string) =>
    dirname(file) === dirname(path) && basename(path).includes(basename(file));
  if (folders.includes(path) || files.some(isCopy)) return [];
  if (![...files, ...folders].some((secret) => secret.startsWith(join(path, "/")))) return [path];
  return entriesOf(path).flatMap((entry) =>
    entry.isSymbolicLink() ? [] : without(join(path, entry.name), files, folders),
  );
}

export function reachOf(places: Places): Reach {
  const [files, folders] = [places.secretFiles, places.secretFolders].map(real);
  const apart = (paths: readonly string[]) =>
    [...new Set(real(paths))].flatMap((path) => without(path, files, folders));
  const devices = entriesOf("/dev").flatMap(({ name }) =>
    devicePattern.test(name) ? [`/dev/${name}`] : [],
  );
  // CUDA names its threads through /proc/self.
  const own = [...places.writable, ...devices, "/proc/self"];
  return {
    readable: [...places.readable, ...apart(software())],
    writable: places.hasPlugins ? [...own, ...apart(["/"])] : own,
  };
}
