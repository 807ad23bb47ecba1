import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import test from "node:test";
import { promisify } from "node:util";
import { CpuDevice } from "../../src/devices/cpu/device.ts";
import { buildApp } from "../../src/server/app.ts";
import { byNetlink, byTable, userAt } from "../../src/server/tenants/peer.ts";

const skip = process.geteuid?.() !== 0 && "needs root, to call as another user";
const stranger = 65534;

const curl = async (url: string, uid?: number, ...flags: string[]) =>
  (
    await promisify(execFile)("curl", ["-qsg", "-w", " %{http_code}", ...flags, url], {
      uid,
      env: {},
      cwd: "/",
    })
  ).stdout;

for (const host of ["127.0.0.1", "::1"]) {
  test(`with no token, only the server's own user gets in on ${host}`, { skip }, async (t) => {
    const app = await buildApp(await CpuDevice.open());
    t.after(() => app.close());
    const url = await app.listen({ host, port: 0 });
    assert.match(await curl(`http://localhost:${new URL(url).port}/metrics`), / 200$/);
    for (const path of ["/", "/metrics", "/v1/ops"])
      assert.match(await curl(url + path, stranger), /only the user who started it.* 403$/s);
    assert.match(await curl(`${url}/v1/sessions`, stranger, "-X", "POST"), / 403$/);
    assert.match(await curl(`${url}/healthz`, stranger), / 200$/);
  });
}

test("a token lets another user in", { skip }, async (t) => {
  const app = await buildApp(await CpuDevice.open(), { token: "secret" });
  t.after(() => app.close());
  const url = await app.listen({ host: "127.0.0.1", port: 0 });
  assert.match(
    await curl(`${url}/metrics`, stranger, "-H", "Authorization: Bearer secret"),
    / 200$/,
  );
});

for (const [host, called] of [
  ["127.0.0.1", "127.0.0.1"],
  ["127.0.0.1", "::ffff:127.0.0.1"],
  ["::ffff:127.0.0.1", "127.0.0.1"],
  ["::1", "::1"],
]) {
  test(`both lookups find who calls ${host} as ${called}, until they close`, {
    skip,
  }, async (t) => {
    const server = createServer({ allowHalfOpen: true }).listen(0, host);
    t.after(() => server.close());
    await once(server, "listening");
    process.seteuid?.(stranger);
    const client = connect((server.address() as { port: number }).port, called);
    const [socket] = (await once(server, "connection").finally(() => process.seteuid?.(0))) as [
      Socket,
    ];
    t.after(() => socket.destroy());
    const found = () => [byNetlink, byTable].map((lookup) => userAt(socket, [lookup]));
    assert.deepEqual(found(), [stranger, stranger]);
    client.destroy();
    await once(socket.resume(), "end");
    assert.deepEqual(found(), [undefined, undefined]);
  });
}
