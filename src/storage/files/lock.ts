/**
 * Lets one writer at a time have a name, among all the servers that share a folder.
 *
 * A writer puts a claim in the folder, and then lists it. Of two writers, the later to list sees the
 * other's claim, so both cannot go on. That needs no conditional write, which Google Cloud Storage's
 * S3 interface and plugins lack, and no comparison of two machines' clocks.
 */

import { createHash, randomBytes, randomInt } from "node:crypto";
import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { setTimeout } from "node:timers/promises";
import { StatusError } from "../../core/status.ts";
import type { FileSystem } from "./file-system.ts";
import { joinPaths } from "./uri.ts";

export const lockPrefix = ".tensorwire-lock-";

/** Renewals go to a second file, so that a late one cannot bring back a claim that was broken. */
const renewalSuffix = ".alive";

export const lockTimes = {
  renewalMs: 2000,
  /** A claim that is not renewed for this long was left by a server that has gone. */
  leaseMs: 15_000,
  /** A writer is refused once it has waited this long. */
  patienceMs: 30_000,
};

export type LockingSystem = FileSystem & Required<Pick<FileSystem, "list" | "create" | "remove">>;

export const needsLocks = (system: FileSystem): system is LockingSystem =>
  Boolean(!system.isPrivate && system.list && system.create && system.remove);

const digest = (text: string): string =>
  createHash("sha256").update(text).digest("hex").slice(0, 16);

/** The same for processes that share their process ids. */
function processSpace(): string {
  try {
    return readFileSync("/proc/sys/kernel/random/boot_id") + readlinkSync("/proc/self/ns/pid");
  } catch {
    return hostname();
  }
}

const machine = digest(processSpace());

function hasExited(claim: string): boolean {
  const [space, id] = claim.split("-").slice(-3);
  if (space !== machine) return false;
  try {
    return !process.kill(Number(id), 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ESRCH";
  }
}

export class Lock {
  private readonly stem: string;
  private claim = "";
  private readonly released = new AbortController();
  private renewing: Promise<void> | undefined;
  /** For each other claim, its latest renewal and when that was first seen. */
  private readonly seen = new Map<string, { signature?: string; at: number }>();

  constructor(
    private readonly system: LockingSystem,
    private readonly folder: string,
    name: string,
  ) {
    // Some disks ignore case.
    this.stem = `${lockPrefix}${digest(name.toLowerCase())}-`;
  }

  /** Call `release` even if this fails. */
  async acquire(signal?: AbortSignal): Promise<void> {
    const deadline = performance.now() + lockTimes.patienceMs;
    for (let pauseMs = 20; ; pauseMs = Math.min(2 * pauseMs, 500)) {
      if (this.seen.size === 0 || !(await this.hasRival())) {
        // A name of its own for each try, or a rival would time this claim from an earlier one.
        this.claim = `${this.stem}${machine}-${process.pid}-${randomBytes(8).toString("hex")}`;
        // Empty, so that a full disk can still be cleared.
        await this.put(this.claim, "");
        if (!(await this.hasRival())) break;
        await this.remove(this.claim);
      }
      if (performance.now() > deadline)
        throw new StatusError("ABORTED", "another server is writing it; try again later");
      await setTimeout(randomInt(pauseMs));
      signal?.throwIfAborted();
    }
    this.renewing = this.renew();
  }

  async requireHeld(): Promise<void> {
    if (await this.system.stat(this.pathOf(this.claim))) return;
    const message = "it was deleted, or taken over by another server, while it was being written";
    throw new StatusError("ABORTED", message);
  }

  /** A claim that cannot be removed runs out. */
  async release(): Promise<void> {
    this.released.abort();
    await this.renewing;
    if (this.claim) await this.remove(this.claim).catch(() => {});
  }

  private async renew(): Promise<void> {
    const { signal } = this.released;
    const name = this.claim + renewalSuffix;
    let count = 0;
    while (await setTimeout(lockTimes.renewalMs, true, { signal }).catch(() => false))
      await this.put(name, `${count++}`).catch(() => {});
    if (count > 0) await this.remove(name).catch(() => {});
  }

  /** Breaks the claims of servers that have gone. */
  private async hasRival(): Promise<boolean> {
    let found = false;
    for (const name of await this.system.list(this.folder)) {
      if (!name.startsWith(this.stem) || name.endsWith(renewalSuffix) || name === this.claim)
        continue;
      if (hasExited(name) || (await this.hasLapsed(name)))
        for (const each of [name, name + renewalSuffix]) await this.remove(each);
      else found = true;
    }
    return found;
  }

  private async hasLapsed(claim: string): Promise<boolean> {
    const signature = (await this.system.stat(this.pathOf(claim + renewalSuffix)))?.signature;
    const [last, now] = [this.seen.get(claim), performance.now()];
    if (last && last.signature === signature) return now - last.at > lockTimes.leaseMs;
    this.seen.set(claim, { signature, at: now });
    return false;
  }

  private async put(name: string, text: string): Promise<void> {
    const writer = await this.system.create(this.pathOf(name));
    try {
      await writer.write(Buffer.from(text));
      await writer.commit();
    } finally {
      await writer.abandon();
    }
  }

  private async remove(name: string): Promise<void> {
    await this.system.remove(this.pathOf(name), "file").catch((error: StatusError) => {
      if (error.code !== "NOT_FOUND" && `${error.code}` !== "ENOENT") throw error;
    });
  }

  private pathOf(name: string): string {
    return joinPaths(this.folder, name);
  }
}

const writers = new Map<string, Promise<unknown>>();

/** This server's own writers queue, so they need not poll and are never refused. */
export async function inTurn<T>(uri: string, write: () => Promise<T>): Promise<T> {
  const mine = (writers.get(uri) ?? Promise.resolve()).then(write, write);
  writers.set(uri, mine);
  try {
    return await mine;
  } finally {
    if (writers.get(uri) === mine) writers.delete(uri);
  }
}
