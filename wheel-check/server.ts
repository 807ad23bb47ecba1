/** Starts a server from an installed package or an image, and puts it to work. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { cleanEnvironment } from "./check.ts";

/** `command` ends in `serve`, or implies it. */
export async function withServer<T>(
  [program, ...args]: readonly string[],
  use: (url: string) => Promise<T>,
): Promise<T> {
  const flags = ["--host", "127.0.0.1", "--port", "0", "--log-level", "warn", "--exit-with-stdin"];
  const server = spawn(program, [...args, ...flags], {
    env: cleanEnvironment(),
    stdio: ["pipe", "pipe", "inherit"],
  });
  await once(server, "spawn");
  const ended = once(server, "close");
  try {
    for await (const line of createInterface(server.stdout))
      return await use(line.slice(line.lastIndexOf(" ") + 1));
    throw new Error(`the server did not start: ${program} ${args.join(" ")}`);
  } finally {
    server.stdin.end();
    server.stdout.resume();
    await ended;
  }
}

/** Gives the seconds that one op took. */
export async function runOp(url: string, token?: string): Promise<number> {
  const start = performance.now();
  const body = '{"inputs": [[[1, 2], [3, 4.5]], [5, 6.5]]}';
  const headers = {
    "Content-Type": "application/json",
    ...(token && { Authorization: `Bearer ${token}` }),
  };
  const reply = await fetch(`${url}/v1/ops/matmul`, { method: "POST", headers, body });
  const outputs = [{ dtype: "float32", shape: [2], data: [18, 44.25] }];
  assert.deepEqual(await reply.json(), { outputs });
  return (performance.now() - start) / 1000;
}

/** Each program in programs/ fits a line to points on y = 2x + 1, and prints what it learnt. */
export function expectTrained(output: string): void {
  assert.equal(output, "y = 2.00x + 1.00");
}
