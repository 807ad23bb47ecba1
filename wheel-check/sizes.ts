/** The size gate. */

import { formatByteSize, parseByteSize } from "../src/core/byte-size.ts";
import { type Check, failOn } from "./check.ts";
import type { Artifact, Release } from "./release.ts";

/** docs/contributing.md gives the reasons. */
const limits = { WHEEL: "193k", TORCH: "150k", CLIENT: "65k", SERVER: "2M", IMAGE: "400M" };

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

export function holdToLimit(kind: keyof typeof limits, artifact: Artifact): string {
  const limit = process.env[`TENSORWIRE_${kind}_LIMIT`] || limits[kind];
  failOn(sizeProblems(artifact, limit));
  return `${artifact.name} is ${formatByteSize(artifact.bytes)}; its limit is ${limit}`;
}

/** A client runs anywhere, so it holds no native code. */
export function nativeCodeProblems({ name, files }: Artifact): string[] {
  const native = files.filter(({ path }) => /\.(so(\.\d+)*|pyd|dll|dylib|node)$/.test(path));
  const problems = native.map(({ path }) => `${name} holds native code: ${path}`);
  if (name.endsWith(".whl") && !name.endsWith("-py3-none-any.whl"))
    problems.push(`${name} is not tagged as pure Python`);
  return problems;
}

export function sizeChecks(release: Release): Check[] {
  const holdClient = (kind: keyof typeof limits, artifact: Artifact) => {
    failOn(nativeCodeProblems(artifact));
    return holdToLimit(kind, artifact);
  };
  return [
    { title: "Python client", run: async () => holdClient("WHEEL", await release.wheel()) },
    { title: "PyTorch package", run: async () => holdClient("TORCH", await release.torchWheel()) },
    { title: "TypeScript client", run: async () => holdClient("CLIENT", await release.client()) },
    { title: "server", run: async () => holdToLimit("SERVER", await release.server()) },
  ];
}
