/** The size gate. */

import { formatByteSize, parseByteSize } from "../src/core/byte-size.ts";

export interface Artifact {
  readonly name: string;
  readonly bytes: number;
  readonly files: readonly { readonly path: string; readonly bytes: number }[];
}

const largestShown = 5;

/** `limit` is a size such as `150k`, or `off`. */
export function sizeProblems({ name, bytes, files }: Artifact, limit: string): string[] {
  if (limit.trim().toLowerCase() === "off" || bytes <= parseByteSize(limit)) return [];
  const largest = files.toSorted((a, b) => b.bytes - a.bytes).slice(0, largestShown);
  const listing = largest.map(
    (file) => `\n  ${formatByteSize(file.bytes).padStart(10)}  ${file.path}`,
  );
  return [
    `${name} is ${formatByteSize(bytes)} (${bytes} bytes), over its limit of ${limit}. Its largest files:${listing.join("")}`,
  ];
}
