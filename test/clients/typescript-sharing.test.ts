import assert from "node:assert/strict";
import test from "node:test";
import { setTimeout } from "node:timers/promises";
import { pack } from "msgpackr";
import * as tw from "../../clients/typescript/src/node.ts";
import { open, proxy, url } from "./support.ts";

const endless = () =>
  tw.function((x) =>
    tw.whileLoop(
      (y) => tw.greater(y, 0),
      (y) => tw.add(y, 1),
      x,
    ),
  )(tw.asarray(1.5));

test("a signal stops the work, whether or not it has been sent", async (t) => {
  const session = await open(t);
  const kept = new tw.Variable(5);
  kept.assign(endless());
  const soon = () => ({ signal: AbortSignal.timeout(200) });
  await assert.rejects(kept.item(soon()), { name: "TimeoutError" });
  await assert.rejects(kept.item(), /cancelled.*left as they were/);

  const controller = new AbortController();
  const reading = endless().item({ signal: controller.signal });
  controller.abort();
  const later = tw.add(kept, 1);
  await assert.rejects(reading, { name: "AbortError" });
  assert.equal(await later.item(), 6);
  await session.sync();
});

test("a signal leaves the work alone while another call waits for it", async (t) => {
  await open(t);
  const controller = new AbortController();
  const y = tw.add(tw.asarray(1), 1);
  const [stopped, wanted] = [y.item({ signal: controller.signal }), y.item()];
  controller.abort();
  await assert.rejects(stopped, { name: "AbortError" });
  assert.equal(await wanted, 2);
});

test("a wait outlasts any number of connections that are cut for their silence", async (t) => {
  let [cuts, skipped] = [0, 0];
  const now = performance.now.bind(performance);
  t.mock.method(performance, "now", () => now() + skipped);
  const impatient = await proxy(t, async (forward, response) => {
    const reply = await forward();
    if (cuts-- <= 0) return reply();
    skipped += 300_000;
    response.destroy();
  });
  await open(t, impatient.url);
  const count = new tw.Variable(0);
  cuts = 30;
  assert.equal(await count.assignAdd(1).item(), 1);
});

test("an overloaded server is asked again", async (t) => {
  let refusals = 0;
  const error = { code: "RESOURCE_EXHAUSTED", reason: "overloaded", message: "busy" };
  const busy = await proxy(t, async (forward, response) => {
    if (refusals-- <= 0) return (await forward())();
    response.writeHead(429, { "content-type": "application/msgpack" }).end(pack({ error }));
  });
  await open(t, busy.url);
  refusals = 1;
  assert.equal(await tw.add(tw.asarray(1), 2).item(), 3);
});

test("an idle session renews its lease, and one that cannot is told that it expired", async (t) => {
  const [idle, brief] = [await open(t, url, { lease: 1 }), await open(t, url, { lease: 0.001 })];
  await setTimeout(1300);
  await idle.sync();
  await assert.rejects(brief.sync(), { reason: "session_lost", ending: "expired" });
});

test("more may be freed at once than a body can hold", async (t) => {
  const session = await open(t);
  // As after a loop that kept every result, most of which the server refused.
  for (let count = 0; count <= 5e6; count++) session.channel.free(1 << 30);
  assert.equal((await session.stats()).liveTensors, 0);
});
