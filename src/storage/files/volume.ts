/** The files that one tenant can reach, by URI. Every error names its file. */

import { posix } from "node:path";
import { asStatus, quote, StatusError } from "../../core/status.ts";
import type { BlockCache } from "./block-cache.ts";
import { naming, OpenFile } from "./file.ts";
import {
  type FileFacts,
  type FileSystem,
  folder,
  MissingOrForbidden,
  type Root,
} from "./file-system.ts";
import { hasWildcards, matcherOf } from "./glob.ts";
import { inTurn, Lock, lockPrefix, needsLocks } from "./lock.ts";
import { formatAddress, joinPaths, parseAddress, pathWithin } from "./uri.ts";

export interface Mount {
  readonly root: Root;
  readonly isReadOnly: boolean;
  system(): Promise<FileSystem>;
  /** Whether a shared root lies `around` the path, or `inside` it, by any link. */
  hasShared?(where: "around" | "inside", path: string): boolean;
}

/** A path in a mount. */
interface ResolvedPath {
  readonly mount: Mount;
  readonly system: FileSystem;
  readonly path: string;
  readonly uri: string;
}

export type Write = (bytes: Uint8Array) => Promise<void>;

const mostMatches = 100_000;

function at({ mount, system }: Pick<ResolvedPath, "mount" | "system">, path: string): ResolvedPath {
  const uri = formatAddress({ ...mount.root, path: joinPaths(mount.root.path, path) });
  return { mount, system, path, uri };
}

const child = (place: ResolvedPath, name: string): ResolvedPath =>
  at(place, joinPaths(place.path, name));

function lacking({ uri, mount }: ResolvedPath, action: string): never {
  throw new StatusError("UNIMPLEMENTED", `${uri}: ${mount.root.scheme}:// cannot ${action}`);
}

const failed = ({ uri }: ResolvedPath, problem: string) =>
  new StatusError("FAILED_PRECONDITION", `${uri}: ${problem}`);

const statOf = (place: ResolvedPath): Promise<FileFacts | null> | FileFacts =>
  place.path === "" ? folder : place.system.stat(place.path).catch(naming(place.uri));

/** An object store would let a name be both a file and a folder. */
async function requireFolders(place: ResolvedPath): Promise<void> {
  if (!place.path.includes("/") || !place.system.list) return;
  const parent = at(place, posix.dirname(place.path));
  const facts = await statOf(parent);
  if (facts?.kind === "file") throw failed(place, "a file is in the place of one of its folders");
  if (!facts) await requireFolders(parent);
}

async function existing(place: ResolvedPath, kind?: FileFacts["kind"]): Promise<FileFacts> {
  const facts = await statOf(place);
  if (!facts) {
    await requireFolders(place);
    throw new StatusError("NOT_FOUND", `${place.uri}: it does not exist`);
  }
  if (kind && facts.kind !== kind) throw failed(place, `it is a ${facts.kind}, not a ${kind}`);
  return facts;
}

function requireWritable(place: ResolvedPath): void {
  if (!place.system.create) lacking(place, "write");
  if (place.mount.isReadOnly)
    throw new StatusError("PERMISSION_DENIED", `${place.uri}: its storage root is read-only`);
  if (place.mount.hasShared?.("around", place.path))
    throw new StatusError(
      "PERMISSION_DENIED",
      `${place.uri}: it lies in a shared root, which is read-only`,
    );
}

async function requireRoom(place: ResolvedPath): Promise<void> {
  requireWritable(place);
  await requireFolders(place);
  if ((await statOf(place))?.kind === "folder") throw failed(place, "it is a folder, not a file");
}

async function namesIn(place: ResolvedPath): Promise<string[]> {
  const names = await (place.system.list?.(place.path) ?? lacking(place, "list")).catch(
    naming(place.uri),
  );
  // A bucket can hold such keys, and following them would lead out of the root.
  return names.filter((name) => name !== "." && name !== "..").sort();
}

const isShown = (name: string): boolean => !name.startsWith(lockPrefix);

async function removeAll(place: ResolvedPath, recursive: boolean, isListed = false): Promise<void> {
  const { system, path, uri } = place;
  if (await system.removeLink?.(path).catch(naming(uri))) return;
  // Some object stores go on listing a folder that has been emptied.
  const { kind } = isListed ? ((await statOf(place)) ?? folder) : await existing(place);
  if (kind === "folder") {
    const names = await namesIn(place);
    if (names.some(isShown) && !recursive) throw failed(place, "the folder is not empty");
    for (const name of names) await removeAll(child(place, name), true, true);
  }
  await (system.remove?.(path, kind) ?? lacking(place, "delete")).catch(naming(uri));
}

export class Volume {
  constructor(
    private readonly mounts: readonly Mount[],
    private readonly cache?: BlockCache,
    /** Runs before each change, and fails if a lock has been lost. */
    private readonly requireLocks: () => Promise<void> = async () => {},
  ) {}

  /** The URI in full, or that of a path from it. */
  async resolve(uri: string, ...names: string[]): Promise<string> {
    const place = await this.locate(uri);
    return (
      await this.locate(
        formatAddress({
          ...place.mount.root,
          path: joinPaths(place.mount.root.path, place.path, ...names),
        }),
      )
    ).uri;
  }

  async stat(uri: string): Promise<FileFacts> {
    return existing(await this.locate(uri));
  }

  /** For trying names that may not be there. Null if it is missing, or its server will not say. */
  async probe(uri: string): Promise<FileFacts | null> {
    const place = await this.locate(uri);
    if (place.path === "") return folder;
    return place.system
      .stat(place.path)
      .catch((error) => (error instanceof MissingOrForbidden ? null : naming(place.uri)(error)));
  }

