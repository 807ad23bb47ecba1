/** Reads the URIs and paths that name files. */

import { posix } from "node:path";
import { invalid, quote } from "../../core/status.ts";

export interface Address {
  readonly scheme: string;
  readonly authority: string;
  readonly path: string;
}

const longestUri = 4096;

/** These have standard escapes. In a bucket, `%20` is three characters of a name. */
const escapingSchemes = ["file", "https"];

function unescaped(path: string): string {
  try {
    return decodeURIComponent(path);
  } catch {
    throw invalid(`${quote(path)} has a % that starts no escape; write %25 for it`);
  }
}

/** `..` stops at the top, as it does in POSIX. */
export const joinPaths = (...parts: string[]): string =>
  posix.join("/", ...parts).replace(/^\/|\/$/g, "");

/**
 * An owner is a folder, and so is a revision: `owner/name@v1/file` is `owner/name/@v1/file`. So one
 * root can hold all the owners, or all the revisions of a repository.
 */
const hubPath = (written: string): string =>
  joinPaths(joinPaths(written).replace(/^([^/]+\/[^/@]+)@/, "$1/@"));

/** A relative path starts at `base`. */
export function parseAddress(uri: string, base: Address): Address {
  if (uri.length > longestUri) throw invalid(`a URI can have at most ${longestUri} characters`);
  const [, written, host, rest] = /^([a-z][a-z0-9+.-]*):\/\/([^/]*)(.*)$/is.exec(uri) ?? [];
  const scheme = written?.toLowerCase();
  const path =
    scheme === undefined ? uri : escapingSchemes.includes(scheme) ? unescaped(rest) : rest;
  if (/\p{Cc}|\p{Cs}/u.test(uri + path)) throw invalid(`${quote(uri)} has a control character`);
  if (scheme === "file" && host !== "" && host !== "localhost")
    throw invalid(
      `${quote(uri)} names a host; an absolute path has three slashes, as in file:///data`,
    );
  if (scheme === "hf") return { scheme, authority: "", path: hubPath(host + path) };
  if (scheme !== undefined)
    return {
      scheme,
      authority: scheme === "file" ? "" : host.toLowerCase(),
      path: joinPaths(path),
    };
  // Either would quietly make a folder of that name.
  if (/^[a-z][a-z0-9+.-]+:\//i.test(path))
    throw invalid(`${quote(uri)} needs two slashes after its scheme; a path object drops one`);
  if (/^~(\/|$)/.test(path))
    throw invalid(`${quote(uri)} is a path in the server's storage, where ~ stands for nothing`);
  if (path.startsWith("/")) return { scheme: "file", authority: "", path: joinPaths(path) };
  return { scheme: base.scheme, authority: base.authority, path: joinPaths(base.path, path) };
}

/** What `parseAddress` reads back as the same address. */
export function formatAddress({ scheme, authority, path }: Address): string {
  if (scheme === "hf") return `hf://${path.replace(/^([^/]+\/[^/]+)\/@/, "$1@")}`;
  const escaped = escapingSchemes.includes(scheme) ? path.replaceAll("%", "%25") : path;
  return `${scheme}://${authority}/${escaped}`;
}

/** The path of `address` from `root`, or null if it lies outside. */
export function pathWithin(root: Address, address: Address): string | null {
  if (root.scheme !== address.scheme || root.authority !== address.authority) return null;
  if (root.path === "" || root.path === address.path) return address.path.slice(root.path.length);
  return address.path.startsWith(`${root.path}/`) ? address.path.slice(root.path.length + 1) : null;
}
