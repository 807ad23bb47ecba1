import assert from "node:assert/strict";
import test from "node:test";
import { CoreShares } from "../../src/server/processes/front/core-shares.ts";
import { MemoryShares } from "../../src/server/processes/front/memory-shares.ts";
import { Admission } from "../../src/server/tenants/admission.ts";
import { Tokens } from "../../src/server/tenants/tokens.ts";

test("cores go evenly to those that want them, and all to one alone", () => {
  const told = {};
  const shares = new CoreShares(5, (holder, count) => Object.assign(told, { [holder]: count }));
  shares.demand("a", true);
  assert.deepEqual(told, { a: 5 });
  shares.demand("b", true);
  assert.deepEqual(told, { a: 3, b: 2 });
  for (const holder of "cdef") shares.demand(holder, true);
  assert.deepEqual(Object.values(told), [1, 1, 1, 1, 1, 1]);
  for (const holder of "abcde") shares.demand(holder, false);
  assert.equal(told.f, 5);
});

test("memory always has room for one more, and is evened out from those that can let go", async () => {
  const shares = new MemoryShares(6400);
  const stubborn = () => ({ relieve: async () => {} });
  const [a, b] = [stubborn(), stubborn()];
  const granted = async (holder, bytes) => (await shares.claim(holder, bytes, bytes))[0];
  assert.equal(await granted(a, 5601), 0);
  assert.equal(await granted(a, 5600), 5600);
  assert.equal(await granted(b, 701), 0);
  assert.equal(await granted(b, 700), 700);
  assert.equal(await granted(stubborn(), 87), 87);

  const even = new MemoryShares(1500);
  const idle = { relieve: (_, share) => even.claim(idle, 0, Math.min(share, 1300)) };
  await even.claim(idle, 1300, 1300);
  assert.equal((await even.claim(a, 701, 701))[0], 0);
  even.forget(idle);
  await even.claim(idle, 1300, 1300);
  assert.equal((await even.claim(a, 700, 700))[0], 700);
});

test("two that wait for memory do not wait for each other", async () => {
  const shares = new MemoryShares(800);
  const [a, b] = [0, 1].map(() => ({ relieve: () => new Promise(() => {}) }));
  for (const holder of [a, b]) await shares.claim(holder, 350, 350);
  const answers = await Promise.all([a, b].map((holder) => shares.claim(holder, 600, 600)));
  assert.deepEqual([answers[0][0], answers[1][0]], [350, 350]);
});

test("an address that guesses must wait, even with a right token, unless that is known there", async () => {
  const admission = new Admission(new Tokens("right"));
  const ask = (token, address) => admission.tenantOf(`Bearer ${token}`, address);
  assert.equal(ask("right", "shared"), "default");
  for (const address of ["shared", "stranger"])
    for (let guess = 0; guess < 10; guess++) assert.throws(() => ask(guess, address), /is wrong/);
  const [late, slowed] = [ask("wrong", "shared"), ask("right", "stranger")];
  assert.ok(late instanceof Promise && slowed instanceof Promise);
  assert.deepEqual([ask("right", "shared"), ask("right", "elsewhere")], ["default", "default"]);
  assert.throws(() => {
    for (let guess = 0; guess < 20; guess++) ask(guess, "shared").catch(() => {});
  }, /too many wrong tokens/);
  await assert.rejects(late, /is wrong/);
  assert.equal(await slowed, "default");
});
