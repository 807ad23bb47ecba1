/** Landlock, with which a Linux process that has no privileges gives up access; see landlock(7). */

import { closeSync, fstatSync, openSync } from "node:fs";
import { checked, gainNoPrivileges, syscall } from "../system.ts";
import type { Reach } from "./reach.ts";

// From <linux/landlock.h> and <fcntl.h>. The calls have the same numbers on every architecture.
const [CREATE_RULESET, ADD_RULE, RESTRICT_SELF] = [444, 445, 446];
const [CREATE_RULESET_VERSION, RULE_PATH_BENEATH, RESTRICT_SELF_TSYNC] = [1, 1, 8];
const [EXECUTE, WRITE_FILE, READ_FILE, READ_DIR] = [1, 2, 4, 8];
const [FIRST_RIGHTS, REFER, TRUNCATE, RESOLVE_UNIX] = [0x1fff, 1 << 13, 1 << 14, 1 << 16];
const [SCOPE_ABSTRACT_UNIX_SOCKET, SCOPE_SIGNAL] = [1, 2];
const O_PATH = 0x200000;

/** The version of Landlock that brought each. The first forbids all moves between folders. */
export const since = { files: 2, truncation: 3, signals: 6, allThreads: 8, sockets: 9 };

/** 0 if the kernel lacks it, or has it switched off. */
export const landlockVersion = (): number =>
  Math.max(0, syscall(CREATE_RULESET, null, 0, CREATE_RULESET_VERSION));

function words(...values: number[]): Uint8Array {
  return new Uint8Array(BigUint64Array.from(values, BigInt).buffer);
}

function allow(ruleset: number, path: string, rights: number): void {
  let place: number;
  try {
    place = openSync(path, O_PATH);
  } catch {
    // What is not there needs no rule.
    return;
  }
  const fileRights = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE;
  const fitting = fstatSync(place).isDirectory() ? rights : rights & fileRights;
  syscall(ADD_RULE, ruleset, RULE_PATH_BENEATH, words(fitting, place), 0);
  closeSync(place);
}

/** Binds the whole process if the version can, and otherwise this thread and what it executes. */
export function confine({ readable, writable }: Reach, version: number): void {
  const from = (first: number, bits: number) => (version >= first ? bits : 0);
  const rights =
    FIRST_RIGHTS | REFER | from(since.truncation, TRUNCATE) | from(since.sockets, RESOLVE_UNIX);
  const scopes = from(since.signals, SCOPE_ABSTRACT_UNIX_SOCKET | SCOPE_SIGNAL);
  // Older kernels accept fields that they do not know, as long as those are zero.
  const handled = words(rights, 0, scopes);
  const ruleset = checked("landlock", syscall(CREATE_RULESET, handled, handled.length, 0));
  for (const path of readable) allow(ruleset, path, EXECUTE | READ_FILE | READ_DIR);
  for (const path of writable) allow(ruleset, path, rights);
  gainNoPrivileges();
  const threads = from(since.allThreads, RESTRICT_SELF_TSYNC);
  checked("landlock", syscall(RESTRICT_SELF, ruleset, threads));
  closeSync(ruleset);
}
