import assert from "node:assert/strict";
import test from "node:test";
import { origins } from "../../src/cli/options.ts";
import { serveCommand } from "../../src/cli/serve.ts";
import { buildApp } from "../../src/server/app.ts";
import { device } from "../support.ts";

const page = "http://localhost:8000";

async function server(t, options) {
  const app = await buildApp(device, options);
  t.after(() => app.close());
  return async (method, origin) => {
    const headers = { origin, "access-control-request-method": "DELETE" };
    const reply = await app.inject({ method, url: "/v1/devices", headers });
    return [reply.statusCode, reply.headers["access-control-allow-origin"]];
  };
}

test("only a listed origin is allowed, and its preflight needs no token", async (t) => {
  const ask = await server(t, { token: "secret", corsOrigin: [page] });
  assert.deepEqual(await ask("OPTIONS", page), [204, page]);
  assert.deepEqual(await ask("GET", page), [401, page]);
  assert.deepEqual(await ask("OPTIONS", `${page}1`), [204, undefined]);
  assert.deepEqual(await (await server(t, {}))("GET", page), [403, undefined]);
  assert.deepEqual(await (await server(t, { corsOrigin: ["*"] }))("GET", page), [200, "*"]);
});

test("origins are read as people type them, from repeated flags or the environment", async (t) => {
  const parsed = async (...args) => {
    const command = serveCommand().action(() => {});
    return (await command.parseAsync(args, { from: "user" })).opts().corsOrigin;
  };
  const flags = ["--cors-origin", "HTTPS://App.example:443/", "--cors-origin", page];
  assert.deepEqual(await parsed(...flags), ["https://app.example", page]);
  process.env.TENSORWIRE_CORS_ORIGIN = `${page}, https://app.example`;
  t.after(() => delete process.env.TENSORWIRE_CORS_ORIGIN);
  assert.deepEqual(await parsed(), [page, "https://app.example"]);
  for (const text of ["localhost:8000", "null", `${page}/page.html`, "https://*.example"])
    assert.throws(() => origins(text), /Expected an origin/);
});
