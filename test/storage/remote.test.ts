/** Web servers and buckets as they answer outside, by local mocks. */

import assert from "node:assert/strict";
import dns from "node:dns";
import { resolve } from "node:path";
import { test } from "node:test";
import { Job } from "../../src/storage/checkpoints/job.ts";
import { openCheckpoint } from "../../src/storage/checkpoints/open.ts";
import { loadDataset } from "../../src/storage/datasets/snapshot/load.ts";
import { isPublic, publicLookup } from "../../src/storage/files/public-address.ts";
import { scratchFolder } from "../support.ts";
import {
  put,
  serve,
  staticFiles,
  textOf,
  unlimited,
  useTestCredentials,
  volumeOn,
} from "./support.ts";

const tests = resolve("clients/python/tests");
const redirect = (response, location) => response.writeHead(302, { location }).end();

async function holding(t, files) {
  const folder = scratchFolder(t);
  for (const [name, text] of Object.entries(files)) await put(volumeOn(folder), name, text);
  return staticFiles(folder);
}

test("a hub's redirects are followed, and its token stays with it", async (t) => {
  const files = await holding(t, {
    blob: "large",
    "api/resolve-cache/m/small": "small",
    "m/private": "",
  });
  const tokens = new Set();
  const downloads = await serve(t, (request, response) => {
    tokens.add(request.headers.authorization);
    if (request.url === "/back") return redirect(response, `${hub}/m/private`);
    // Its links are signed for GET.
    if (request.method !== "GET" || request.url !== "/blob?signed")
      return response.writeHead(403).end();
    files(Object.assign(request, { url: "/blob" }), response);
  });
  const moves = {
    "/m/large": `${downloads}/blob?signed`,
    "/m/small": "/api/resolve-cache/m/small",
    "/m/round": `${downloads}/back`,
  };
  const hub = await serve(t, (request, response) => {
    if (request.headers.authorization !== "Bearer secret") return response.writeHead(401).end();
    return moves[request.url] ? redirect(response, moves[request.url]) : files(request, response);
  });
  process.env.TEST_HUB_TOKEN = "secret\n";
  const volume = volumeOn(`${hub}/m?token_env=TEST_HUB_TOKEN&redirects=${downloads}+${hub}`);
  assert.deepEqual(
    [await textOf(volume, "large"), await textOf(volume, "small")],
    ["large", "small"],
  );
  await assert.rejects(volume.stat("round"), /answered 401/);
  assert.deepEqual([...tokens], [undefined]);
  await assert.rejects(volumeOn(`${hub}/m`).stat("small"), /401; the root's token_env=/);
  assert.throws(
    () => volumeOn("https://hub.test?token_env=hf_pasted"),
    ({ message }) => /token_env must/.test(message) && !message.includes("pasted"),
  );
});

test("a download link serves every range of a file, and is renewed when it expires", async (t) => {
  const files = await holding(t, { blob: "x".repeat(4 << 20) });
  let [links, expired] = [0, 0];
  const downloads = await serve(t, (request, response) => {
    if (Number(request.url.slice(1)) <= expired) return response.writeHead(403).end();
    files(Object.assign(request, { url: "/blob" }), response);
  });
  const hub = await serve(t, (_, response) => redirect(response, `${downloads}/${++links}`));
  await volumeOn(`${hub}?redirects=${downloads}`).reading("f", async (file) => {
    for (const block of [0, 1, 2, 3]) {
      if (block === 2) expired = links;
      assert.equal(`${await file.read(block << 20, 1)}`, "x");
    }
  });
  // For the size, the first range, and the first after it expired.
  assert.equal(links, 3);
});

test("a redirect reaches no private address, by number or by name", async (t) => {
  let reached = 0;
  const { port } = new URL(await serve(t, (_, response) => response.end(`${reached++}`)));
  const hosts = [
    "127.0.0.1",
    "2130706433",
    "0x7f.1",
    "[::ffff:127.0.0.1]",
    "localhost",
    "named.test",
  ];
  const origin = await serve(t, ({ url }, response) =>
    redirect(response, `https://${hosts[url.slice(3)]}:${port}/`),
  );
  t.mock.method(dns, "lookup", (_, __, done) => done(null, [{ address: "127.0.0.1", family: 4 }]));
  for (const at of hosts.keys())
    await assert.rejects(volumeOn(`${origin}/r`).stat(`${at}`), {
      code: "PERMISSION_DENIED",
      message: /private address/,
    });
  assert.equal(reached, 0);
});

test("only the internet's addresses are public", async (t) => {
  const inside =
    "0.0.0.0 10.1.2.3 100.64.0.1 169.254.1.1 172.31.0.1 192.168.0.1 255.255.255.255 :: ::1 fd00::1 fe80::1 ::ffff:a00:1 64:ff9b::a00:1 2002:a00:1::";
  const outside = ["172.32.0.1", "100.128.0.1", "2600:9000::1"];
  const all = [...inside.split(" "), ...outside];
  assert.deepEqual(all.filter(isPublic), outside);
  t.mock.method(dns, "lookup", (_, __, done) =>
    done(
      null,
      all.map((address) => ({ address })),
    ),
  );
  const found = await new Promise((give) =>
    publicLookup("named.test", { all: true }, (_, x) => give(x)),
  );
  assert.deepEqual(
    found.map(({ address }) => address),
    outside,
  );
});

/** As a bucket that may not be listed answers, and as nginx does for a folder. */
const secretive = (files) => (request, response) => {
  if (request.url.endsWith("/run")) return redirect(response, `${request.url}/`);
  const writeHead = response.writeHead.bind(response);
  response.writeHead = (status, headers) => writeHead(status === 404 ? 403 : status, headers);
  files(Object.assign(request, { url: request.url.replace(/^\/bucket|\?.*/g, "") }), response);
};

const remotes = {
  https: (origin) => volumeOn(origin),
  s3(origin) {
    useTestCredentials();
    return volumeOn(`s3://bucket?endpoint=${origin}`);
  },
};

for (const [scheme, volumeAt] of Object.entries(remotes)) {
  test(`${scheme}: a 403 for what is missing stops no load`, async (t) => {
    const volume = volumeAt(await serve(t, secretive(staticFiles(tests))));
    const folders = scheme === "https" ? ["tensorflow/run"] : [];
    for (const name of ["tensorflow/dtypes", "ours", ...folders]) {
      const checkpoint = await openCheckpoint(volume, `stored/fixtures/${name}`, new Job());
      assert.ok(checkpoint.tensors.size > 0);
    }
    const { signal } = new AbortController();
    const dataset = await loadDataset(
      volume,
      "fixtures/datasets/tensorflow/sharded",
      unlimited(),
      signal,
    );
    assert.equal(dataset.recipe.length, 10);
    await assert.rejects(openCheckpoint(volume, "absent", new Job()), {
      code: "PERMISSION_DENIED",
      message: /absent: .*403.*missing/,
    });
  });

  test(`${scheme}: a range is asked for again after a 503 or a broken body`, async (t) => {
    const files = await holding(t, { "bucket/f": "whole", f: "whole" });
    const faults = {
      HEAD: ["busy"],
      // The SDK makes three tries of its own.
      GET: ["cut", ...Array(scheme === "s3" ? 3 : 1).fill("busy"), "dropped"],
    };
    const origin = await serve(t, (request, response) => {
      const fault = faults[request.method].shift();
      if (fault === "busy") return response.writeHead(503).end();
      if (fault === "dropped") return response.destroy();
      if (fault === "cut") {
        const write = response.write.bind(response);
        response.setHeader("content-length", 5);
        response.write = () => write("xx", () => response.destroy());
        response.end = () => {};
      }
      files(Object.assign(request, { url: request.url.split("?")[0] }), response);
    });
    assert.equal(await textOf(volumeAt(origin), "f"), "whole");
    assert.deepEqual(faults, { HEAD: [], GET: [] });
  });
}

test("a server that asks for a long wait is not asked again", async (t) => {
  let asked = 0;
  const origin = await serve(t, (_, response) =>
    response.writeHead(429, { "retry-after": 3600 + asked++ }).end(),
  );
  await assert.rejects(volumeOn(origin).stat("f"), { code: "UNAVAILABLE", message: /429/ });
  assert.equal(asked, 1);
});

const refusal =
  (status, code, headers = {}, more = "") =>
  (_, response) =>
    response
      .writeHead(status, headers)
      .end(`<Error><Code>${code}</Code><Message>no</Message>${more}</Error>`);

test("S3's refusals name their cause", async (t) => {
  const region = { "x-amz-bucket-region": "eu-west-2" };
  const stat = (volume) => volume.stat("f");
  for (const [answer, use, message] of [
    [
      refusal(301, "PermanentRedirect", region),
      stat,
      /in the region eu-west-2; give the root region=eu-west-2/,
    ],
    [
      refusal(400, "AuthorizationHeaderMalformed", {}, "<Region>eu-west-2</Region>"),
      stat,
      /region=eu-west-2/,
    ],
    [refusal(403, "AccessDenied"), stat, /lack the permission s3:GetObject.*s3:ListBucket/],
    [
      refusal(403, "AccessDenied"),
      (volume) => volume.list(""),
      /lack the permission s3:ListBucket/,
    ],
    [refusal(403, "InvalidAccessKeyId"), stat, /credentials are wrong/],
    [refusal(400, "ExpiredToken"), stat, /have expired/],
    [refusal(404, "NoSuchBucket"), stat, /the bucket does not exist/],
  ])
    await assert.rejects(use(remotes.s3(await serve(t, answer))), { message });
});

test("a folder is deleted where deleting its absent marker is a 404, as on Google's", async (t) => {
  const keys = new Set(["d/f"]);
  const origin = await serve(t, (request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://host");
    const [key, prefix] = [pathname.slice("/bucket/".length), searchParams.get("prefix")];
    if (prefix !== null) {
      const found = [...keys].filter((each) => each.startsWith(prefix));
      return response.end(
        `<ListBucketResult>${found.map((x) => `<Contents><Key>${x}</Key></Contents>`)}</ListBucketResult>`,
      );
    }
    if (!keys.has(key)) return refusal(404, "NoSuchKey")(request, response);
    if (request.method === "HEAD") return response.writeHead(200, { "content-length": 1 }).end();
    keys.delete(key);
    response.writeHead(204).end();
  });
  await remotes.s3(origin).remove("d", { recursive: true });
  assert.equal(keys.size, 0);
});