  /** For each, null if it exists, or else why not. */
  async exist(uris: readonly string[]): Promise<(StatusError | null)[]> {
    const statuses = [];
    for (const uri of uris) statuses.push(await this.stat(uri).then(() => null, asStatus));
    return statuses;
  }

  async open(uri: string): Promise<OpenFile> {
    const place = await this.locate(uri);
    const { system, path } = place;
    const reader = await system.open(path, await existing(place, "file")).catch(naming(place.uri));
    return new OpenFile(place.uri, reader, system.isRemote ? this.cache : undefined);
  }

  async reading<T>(uri: string, use: (file: OpenFile) => Promise<T>): Promise<T> {
    const file = await this.open(uri);
    return use(file).finally(() => file.close());
  }

  /** The file is replaced all at once when `fill` ends, or not at all. */
  async writing(uri: string, fill: (write: Write) => Promise<void>): Promise<void> {
    const place = await this.locate(uri);
    await requireRoom(place);
    const named = naming(place.uri);
    const writer = await (place.system.create?.(place.path) ?? lacking(place, "write")).catch(
      named,
    );
    try {
      await fill((bytes) => writer.write(bytes).catch(named));
      await this.requireLocks();
      await writer.commit().catch(named);
      this.cache?.remove(place.uri);
    } finally {
      await writer.abandon();
    }
  }

  /**
   * For changes to several files that belong together under the name `uri`. Other writers of that
   * name wait, on any server. `change` must use the volume that it is given.
   */
  async locking<T>(
    uri: string,
    signal: AbortSignal | undefined,
    change: (locked: Volume) => Promise<T>,
  ): Promise<T> {
    const place = await this.locate(uri);
    const { system, path } = place;
    requireWritable(place);
    return inTurn(place.uri, async () => {
      if (!needsLocks(system)) return change(this);
      await requireFolders(place);
      const lock = new Lock(system, joinPaths(path, ".."), posix.basename(path));
      const requireLocks = () =>
        this.requireLocks().then(() => lock.requireHeld().catch(naming(place.uri)));
      try {
        await lock.acquire(signal).catch(naming(place.uri));
        return await change(new Volume(this.mounts, this.cache, requireLocks));
      } finally {
        await lock.release();
      }
    });
  }

  async list(uri: string): Promise<string[]> {
    const place = await this.locate(uri);
    if (!place.system.list) lacking(place, "list");
    await existing(place, "folder");
    return (await namesIn(place)).filter(isShown);
  }

  /** The URIs that match, in order. The root's own path is taken as it stands. */
  async glob(pattern: string): Promise<string[]> {
    const place = await this.locate(pattern);
    const parts = place.path.split("/");
    const fixed = parts.findIndex(hasWildcards);
    if (fixed < 0) return (await statOf(place)) ? [place.uri] : [];
    if (!place.system.list) lacking(place, "list");
    let found = [at(place, parts.slice(0, fixed).join("/"))];
    for (const matches of parts.slice(fixed).map(matcherOf)) {
      const inside: ResolvedPath[] = [];
      for (const parent of found) {
        // What cannot be entered, such as a link that leads out, matches nothing.
        const facts = await Promise.resolve(statOf(parent)).catch(unlessUnreachable);
        if (facts?.kind !== "folder") continue;
        for (const name of (await namesIn(parent)).filter(isShown).filter(matches))
          inside.push(child(parent, name));
        if (inside.length > mostMatches)
          throw new StatusError(
            "RESOURCE_EXHAUSTED",
            `${quote(pattern)} matches over ${mostMatches} names`,
          );
      }
      found = inside;
    }
    return found.map(({ uri }) => uri);
  }

  /** Of a file, over any other, and between roots too. A final slash means into that folder. */
  async rename(fromUri: string, toUri: string): Promise<void> {
    const [from, target] = [await this.locate(fromUri), await this.locate(toUri)];
    const to = toUri.endsWith("/") ? child(target, posix.basename(from.path)) : target;
    requireWritable(from);
    await existing(from, "file");
    await requireRoom(to);
    if (from.uri === to.uri) return;
    if (from.mount === to.mount && from.system.rename)
      return from.system.rename(from.path, to.path).catch(naming(from.uri));
    await this.reading(from.uri, (file) =>
      this.writing(to.uri, async (write) => {
        for await (const chunk of file.chunks()) await write(chunk);
      }),
    );
    await removeAll(from, false);
  }

  async remove(uri: string, { recursive = false } = {}): Promise<void> {
    const place = await this.locate(uri);
    requireWritable(place);
    if (place.path === "") throw failed(place, "a storage root cannot be deleted");
    if (place.mount.hasShared?.("inside", place.path))
      throw new StatusError(
        "PERMISSION_DENIED",
        `${place.uri}: it holds a shared root, which is read-only`,
      );
    await this.requireLocks();
    await removeAll(place, recursive);
  }

  private async locate(uri: string): Promise<ResolvedPath> {
    const { mounts } = this;
    if (mounts.length === 0)
      throw new StatusError(
        "FAILED_PRECONDITION",
        "this server has no storage; start it with --storage",
      );
    const address = parseAddress(uri, mounts[0].root);
    // The innermost root decides, so that a read-only one can lie inside another.
    for (const mount of mounts.toSorted((a, b) => b.root.path.length - a.root.path.length)) {
      const path = pathWithin(mount.root, address);
      if (path !== null) return at({ mount, system: await mount.system() }, path);
    }
    const roots = mounts.map(({ root }) => formatAddress(root)).join(", ");
    throw new StatusError(
      "PERMISSION_DENIED",
      `${formatAddress(address)}: it is outside your storage, which is ${roots}`,
    );
  }
}

function unlessUnreachable(error: StatusError): null {
  if (error.code === "UNAVAILABLE") throw error;
  return null;
}
