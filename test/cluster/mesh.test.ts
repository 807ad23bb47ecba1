import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import test from "node:test";
import { Channel } from "../../src/cluster/tasks/channel.ts";
import { Keys } from "../../src/cluster/tasks/keys.ts";
import { Mesh } from "../../src/cluster/tasks/mesh.ts";
import { StatusError } from "../../src/core/status.ts";
import { becomeTask } from "../../src/devices/backend.ts";

const host = "127.0.0.1";

/** One process plays both tasks. */
async function listen(task, key) {
  becomeTask(task);
  const channel = new Channel(2);
  const halve = channel.define("halve", (number) => {
    if (number % 2) throw new StatusError("OUT_OF_RANGE", "it is odd");
    return number / 2;
  });
  return { halve, mesh: await Mesh.listen(channel, [key, key], host) };
}

test("only tasks with the job's key meet, and then nothing listens", async (t) => {
  // The mesh's sockets do not keep a process alive.
  const alive = setInterval(() => {}, 1000);
  t.after(() => clearInterval(alive));
  const [zero, one, other] = ["a secret", "a secret", "another"].map((secret) => new Keys(secret));
  assert.notDeepEqual(zero.sharedWith(other.publicKey), other.sharedWith(zero.publicKey));
  const first = await listen(0, zero.sharedWith(one.publicKey));
  const addresses = [{ host, port: first.mesh.port }];
  const met = first.mesh.connect(addresses);

  const stranger = await listen(1, new Keys("a secret").sharedWith(zero.publicKey));
  await assert.rejects(stranger.mesh.connect(addresses), {
    code: "UNAVAILABLE",
    message: /has another key/,
  });
  await assert.rejects(fetch(`http://${host}:${addresses[0].port}/1`));
  await assert.rejects(fetch(`https://${host}:${addresses[0].port}/1`));

  const second = await listen(1, one.sharedWith(zero.publicKey));
  await Promise.all([met, second.mesh.connect(addresses)]);
  assert.equal(await second.halve(0, 8), 4);
  await assert.rejects(second.halve(0, 7), { code: "OUT_OF_RANGE", message: "it is odd" });
  await assert.rejects(once(connect(addresses[0]), "connect"), { code: "ECONNREFUSED" });
});
