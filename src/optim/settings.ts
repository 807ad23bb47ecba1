/** What an optimiser is asked to do, and which of its groups each parameter is in. */

import { invalid, quote } from "../core/status.ts";
import type { Attrs } from "../ir/graph.ts";
import type { Rule } from "./rules.ts";
import type { Schedule } from "./schedules.ts";

export interface Group {
  /** For the names of its parameters. `*` stands for any text. */
  readonly patterns: readonly string[];
  readonly rule: Rule;
  readonly attrs: Attrs;
  /** Null to follow the optimiser's rate. */
  readonly lr: Schedule | null;
  readonly lrScale: number;
}

export interface Settings {
  readonly lr: number | Schedule;
  readonly groups: readonly Group[];
  /** The group of the parameters that no pattern matches. */
  readonly others: Group;
  readonly clipNorm: number | null;
  /** How many calls make a step. */
  readonly accumulate: number;
  /** How much of the weights' average a step keeps. */
  readonly average: number | "uniform" | null;
  /** Whether the components of a parallel device share the state out. */
  readonly shard: boolean;
}

function matches(pattern: string, name: string): boolean {
  const [head, ...parts] = pattern.split("*");
  const tail = parts.pop();
  if (tail === undefined) return name === head;
  let at = head.length;
  for (const part of parts) {
    const found = name.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return name.startsWith(head) && name.endsWith(tail) && at <= name.length - tail.length;
}

/** The first group that matches one of a parameter's names. */
export function groupOf({ groups, others }: Settings, names: readonly string[]): Group {
  const isMet = (pattern: string) => names.some((name) => matches(pattern, name));
  return groups.find(({ patterns }) => patterns.some(isMet)) ?? others;
}

/** A misspelt pattern would quietly train with other settings. */
export function requireMatches({ groups }: Settings, names: readonly string[]): void {
  for (const pattern of groups.flatMap(({ patterns }) => patterns))
    if (!names.some((name) => matches(pattern, name)))
      throw invalid(`groups: ${quote(pattern)} matches none of ${listOf(names)}`);
}

const mostListed = 8;

export function listOf(names: readonly string[]): string {
  const shown = names.slice(0, mostListed).map((name) => quote(name));
  return (
    shown.join(", ") + (names.length > mostListed ? ` and ${names.length - mostListed} more` : "")
  );
}
