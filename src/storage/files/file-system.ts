/**
 * What a URI scheme implements. Paths are relative to one root and already normalised; only
 * `list` is given the root itself, as "". A folder comes into being with its first file. `Volume` builds the rest on this,
 * and checks beforehand that each path is the kind of thing that the call needs.
 */

import { StatusError } from "../../core/status.ts";

/** From `stat`. A bucket or web server that may not be listed does not say which names it lacks. */
export class MissingOrForbidden extends StatusError {
  constructor(message: string) {
    super("PERMISSION_DENIED", message);
  }
}

export interface FileFacts {
  readonly kind: "file" | "folder";
  /** 0 for a folder. */
  readonly size: number;
  /** Changes whenever the contents do. */
  readonly signature: string;
}

/** One version of a file. If that is gone, a read fails rather than give parts of another. */
export interface FileReader {
  readonly size: number;
  readonly signature: string;
  /** Fills all of `into`, which never reaches past `size`. */
  read(offset: number, into: Uint8Array): Promise<void>;
  close(): Promise<void>;
}

/** Nothing changes at the path until `commit`, and then all at once. */
export interface FileWriter {
  /** The caller may use `bytes` again once this ends. */
  write(bytes: Uint8Array): Promise<void>;
  commit(): Promise<void>;
  /** Harmless after a commit, and never fails. */
  abandon(): Promise<void>;
}

/** A method that is left out is UNIMPLEMENTED. */
export interface FileSystem {
  /** Its reads go through the block cache. */
  readonly isRemote?: boolean;
  /** No other server can reach its files, so its writers take no locks. */
  readonly isPrivate?: boolean;
  /** Null if nothing is there. */
  stat(path: string): Promise<FileFacts | null>;
  open(path: string, facts: FileFacts): Promise<FileReader>;
  /** The names in a folder. */
  list?(path: string): Promise<string[]>;
  create?(path: string): Promise<FileWriter>;
  /** Of a file, or a folder that is empty. */
  remove?(path: string, kind: FileFacts["kind"]): Promise<void>;
  /** Removes the path if it is a link, so that what it leads to is spared. Says whether it was. */
  removeLink?(path: string): Promise<boolean>;
  /** Of a file, over any other. Without it, the file is copied and then removed. */
  rename?(from: string, to: string): Promise<void>;
}

/** A place that `--storage` names, or a tenant's part of it. */
export interface Root {
  readonly scheme: string;
  /** The host or bucket. */
  readonly authority: string;
  /** With no slash at either end. */
  readonly path: string;
  /** From the query of the flag's URI. */
  readonly options: Readonly<Record<string, string>>;
}

export const folder: FileFacts = { kind: "folder", size: 0, signature: "" };
