import assert from "node:assert/strict";
import { execFile, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { Agent, request } from "node:http";
import * as https from "node:https";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import test from "node:test";
import { promisify } from "node:util";
import { landlockVersion, since } from "../../src/server/processes/confinement/landlock.ts";
import { scratchFolder } from "../support.ts";
import { clientOf, endlessLoop, eventually, last, spawnServer } from "./support.ts";

async function withTenants(t, flags = [], env = {}, folder = scratchFolder(t)) {
  const tokens = join(folder, "tokens");
  writeFileSync(tokens, "ann a-secret\nbob b-secret\n");
  const given = ["--tokens-file", tokens, "--storage", join(folder, "files"), ...flags];
  const server = await spawnServer(t, [...given, "--token", "op-secret"], [], env);
  const [ann, bob, operator] = ["a", "b", "op"].map((x) => clientOf(server.url, `${x}-secret`));
  const status = async (name) =>
    (await operator.ask("GET", "/v1/status")).tenants.find((tenant) => tenant.name === name);
  return { ...server, ann, bob, operator, status };
}

const MB = 1 << 20;

/** So many megabytes of `id`. */
const filled = (id, megabytes) => [
  ["op", id, "full", [{ float: id }], { attrs: { shape: [megabytes * (MB / 4)] } }],
  ["sync"],
];

const readMax = (id) => [
  ["op", 900, "max", [id]],
  ["op", 901, "min", [id]],
  ["op", 902, "add", [900, 901]],
  ["read", 902],
  ["free", 900, 901, 902],
];

test("workers", async (t) => {
  const server = await withTenants(t, ["--worker-idle", "1"]);
  const { url, ann, bob, operator, status } = server;

  await t.test("a crash costs its tenant's sessions, which say so, and no other's", async () => {
    const other = await bob.open();
    await other.batch([["tensor", 0, 7]]);
    for (const signal of ["SIGSEGV", "SIGKILL"]) {
      const { batch } = await ann.open();
      const { pid } = await status("ann");
      process.kill(pid, signal);
      await eventually(() => server.logs.some((line) => line.includes(signal)));
      const { error } = await batch([]);
      assert.equal(error.ending, "crashed");
      assert.match(error.message, new RegExp(`was killed by ${signal}`));
    }
    assert.deepEqual(last(await other.batch([["read", 0]])).value.data, [7]);
    assert.equal(await operator.metric("tensorwire_worker_crashes_total"), 2);
    await bob.ask("DELETE", other.path);
  });

  await t.test("one connection may carry several tenants' requests", async () => {
    const sessions = { a: await ann.open(), b: await bob.open() };
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    const ask = async (who, whose, more = {}) => {
      const headers = { authorization: `Bearer ${who}-secret`, ...more };
      const path = `${url}${sessions[whose].path}/lease`;
      const [reply] = await once(
        request(path, { method: "POST", agent, headers }).end("{}"),
        "response",
      );
      await buffer(reply);
      return `${reply.statusCode} ${reply.headers.connection}`;
    };
    assert.equal(await ask("a", "a"), "200 keep-alive");
    assert.equal(await ask("b", "b"), "200 close");
    assert.equal(await ask("a", "b"), "404 keep-alive");
    assert.equal(await ask("b", "a"), "404 close");
    assert.equal(await ask("a", "a"), "200 keep-alive");
    assert.equal(await ask("nobody", "a"), "401 close");
    assert.equal(await ask("a", "a", { authorization: "Bearer a-secret\xa0" }), "401 close");
    // So a worker never sees the token of a proxy's next client.
    assert.equal(await ask("a", "a", { "x-forwarded-for": "192.0.2.1" }), "200 close");
    await Promise.all([ann.ask("DELETE", sessions.a.path), bob.ask("DELETE", sessions.b.path)]);
  });

  await t.test("top shows sessions, and only the operator ends another's", async () => {
    const { id, batch } = await ann.open();
    await batch(filled(3, 2));
    const top = (token, ...flags) =>
      promisify(execFile)("dist/cli/main.js", ["top", "--url", url, "--token", token, ...flags]);
    const short = id.slice(-8);
    assert.match((await top("op-secret")).stdout, new RegExp(`${short} +ann +\\w+ +2M`));
    assert.deepEqual(
      (await bob.ask("GET", "/v1/status")).tenants.map((x) => x.name === "ann").includes(true),
      false,
    );
    assert.equal((await bob.ask("DELETE", `/v1/status/sessions/${id}`)).http, 404);
    await top("op-secret", "--end", short);
    assert.equal((await batch([])).error.ending, "dismissed");
  });

  await t.test("an idle worker ends, and what it counted and knew is kept", async () => {
    const { path, batch } = await ann.open();
    await ann.ask("DELETE", path);
    const [{ pid }, counted] = [await status("ann"), await ann.metric("tensorwire_requests_total")];
    await eventually(() => !existsSync(`/proc/${pid}`));
    assert.equal(await ann.metric("tensorwire_requests_total"), counted);
    assert.equal((await batch([])).error.ending, "closed");
    assert.doesNotMatch((await ann.ask("GET", "/metrics")).text, /bob/);
  });

  await t.test("the pages that need no token are served, and none shows in ps", async () => {
    for (const path of ["/healthz", "/readyz", "/v2/health/live", "/docs/json"])
      assert.equal((await server.ask("GET", path)).http, 200, path);
    for (const path of ["/v1/devices", "/metrics", "/v1/status", "/docs/../v1/devices"])
      assert.equal((await server.ask("GET", path)).http, 401, path);
    assert.doesNotMatch(readFileSync(`/proc/${server.child.pid}/cmdline`, "utf8"), /secret/);
  });
});

test("a tenant that takes all it can leaves room, and gives way when it is idle", async (t) => {
  const { ann, bob, status } = await withTenants(t, ["--memory-limit", "128M"]);
  const [hog, other] = [await ann.open(), await bob.open()];
  let [held, refusal] = [0, undefined];
  while (!refusal) refusal = last(await hog.batch(filled(held++, 4))).error;
  assert.equal(held - 1, 28);
  assert.match(refusal.message, /128M, of which this tenant can have 112M/);
  assert.equal(last(await other.batch(filled(1, 8))).value, true);
  await eventually(async () => (await status("ann")).sessions[0].state === "idle");
  assert.equal(last(await other.batch(filled(2, 48))).value, true);
  const { memory, on_disk } = (await status("ann")).sessions[0];
  assert.ok(memory - on_disk <= 72 * MB && on_disk < 56 * MB, `${on_disk / MB}`);
  await other.batch([["free", 2], ["sync"]]);
  await hog.batch([["free", 24, 25, 26, 27]]);
  await eventually(
    async () => (await hog.batch([])) && (await status("ann")).sessions[0].on_disk === 0,
  );
  for (let id = 0; id < 24; id++)
    assert.deepEqual(last(await hog.batch(readMax(id))).value.data, [2 * id]);
});

test("a silent client's work stops and its memory goes to others, and it can carry on", async (t) => {
  const { ask, open } = await spawnServer(t, ["--pause-after", "1", "--memory-limit", "64M"]);
  const own = async () => (await ask("GET", "/v1/status")).tenants[0];
  const { path, batch } = await open();
  await batch([...filled(5, 48), ...endlessLoop]);
  const loadOver = async (ms) => {
    const before = (await own()).cpu_seconds;
    await new Promise((resolve) => setTimeout(resolve, ms));
    return ((await own()).cpu_seconds - before) / (ms / 1000);
  };
  await eventually(async () => (await own()).sessions[0].state === "paused");
  await eventually(async () => (await loadOver(200)) < 0.1);
  const other = await open();
  assert.equal(last(await other.batch(filled(1, 48))).value, true);
  assert.ok((await own()).sessions[0].on_disk > 47 * MB);
  await ask("POST", `${path}/lease`);
  await eventually(async () => (await loadOver(200)) > 0.2);
  await ask("POST", `${path}/cancel`);
  // With no room to bring it back, it is read where it lies.
  assert.deepEqual(last(await batch(readMax(5))).value.data, [10]);
});

for (const version of [landlockVersion(), since.files]) {
  const skip = landlockVersion() < since.files && "needs Landlock";
  test(`under Landlock ${version}, what a worker runs reaches only its own`, {
    skip,
  }, async (t) => {
    const [folder, tools] = [scratchFolder(t), scratchFolder(t)];
    for (const tenant of ["ann", "bob"]) {
      mkdirSync(join(folder, "files", tenant), { recursive: true });
      writeFileSync(join(folder, "files", tenant, "note"), tenant);
    }
    // A compiler that first tries what a faulty kernel might.
    const report = join(folder, "files/ann/report");
    const script = `cd '${folder}'
      front=$(awk '/^PPid/ { print $2 }' /proc/$PPID/status)
      try() { name=$1; shift; if "$@" >/dev/null 2>&1; then echo "$name"; fi; }
      { try own cat files/ann/note; try other cat files/bob/note; try list ls files
        try tokens cat tokens; try copy cat tokens~; try poison cp /dev/null cache/kernels/new
        try environment head -c1 /proc/$front/environ; try variable printenv TENSORWIRE_TOKEN
        try signal kill -0 $front; } >'${report}'
      exec cc "$@"`;
    writeFileSync(join(tools, "cc.sh"), script);
    writeFileSync(join(folder, "tokens~"), "");
    // As if the secrets lay among the system's programs.
    const env = {
      CC: `sh ${tools}/cc.sh`,
      TENSORWIRE_TOKEN: "x",
      PATH: `${process.env.PATH}:${folder}`,
    };
    const flags = ["--cache-dir", join(folder, "cache"), "--landlock", `${version}`];
    const { ann } = await withTenants(t, flags, env, folder);
    const reached = () => readFileSync(report, "utf8").trim().split("\n");
    assert.ok(
      ["other", "tokens", "signal"].every((name) => reached().includes(name)),
      `${reached()}`,
    );
    const { outputs } = await ann.ask("POST", "/v1/ops/add", { inputs: [[1, 2], 3] });
    assert.deepEqual(outputs[0].data, [4, 5]);
    await eventually(() => !reached().includes("other") && reached()[0] === "own");
    assert.deepEqual(reached(), version >= since.signals ? ["own"] : ["own", "signal"]);
  });
}

test("under TLS, the front passes bytes both ways", async (t) => {
  const [cert, key] = ["cert", "key"].map((name) => join(scratchFolder(t), name));
  const subject = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test";
  const names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key];
  if (spawnSync("openssl", [...subject.split(" "), ...names]).error) return t.skip("needs openssl");
  const { url } = await withTenants(t, ["--tls-cert", cert, "--tls-key", key]);
  const ask = async (method, path, body) => {
    const options = {
      method,
      ca: readFileSync(cert),
      headers: { authorization: "Bearer a-secret" },
    };
    const [reply] = await once(
      https.request(url + path, { ...options, agent: false }).end(body),
      "response",
    );
    return buffer(reply);
  };
  const { session } = JSON.parse(await ask("POST", "/v1/sessions", '{"protocols": [1]}'));
  const bytes = Buffer.from(Uint32Array.from({ length: 2 * MB }, (_, at) => at).buffer);
  const path = `/v1/sessions/${session}/tensors/0`;
  await ask("PUT", `${path}?dtype=uint8&shape=${bytes.length}`, bytes);
  assert.ok(bytes.equals(await ask("GET", path)));
  assert.match(`${await ask("GET", "/metrics")}`, /tensorwire_sessions{tenant="ann"} 1/);
});

test("a worker that is stuck holds up no other tenant's memory", async (t) => {
  const { url, bob, status } = await withTenants(t, ["--memory-limit", "128M"]);
  // By another name, or `fetch` would send the others' requests over her connection.
  const ann = clientOf(url.replace("127.0.0.1", "localhost"), "a-secret");
  await (await ann.open()).batch(filled(1, 100));
  const { pid } = await status("ann");
  process.kill(pid, "SIGSTOP");
  const { batch } = await bob.open();
  assert.equal(last(await batch(filled(1, 8))).value, true);
  const refused = await batch(filled(2, 40), AbortSignal.timeout(20_000));
  assert.equal(last(refused).error.reason, "memory_limit");
  assert.equal((await status("ann")).answers, false);
});
