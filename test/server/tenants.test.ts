import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { get } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import test from "node:test";
import { requireLoopback } from "../../src/cli/listening.ts";
import { Tokens } from "../../src/server/tenants/tokens.ts";
import { scratchFolder } from "../support.ts";
import { clientOf, endlessLoop, eventually, last, serve, spawnServer } from "./support.ts";

function tokensFile(t, text) {
  const file = join(scratchFolder(t), "tokens");
  writeFileSync(file, text);
  return file;
}

test("a tokens file is read as people type it", (t) => {
  const lines = [
    "\uFEFF# the team",
    "alice a1",
    "  Alice\ta2  # her laptop",
    "",
    "bob: b1",
    "bob=YjI=",
    'carol = "c 1"',
    "'dan','d#1'",
    "eve e:1#2",
    "fay;f1;;",
    ",,",
    'gus,"g,1",',
  ];
  const tokens = new Tokens(" op\n", tokensFile(t, lines.join("\r\n")));
  assert.deepEqual(
    ["a1", "a2", "b1", "YjI=", "c 1", "d#1", "e:1#2", "op", "alice"].map((x) => tokens.tenantOf(x)),
    ["alice", "alice", "bob", "bob", "carol", "dan", "eve", "default", undefined],
  );
  assert.deepEqual([tokens.tenantOf("f1"), tokens.tenantOf("g,1")], ["fay", "gus"]);
});

