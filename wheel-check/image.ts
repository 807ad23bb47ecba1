/** Builds the Dockerfile with buildah, which needs no daemon, and runs the server in the image. */

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { type Check, own, shellIn } from "./check.ts";
import type { Artifact, Release } from "./release.ts";
import { runOp, withServer } from "./server.ts";
import { holdToLimit } from "./sizes.ts";

/** These work inside another container too, at the cost of sharing its network. */
const storage = ["--storage-driver", "vfs"];
const isolation = ["--isolation", "chroot"];

const buildah = (...args: string[]) => shellIn(".")("buildah", ...storage, ...args);

interface ImageConfig {
  readonly Entrypoint: string[];
  readonly Cmd: string[];
  readonly Healthcheck: { readonly Test: string[] };
}

/** A base made here is kept, since it takes longer than the image. */
async function baseImage(): Promise<string> {
  if (process.env.TENSORWIRE_IMAGE_BASE) return process.env.TENSORWIRE_IMAGE_BASE;
  const name = `localhost/tensorwire-base:node-${process.versions.node}`;
  const images = await buildah("images", "--format", "{{.Name}}:{{.Tag}}");
  if (!images.split("\n").includes(name)) await shellIn(".")(own("scripts/base-image.sh"), name);
  return name;
}

/** Unpacked, and with the base. */
async function measure(image: string, container: string): Promise<Artifact> {
  const root = await buildah("mount", container);
  const listing = await shellIn(root)("find", ".", "-type", "f", "-printf", "%s /%P\n");
  const files = listing.split("\n").map((line) => ({
    path: line.slice(line.indexOf(" ") + 1),
    bytes: Number.parseInt(line, 10),
  }));
  const { Manifest } = JSON.parse(await buildah("inspect", "--type", "image", image));
  const layers: { size: number }[] = JSON.parse(Manifest).layers;
  return { name: "the image", bytes: layers.reduce((sum, { size }) => sum + size, 0), files };
}

/** The image's user is not ours. */
const token = randomUUID();

async function store(url: string): Promise<void> {
  const shell = shellIn(".", { TENSORWIRE_URL: url, TENSORWIRE_TOKEN: token });
  const output = await shell(own(".venv/bin/python"), own("wheel-check/programs/store.py"));
  assert.equal(output, "[1.0, 2.0] [6.0]");
}

/** Gives the seconds that the first op took. */
async function exercise(image: string, container: string, ...flags: string[]): Promise<number> {
  const { Docker } = JSON.parse(await buildah("inspect", "--type", "image", image));
  const { Entrypoint, Cmd, Healthcheck }: ImageConfig = Docker.config;
  const run = (...options: string[]) => ["run", ...isolation, ...options, container, "--"];
  const checkHealth = (port: string) =>
    buildah(...run("--env", `TENSORWIRE_PORT=${port}`), ...Healthcheck.Test.slice(1));

  assert.notEqual(await buildah(...run(), "id", "-u"), "0", "the image must not run as root");
  const serve = [
    "buildah",
    ...storage,
    ...run(),
    ...Entrypoint,
    ...Cmd,
    "--token",
    token,
    ...flags,
  ];
  const { port, seconds } = await withServer(serve, async (url) => {
    const [{ port }, seconds] = [new URL(url), await runOp(url, token)];
    await store(url);
    await checkHealth(port);
    return { port, seconds };
  });
  await assert.rejects(checkHealth(port), "the health check must fail once the server has gone");
  return seconds;
}

async function checkImage(release: Release): Promise<string> {
  const image = `localhost/tensorwire-check:${process.pid}`;
  const base = `BASE=${await baseImage()}`;
  // The OCI format has no health checks.
  const flags = [...isolation, "--format", "docker", "--pull-never", "--build-arg", base];
  await buildah("build", ...flags, "--tag", image, await release.source());
  try {
    const container = await buildah("from", "--pull-never", image);
    const size = holdToLimit("IMAGE", await measure(image, container));
    const ready = await exercise(image, container);
    const cold = await exercise(image, container, "--cache-dir", "/tmp/empty");
    return `${size}. It is healthy, and its first op took ${ready.toFixed(2)} s, or ${cold.toFixed(2)} s with an empty kernel cache`;
  } finally {
    await buildah("rmi", "--force", image);
  }
}

export function imageChecks(release: Release): Check[] {
  const needs = process.env.TENSORWIRE_IMAGE_BASE ? ["buildah"] : ["buildah", "debootstrap"];
  return [{ title: "Dockerfile", needs, run: () => checkImage(release) }];
}
