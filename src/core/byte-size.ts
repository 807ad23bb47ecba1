/** Sizes as people write them: `150k`, `512M`, `4G`, in powers of 1024. */

import { invalid, quote } from "./status.ts";

const prefixes = ["", "k", "M", "G", "T"];

export function parseByteSize(text: string): number {
  const match = /^(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?$/i.exec(text.trim());
  if (!match) throw invalid(`expected a size such as 512M or 4G, got ${quote(text)}`);
  const power = prefixes.findIndex((p) => p.toLowerCase() === (match[2] ?? "").toLowerCase());
  return Math.floor(Number(match[1]) * 1024 ** power);
}

export function formatByteSize(bytes: number): string {
  if (bytes < 1024) return `${bytes} bytes`;
  const power = Math.min(Math.floor(Math.log2(bytes) / 10), prefixes.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))}${prefixes[power]}`;
}