test("an ambiguous tokens file is refused by its line, with no token in the message", (t) => {
  for (const [text, problem] of [
    ["alice x\nsecret", /line 2: needs a tenant's name/],
    ["secret==", /line 1: needs/],
    ["alice # secret", /line 1: needs/],
    ["alice secret more", /line 1: needs/],
    ["alice “secret”", /printable ASCII/],
    ["../secret x", /a tenant's name has/],
    ["alice secret-1\nbob secret-1", /line 2: another tenant/],
    ["tenant,token\nalice,secret-1", /line 1: looks like a heading/],
    ["Team tokens\nalice secret-1", /line 1: looks like a heading/],
    ["alice,secret-1,laptop", /line 1: .*quote a token/],
    ["alice secret-1;", /line 1: .*quote a token/],
    [Buffer.from("\uFEFFalice secret", "utf16le"), /UTF-16/],
    ["# nobody", /has no tokens/],
  ]) {
    assert.throws(
      () => new Tokens(undefined, tokensFile(t, text)),
      ({ message }) => problem.test(message) && !message.includes("secret"),
    );
  }
});

test("a session, its memory and its metrics are its tenant's alone", async (t) => {
  const tokens = new Tokens("op", tokensFile(t, "alice a\nbob b"));
  const { url } = await serve(t, { tokens, tenantMemoryLimit: 1000, maxSessions: 2 });
  const [alice, bob, operator] = ["a", "b", "op"].map((token) => clientOf(url, token));
  const upload = [["tensor", 0, Array(100).fill(7)]];
  const { path, batch } = await alice.open({ key: "k" });
  await batch(upload);
  const never = await bob.ask("DELETE", path.replace(/.{4}$/, "0000"));
  for (const [method, route, body] of [
    ["POST", "/batches", { sequence: 1, commands: [] }],
    ["GET", "/tensors/0"],
    ["POST", "/cancel"],
    ["POST", "/lease"],
    ["DELETE", ""],
  ]) {
    const { http, error } = await bob.ask(method, path + route, body);
    assert.deepEqual([http, error], [404, never.error]);
  }
  assert.equal((await alice.open({ key: "k" })).path, path);
  assert.match(
    last(await (await alice.open()).batch(upload)).error.message,
    /--tenant-memory-limit/,
  );
  const full = await alice.ask("POST", "/v1/sessions", { protocols: [1] });
  assert.deepEqual([full.http, full.headers.get("retry-after")], [429, "1"]);
  assert.deepEqual((await (await bob.open({ key: "k" })).batch(upload)).results, []);
  assert.doesNotMatch((await bob.ask("GET", "/metrics")).text, /alice/);
  assert.equal(await operator.metric('tensorwire_tenant_memory_bytes{tenant="alice"}'), 800);
  assert.equal(await operator.metric("tensorwire_batch_seconds_count"), 3);
  assert.equal((await clientOf(url).ask("GET", "/metrics")).http, 401);
});

test("with no token, only this machine's programs and allowed pages are answered", async (t) => {
  const { app } = await serve(t, { corsOrigin: ["https://app.example"] });
  for (const [headers, status] of [
    [{ host: "127.0.0.1:7420" }, 200],
    [{ host: "[::1]:7420" }, 200],
    [{ host: "LOCALHOST" }, 200],
    [{ host: "localhost:7420", origin: "http://localhost:7420" }, 200],
    [{ host: "localhost:7420", origin: "https://app.example" }, 200],
    [{ host: "localhost:7420", origin: "http://localhost:8000" }, 403],
    [{ host: "localhost:7420", origin: "null" }, 403],
    [{ host: "rebound.example:7420", origin: "http://rebound.example:7420" }, 403],
    [{ host: "127.0.0.1.example" }, 403],
    [{ host: "notlocalhost" }, 403],
  ]) {
    const reply = await app.inject({ url: "/v1/devices", headers });
    assert.equal(reply.statusCode, status, JSON.stringify(headers));
  }
});

test("listening beyond loopback needs a token", async () => {
  for (const host of ["0.0.0.0", "::", ""])
    await assert.rejects(requireLoopback(host), /needs a token/);
  for (const host of ["127.0.0.2", "::1", "localhost"]) await requireLoopback(host);
  const command = [
    "dist/cli/main.js",
    "serve",
    "--host",
    "0.0.0.0",
    "--port",
    "0",
    "--exit-with-stdin",
  ];
  assert.match(`${spawnSync(process.execPath, command).stderr}`, /^tensorwire: .*needs a token/);
});

test("tokens are reloaded, and the log names the tenant but never a token", async (t) => {
  const file = tokensFile(t, "alice secret-1");
  const { url, logs, child } = await spawnServer(t, [
    "--tokens-file",
    file,
    "--log-level",
    "trace",
  ]);
  const status = async (token, path = "/v1/devices") =>
    (await clientOf(url, token).ask("GET", path)).http;
  const { id, path, batch } = await clientOf(url, "secret-1").open();
  await batch([["tensor", 0, 1]]);
  writeFileSync(`${file}.new`, "alice secret-2");
  renameSync(`${file}.new`, file);
  await eventually(
    async () => (await status("secret-1", `${path}/tensors/0?token=secret-1`)) === 401,
  );
  assert.equal(await status("secret-2", `${path}/tensors/0`), 200);
  const garbled = connect(new URL(url).port, "127.0.0.1").resume();
  await once(
    garbled.end("GET / HTTP/1.1\r\nAuthorization: Bearer secret-2\r\nnot a header\r\n\r\n"),
    "close",
  );
  writeFileSync(file, "secret-3");
  child.kill("SIGHUP");
  await eventually(() => logs.some((line) => line.includes("kept the earlier tokens")));
  assert.equal(await status("secret-2", `${path}/tensors/0`), 200);
  for (const form of ["secret", [...Buffer.from("secret")].join()])
    assert.ok(!logs.join().includes(form));
  const line = logs.map((text) => JSON.parse(text)).find(({ route }) => route?.endsWith("batches"));
  assert.deepEqual([line.tenant, line.session, typeof line.reqId], ["alice", id, "string"]);
});

test("the TLS flags serve HTTPS", async (t) => {
  const [cert, key] = ["cert", "key"].map((name) => join(scratchFolder(t), name));
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test";
  const names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key];
  if (spawnSync("openssl", [...request.split(" "), ...names]).error) return t.skip("needs openssl");
  const { url } = await spawnServer(t, ["--tls-cert", cert, "--tls-key", key]);
  const [reply] = await once(get(`${url}/healthz`, { ca: readFileSync(cert) }), "response");
  assert.equal(reply.resume().statusCode, 200);
  const swapped = ["dist/cli/main.js", "serve", "--tls-cert", key, "--tls-key", cert];
  assert.match(`${spawnSync(process.execPath, swapped).stderr}`, /^tensorwire: .*PEM certificate/);
});

test("SIGTERM turns new work away, and lets work in progress finish", async (t) => {
  const { ask, open, metric, child } = await spawnServer(t, []);
  const { path, batch } = await open();
  const waiting = batch([...endlessLoop, ["read", 110]]);
  await eventually(async () => (await metric("tensorwire_requests_in_progress")) === 1);
  assert.equal((await ask("GET", "/readyz")).http, 200);
  child.kill("SIGTERM");
  await eventually(async () => (await ask("GET", "/readyz")).http === 503);
  assert.equal((await ask("GET", "/healthz")).http, 200);
  assert.equal((await ask("POST", "/v1/sessions", { protocols: [1] })).http, 503);
  await ask("POST", `${path}/cancel`);
  await waiting;
  assert.deepEqual(last(await batch([["read", 106]])).value.data, [1.5]);
  assert.deepEqual(await once(child, "exit"), [0, null]);
});
