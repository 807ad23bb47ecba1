/** What a release check is, and how it runs other programs. */

import { execFile, spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export interface Check {
  readonly title: string;
  /** System programs without which the check is skipped. */
  readonly needs?: readonly string[];
  /** Gives a line of findings. It fails by throwing. */
  run(): Promise<string>;
}

export function failOn(problems: readonly string[]): void {
  if (problems.length > 0) throw new Error(problems.join("\n"));
}

export const isInstalled = (program: string): boolean =>
  spawnSync("sh", ["-c", 'command -v "$0"', program]).status === 0;

/** A path in the checkout that holds these checks, and their tools. */
export const own = (path: string): string => fileURLToPath(new URL(`../${path}`, import.meta.url));

export const toolsPython = own(".venv/bin/python");

export type Environment = Readonly<Record<string, string>>;

/** Leaves out what could lead a program back to the checkout, or to somebody's own server. */
export function cleanEnvironment(extra: Environment = {}): NodeJS.ProcessEnv {
  const leak = /^(TENSORWIRE_|PYTHONPATH$|NODE_PATH$|npm_config_local_prefix$)/;
  const kept = Object.entries(process.env).filter(([name]) => !leak.test(name));
  return { ...Object.fromEntries(kept), ...extra };
}

export type Shell = (program: string, ...args: string[]) => Promise<string>;

const longestCommandMs = 10 * 60_000;

/** Runs programs in `cwd`, giving their output. A failure carries all that they printed. */
export function shellIn(cwd: string, extra?: Environment): Shell {
  const env = cleanEnvironment(extra);
  const options = { cwd, env, maxBuffer: 64 << 20, timeout: longestCommandMs };
  return (program, ...args) =>
    promisify(execFile)(program, args, options).then(
      ({ stdout }) => stdout.trim(),
      ({ message, stdout }) => Promise.reject(new Error(`${message}\n${stdout}`.trim())),
    );
}
