/** A session goes on in the next server, with nothing run twice. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import test from "node:test";
import { encode } from "@msgpack/msgpack";
import * as tw from "../../clients/typescript/src/node.ts";
import { scratchFolder } from "../support.ts";
import { open, proxy } from "./support.ts";

test("a loop counts each step once across a restart", async (t) => {
  const folder = scratchFolder(t);
  const start = async (port) => {
    const flags = `--port ${port} --drain-timeout 0 --log-level error --exit-with-stdin`.split(" ");
    const server = spawn("dist/cli/main.js", ["serve", ...flags, "--storage", folder], {
      env: { ...process.env, XDG_DATA_HOME: folder },
    });
    t.after(() => server.stdin.end());
    return [server, new URL(`${await once(server.stdout, "data")}`.trim().split(" ").at(-1))];
  };
  const [first, url] = await start(0);
  const session = await tw.connect(url, { retryFor: 60 });
  const count = new tw.Variable(0n);
  let left = Number.POSITIVE_INFINITY;
  for (let sent = 1n; left-- > 0; sent++) {
    assert.equal(await count.assignAdd(1).item(), sent);
    if (sent !== 10n) continue;
    first.kill();
    first.once("exit", () => start(url.port).then(() => (left = 10)));
  }
  await session.close();
});

test("once a server has said that it is restarting, retryFor does not end the wait", async (t) => {
  const error = { code: "UNAVAILABLE", message: "wait", reason: "restarting", retryable: true };
  const refuse = (response) =>
    response.writeHead(503, { "content-type": "application/msgpack" }).end(encode({ error }));
  const faults = [];
  const { url } = await proxy(t, async (forward, response) =>
    faults.length > 0 ? faults.shift()(response) : (await forward())(),
  );
  await open(t, url, { retryFor: 0.1 });
  faults.push(refuse, (response) => response.destroy());
  assert.equal(await tw.asarray(3).item(), 3);
  faults.push(refuse);
  await assert.rejects(open(t, url, { retryFor: 0.1 }), { reason: "restarting" });
});
