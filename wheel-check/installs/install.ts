/** What the clean installs share. */

import { cpSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { own } from "../check.ts";
import type { Release } from "../release.ts";

export const origins = ["file", "git"] as const;

export type Origin = (typeof origins)[number];

export interface Install {
  readonly release: Release;
  readonly origin: Origin;
  /** Empty, and outside the checkout. */
  readonly folder: string;
}

/** CI names the oldest and newest supported interpreters. Elsewhere, those on PATH serve. */
export function interpreter(kind: "node" | "python3" | "go", origin: Origin): string {
  const end = origin === "file" ? "OLDEST" : "NEWEST";
  return process.env[`TENSORWIRE_${end}_${kind.replace("3", "").toUpperCase()}`] || kind;
}

export const gitUrl = async (release: Release): Promise<string> =>
  pathToFileURL(await release.source()).href;

/** A program finds its imports from where it lies, so it is copied beside the install. */
export function copyProgram(name: string, folder: string): string {
  cpSync(own(`wheel-check/programs/${name}`), join(folder, name));
  return name;
}
