import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";
import test, { after } from "node:test";
import { chromium } from "playwright-core";
import { buildApp } from "../../src/server/app.ts";
import { device } from "../support.ts";

const executablePath = process.env.CHROMIUM ?? "/usr/bin/chromium";
const skip =
  !existsSync(executablePath) && "needs Chromium; install it, or set CHROMIUM to its path";
const browser = skip ? undefined : await chromium.launch({ executablePath });

const types = { ".html": "text/html", ".js": "text/javascript", ".mjs": "text/javascript" };
const files = createServer(async (request, response) => {
  const { pathname } = new URL(request.url, site);
  const content = await readFile(`.${pathname}`).catch(() => undefined);
  const headers = { "content-type": types[extname(pathname)] ?? "text/plain" };
  response.writeHead(content ? 200 : 404, headers).end(content);
});
await once(files.listen(0, "127.0.0.1"), "listening");
const site = `http://127.0.0.1:${files.address().port}`;

const token = "a test's token";
const apps = [await buildApp(device, { token, corsOrigin: [site] }), await buildApp(device)];
const [url, closedUrl] = await Promise.all(
  apps.map((app) => app.listen({ host: "127.0.0.1", port: 0 })),
);
after(() => Promise.all([browser?.close(), files.close(), ...apps.map((app) => app.close())]));

async function examplePage() {
  const page = await browser.newPage();
  await page.goto(`${site}/examples/typescript/index.html`);
  return page;
}

async function train(page, server, secret) {
  await page.getByLabel("Server").fill(server);
  await page.getByLabel("Token").fill(secret);
  await page.getByRole("button").click();
  const log = page.getByRole("log").filter({ hasText: /accuracy|Error/ });
  return log.textContent({ timeout: 120_000 });
}

test("the digit model trains from a page, whose errors say what to do", { skip }, async () => {
  const page = await examplePage();
  assert.match(await train(page, url, "wrong"), /refused the token; pass/);
  assert.ok((await train(page, closedUrl, "")).includes(`serve --cors-origin ${site}`));
  const log = await train(page, url, token);
  assert.ok(Number(/test accuracy: (.*)/.exec(log)?.[1]) > 0.95, log);
});

test("in a browser, scopes resume, and never take another task's tensors", { skip }, async () => {
  const page = await examplePage();
  const alive = await page.evaluate(`(async () => {
    const tw = await import("tensorwire/client");
    await tw.connect(${JSON.stringify(url)}, ${JSON.stringify({ token })});
    const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
    const x = tw.asarray(1);
    const made = {};
    let shared;
    const first = tw.scope(async (scope) => {
      shared = x.item();
      await x.item();
      made.afterRead = tw.exp(x);
      await tw.scope(async () => await x.item());
      made.afterInnerScope = tw.exp(x);
      await scope.resume(sleep(20));
      made.afterResume = tw.exp(x);
      await sleep(1);
      made.afterOtherAwait = tw.exp(made.afterRead);
    });
    const bystander = shared.then(() => { made.byBystander = tw.exp(x); });
    const second = tw.scope(async (scope) => {
      await scope.resume(sleep(1));
      const own = (made.bySecond = tw.add(x, 1));
      await scope.resume(first);
      return own.item();
    });
    await Promise.all([first, bystander, second]);
    const large = await tw.asarray(new Int32Array(5 << 20).fill(3)).data();
    const names = [];
    for (const name in made) await made[name].item().then(() => names.push(name), () => {});
    return [names.sort(), Object.keys(made).length, await second, large.at(-1)];
  })()`);
  assert.deepEqual(alive, [["afterOtherAwait", "byBystander"], 6, 2, 3]);
});

test("/docs runs an op with a token, and asks nothing of any other origin", { skip }, async () => {
  const page = await browser.newPage();
  const [origins, problems] = [new Set(), []];
  page.on("request", (request) => origins.add(new URL(request.url()).origin));
  // The page's policy would block another origin, and say so here.
  page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
  await page.goto(`${url}/docs#/ops/matmul`);
  const matmul = page.locator("#operations-ops-matmul");
  await matmul.locator(".authorization__btn").click();
  await page.locator(".modal-ux input").fill(token);
  await page.locator(".modal-ux .authorize").click();
  await page.locator(".modal-ux .btn-done").click();
  await matmul.locator(".execute").click();
  const reply = matmul.locator(".live-responses-table .highlight-code code");
  assert.deepEqual(JSON.parse(await reply.textContent()).outputs, [
    { dtype: "float32", shape: [2, 2], data: [0.625, 0.3125, 0.3125, 0.3125] },
  ]);
  assert.deepEqual([[...origins], problems], [[url], []]);
});
