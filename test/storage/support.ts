import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createReadStream, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { S3 } from "@aws-sdk/client-s3";
import { MemoryAccount } from "../../src/runtime/memory-account.ts";
import { HttpsFileSystem } from "../../src/storage/files/https.ts";
import { StorageRoots } from "../../src/storage/files/roots.ts";
import { scratchFolder } from "../support.ts";

export const unlimited = () => new MemoryAccount("the limit", Infinity);

/** `http://` is not a scheme of the server's. Here it spares the tests a certificate. */
const schemes = { http: (root) => new HttpsFileSystem(root) };

export const volumeOn = (uris, tenant = null, account = unlimited()) =>
  new StorageRoots([uris].flat(), { schemes }).volumeOf(tenant, account);

export const put = (volume, uri, contents) =>
  volume.writing(uri, (write) => write(Buffer.from(contents)));

export const textOf = async (volume, uri) => `${await volume.reading(uri, (file) => file.read())}`;

/** What a parser gives, or null if it refuses its input as it should. */
export function unlessRefused(parse) {
  try {
    return parse();
  } catch (error) {
    if (error.code === "INVALID_ARGUMENT") return null;
    throw error;
  }
}

export async function serve(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

export const staticFiles = (folder) => (request, response) => {
  const path = join(folder, decodeURIComponent(request.url));
  const facts = statSync(path, { throwIfNoEntry: false });
  if (!facts?.isFile()) return response.writeHead(404).end();
  const etag = `"${createHash("md5").update(`${facts.ino} ${facts.mtimeMs}`).digest("hex")}"`;
  if (request.method === "HEAD")
    return response.writeHead(200, { etag, "content-length": facts.size }).end();
  const [start, end] = request.headers.range.match(/\d+/g).map(Number);
  response.writeHead(206, { etag, "content-range": `bytes ${start}-${end}/${facts.size}` });
  createReadStream(path, { start, end }).pipe(response);
};

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

export const weed = process.env.TENSORWIRE_WEED;

const [accessKey, secretKey] = ["tester", "a test secret"];

export function useTestCredentials() {
  for (const name of Object.keys(process.env))
    if (name.startsWith("AWS_")) delete process.env[name];
  Object.assign(process.env, {
    AWS_ACCESS_KEY_ID: accessKey,
    AWS_SECRET_ACCESS_KEY: secretKey,
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
  });
}

/** Starts a SeaweedFS on loopback, and gives the root of a bucket in it. */
export async function startS3(t) {
  useTestCredentials();
  const folder = scratchFolder(t);
  const identity = { name: "tester", credentials: [{ accessKey, secretKey }], actions: ["Admin"] };
  writeFileSync(join(folder, "s3.json"), JSON.stringify({ identities: [identity] }));
  const ports = await freePorts(8);
  const flags = ["s3", "master", "volume", "filer"].flatMap((part, at) => [
    `-${part}.port=${ports[2 * at]}`,
    `-${part}.port.grpc=${ports[2 * at + 1]}`,
  ]);
  const alone = [
    "-ip=127.0.0.1",
    "-ip.bind=127.0.0.1",
    "-master.telemetry=false",
    "-s3.port.iceberg=0",
  ];
  const small = [
    "-master.volumeSizeLimitMB=256",
    "-volume.max=32",
    "-volume.minFreeSpace=0",
    `-dir=${folder}`,
  ];
  const child = spawn(weed, ["server", "-s3", "-s3.config=s3.json", ...alone, ...small, ...flags], {
    cwd: folder,
    stdio: "ignore",
  });
  const stop = () => child.kill("SIGKILL");
  process.once("exit", stop);
  t.after(stop);
  const endpoint = `http://127.0.0.1:${ports[0]}`;
  const client = new S3({ endpoint, region: "us-east-1", forcePathStyle: true, maxAttempts: 1 });
  for (let tries = 0; ; tries++) {
    try {
      await client.createBucket({ Bucket: "models" });
      return (path) => `s3://models/${path}?endpoint=${endpoint}`;
    } catch (error) {
      if (tries > 240 || child.exitCode !== null) throw error;
      await setTimeout(250);
    }
  }
}
