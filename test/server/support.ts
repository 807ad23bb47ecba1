import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { buildApp } from "../../src/server/app.ts";
import { device, scratchFolder } from "../support.ts";

/** JSON requests to a server on loopback. */
export function clientOf(url, token) {
  const ask = async (method, path, body, signal) => {
    const headers = {
      ...(token && { authorization: `Bearer ${token}` }),
      ...(body && { "content-type": "application/json" }),
    };
    const reply = await fetch(url + path, { method, headers, body: JSON.stringify(body), signal });
    const text = await reply.text();
    return {
      http: reply.status,
      headers: reply.headers,
      text,
      ...(text[0] === "{" && JSON.parse(text)),
    };
  };
  const open = async (settings) => {
    const { session } = await ask("POST", "/v1/sessions", { protocols: [1], ...settings });
    const path = `/v1/sessions/${session}`;
    let sequence = 0;
    const batch = (commands, signal) =>
      ask("POST", `${path}/batches`, { sequence: ++sequence, commands }, signal);
    return { id: session, path, batch };
  };
  const metric = async (name) =>
    Number((await ask("GET", "/metrics")).text.match(new RegExp(`^${name}\\S* (.*)`, "m"))[1]);
  return { url, ask, open, metric };
}

export async function serve(t, options = {}) {
  const app = await buildApp(device, options);
  t.after(() => app.close());
  return { app, ...clientOf(await app.listen({ host: "127.0.0.1", port: 0 }), options.token) };
}

/** The real command, in a process of its own. */
export async function spawnServer(t, flags, nodeFlags = [], env = {}) {
  const command = ["dist/cli/main.js", "serve", "--port", "0", "--exit-with-stdin", ...flags];
  const child = spawn(process.execPath, [...nodeFlags, ...command], {
    env: { ...process.env, XDG_DATA_HOME: scratchFolder(t), ...env },
  });
  t.after(() => child.stdin.end());
  const logs = [];
  createInterface(child.stderr).on("line", (line) => logs.push(line));
  const [line] = await once(createInterface(child.stdout), "line");
  return { child, logs, ...clientOf(line.split(" ").at(-1)) };
}

export async function eventually(holds) {
  for (let tries = 0; !(await holds()); tries++) {
    if (tries === 1000) throw new Error(`it never held that ${holds}`);
    await setTimeout(20);
  }
}

const scalar = { dtype: "float32", shape: [] };

/** Uses the ids from 100 to 110, and gives its result the last. */
export const endlessLoop = [
  ["trace", 100, [scalar]],
  ["op", 101, "greater", [100, { float: 0 }]],
  ["end_trace", 102, [101]],
  ["trace", 103, [scalar]],
  ["op", 104, "add", [103, { float: 1 }]],
  ["end_trace", 105, [104]],
  ["tensor", 106, 1.5],
  ["op", 110, "while_loop", [106], { attrs: { condition: 102, body: 105 } }],
];

export const last = ({ results }) => results.at(-1);
