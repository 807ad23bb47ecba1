/** The server's `--storage` roots, and each tenant's share of them. */

import { existsSync, realpathSync, type Stats, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { invalid, quote, StatusError } from "../../core/status.ts";
import { defaultCacheDirectory } from "../../devices/disk-cache.ts";
import { MemoryAccount } from "../../runtime/memory-account.ts";
import { BlockCache, type BlockCacheOptions } from "./block-cache.ts";
import type { FileSystem, Root } from "./file-system.ts";
import { HttpsFileSystem } from "./https.ts";
import { cacheLimitOf } from "./hub-cache.ts";
import { LocalFileSystem } from "./local.ts";
import { MemoryFileSystem } from "./memory.ts";
import { formatAddress, joinPaths, parseAddress, pathWithin } from "./uri.ts";
import { type Mount, Volume } from "./volume.ts";
import { webOptions } from "./web-client.ts";

/** `account` is that of the tenant who will use it. */
export type Scheme = (root: Root, account: MemoryAccount) => FileSystem | Promise<FileSystem>;

const builtIn = (cacheDirectory: () => string): Readonly<Record<string, Scheme>> => ({
  file: ({ path }) => new LocalFileSystem(`/${path}`),
  mem: (_, account) => new MemoryFileSystem(account),
  https: (root) => new HttpsFileSystem(root),
  // The SDK takes longer to load than the rest of the server.
  s3: async (root) => new (await import("./s3.ts")).S3FileSystem(root),
  hf: async (root) => new (await import("./hub.ts")).HubFileSystem(root, cacheDirectory()),
});

export const builtInSchemes = Object.keys(builtIn(() => ""));

export interface StorageOptions {
  readonly schemes?: Readonly<Record<string, Scheme>>;
  readonly cache?: Partial<BlockCacheOptions>;
  /** Where the files of `hf://` are kept. */
  readonly cacheDirectory?: string;
}

const isShared = ({ options }: Root): boolean => "shared" in options;

const ownOptions: Readonly<Record<string, readonly string[]>> = {
  s3: ["endpoint", "region"],
  https: ["token_env", "redirects"],
  hf: ["cache"],
};

/** A slip here would open a root more widely than was meant. A plugin's options are its own. */
function requireKnownOptions({ scheme, options }: Root, text: string): void {
  if (!["", "true", "1", undefined].includes(options.shared))
    throw invalid(
      `the root ${quote(text)}: shared takes no value; leave it out for a private root`,
    );
  if (!builtInSchemes.includes(scheme)) return;
  const known = ["shared", ...(ownOptions[scheme] ?? [])];
  const odd = Object.keys(options).find((name) => !known.includes(name));
  if (odd !== undefined)
    throw invalid(`the root ${quote(text)} has no option ${quote(odd)}, only ${known.join(", ")}`);
}

/** A folder that can be written comes into being with its first file. */
function requirePlace(root: Root, text: string): void {
  if (["s3", "https"].includes(root.scheme) && root.authority === "")
    throw invalid(`the root ${quote(text)} names no ${root.scheme === "s3" ? "bucket" : "host"}`);
  if (root.scheme !== "file") return;
  let facts: Stats | undefined;
  try {
    facts = statSync(`/${root.path}`, { throwIfNoEntry: false });
  } catch (error) {
    throw invalid(`the root /${root.path} cannot be reached: ${(error as Error).message}`);
  }
  if (facts && !facts.isDirectory()) throw invalid(`the root /${root.path} is not a folder`);
  if (!facts && isShared(root)) throw invalid(`the shared root /${root.path} does not exist`);
}

function parseRoot(text: string): Root {
  const [, uri, query = ""] = /^([^?]*)(?:\?(.*))?$/s.exec(text.trim()) as RegExpExecArray;
  const here = { scheme: "file", authority: "", path: process.cwd() };
  if (uri === "") throw invalid(`the root ${quote(text)} names no folder`);
  // A shell leaves ~ alone in quotes, and after an = or a comma.
  const expanded = uri.replace(/^~(?=\/|$)/, homedir);
  const options = Object.fromEntries(new URLSearchParams(query));
  const root = { ...parseAddress(expanded, here), options };
  // A mistaken option may hold a secret.
  requireKnownOptions(root, uri);
  requirePlace(root, text);
  if (root.scheme === "https") webOptions(root);
  if (root.scheme === "hf") cacheLimitOf(root);
  return root;
}

function dataFolder(): Root {
  const path = resolve(process.env.XDG_DATA_HOME || join(homedir(), ".local/share"), "tensorwire");
  return { scheme: "file", authority: "", path: joinPaths(path), options: {} };
}

const realPath = (path: string): string =>
  existsSync(path) ? realpathSync.native(path) : join(realPath(dirname(path)), basename(path));

const below = (root: Root, path: string): Root => ({ ...root, path: joinPaths(root.path, path) });

/** By where their links lead. */
function liesInside(inner: Root, outer: Root): boolean {
  const real = (root: Root) =>
    root.scheme === "file" ? { ...root, path: joinPaths(realPath(`/${root.path}`)) } : root;
  return pathWithin(outer, inner) !== null || pathWithin(real(outer), real(inner)) !== null;
}

export class StorageRoots {
  /** Read when a tenant first uses `hf://`. */
  cacheDirectory: string;
  private readonly roots: readonly Root[];
  private readonly schemes: Readonly<Record<string, Scheme>>;
  private readonly cache: BlockCache;

  constructor(uris: readonly string[], { schemes, cache, cacheDirectory }: StorageOptions = {}) {
    this.roots = uris.map(parseRoot);
    this.cacheDirectory = cacheDirectory ?? defaultCacheDirectory();
    this.schemes = { ...schemes, ...builtIn(() => this.cacheDirectory) };
    this.cache = new BlockCache({
      blockBytes: 1 << 20,
      ...cache,
      mostBytes: cache?.mostBytes ?? 256 << 20,
    });
    for (const root of this.roots) {
      if (!Object.hasOwn(this.schemes, root.scheme))
        throw invalid(
          `no file system has the scheme ${quote(root.scheme)}; there are ${Object.keys(this.schemes).join(", ")}`,
        );
      const inside = this.roots.find(
        (other) => other !== root && !isShared(other) && liesInside(other, root),
      );
      if (inside)
        throw invalid(
          `the root ${formatAddress(inside)} lies inside ${formatAddress(root)}, which would show one tenant another's files`,
        );
    }
  }

  /**
   * A named tenant has the folder of its name in each root, and can read shared roots whole. Make
   * one for each tenant and keep it, since `mem://` lives in it.
   */
  volumeOf(tenant: string | null, account: MemoryAccount): Volume {
    return this.volumeOn(this.roots, tenant, account);
  }

  /** On the first root whose files can be written and outlast the server, or else the user's data folder. */
  lastingVolumeOf(tenant: string | null, account: MemoryAccount): Volume {
    const root = this.lastingRoot;
    const own = below(root, tenant ?? "");
    const around = this.roots.find((other) => isShared(other) && liesInside(own, other));
    if (tenant === null || !around) return this.volumeOn([root], tenant, account);
    const message = `functions would be kept in ${formatAddress(around)}, which all can read; give the server a --storage root in which ${quote(tenant)} is not shared`;
    const system = () => Promise.reject(new StatusError("FAILED_PRECONDITION", message));
    return new Volume([{ root, isReadOnly: true, system }]);
  }

  /** The folders of this machine that are a tenant's own, that all can read, and that hold tenants'. */
  localFoldersOf(tenant: string): Record<"own" | "shared" | "all", string[]> {
    const local = [...this.roots, this.lastingRoot].filter(({ scheme }) => scheme === "file");
    const parted = local.filter((root) => !isShared(root));
    const pathsOf = (roots: readonly Root[]) => roots.map(({ path }) => `/${path}`);
    return {
      own: pathsOf(parted.map((root) => below(root, tenant))),
      shared: pathsOf(local.filter(isShared)),
      all: pathsOf([...parted, dataFolder()]),
    };
  }

  private get lastingRoot(): Root {
    const lasts = (root: Root) => !isShared(root) && !["mem", "https", "hf"].includes(root.scheme);
    return this.roots.find(lasts) ?? dataFolder();
  }

  private volumeOn(roots: readonly Root[], tenant: string | null, account: MemoryAccount): Volume {
    const shared = roots.filter(isShared);
    const mounts = roots.map((given): Mount => {
      const whole = tenant === null || isShared(given);
      const root = whole ? given : below(given, tenant);
      let system: Promise<FileSystem> | undefined;
      return {
        root,
        isReadOnly: isShared(given),
        hasShared: (where, path) =>
          shared.some((other) =>
            where === "around"
              ? liesInside(below(root, path), other)
              : liesInside(other, below(root, path)),
          ),
        system: () => (system ??= Promise.resolve(this.schemes[root.scheme](root, account))),
      };
    });
    return new Volume(mounts, this.cache);
  }
}

/** For a path or a URI that the operator gave, and that no root need hold. Its query has the options. */
export function volumeAround(given: string, options?: StorageOptions): [Volume, uri: string] {
  const [, host, path, query = ""] = /^(\w+:\/\/[^/?]*)([^?]*)(\?.*)?$/s.exec(given) ?? [];
  const local = () => resolve(given.replace(/^~(?=\/|$)/, homedir));
  const [root, uri] = host ? [`${host}/${query}`, host + path] : ["file:///", local()];
  const roots = new StorageRoots([root], options);
  return [roots.volumeOf(null, new MemoryAccount("memory", Infinity)), uri];
}
