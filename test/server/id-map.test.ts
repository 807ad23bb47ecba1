import assert from "node:assert/strict";
import { test } from "node:test";
import { IdMap } from "../../src/server/session/id-map.ts";

test("an id map agrees with a Map, through growth and ids that share a slot", () => {
  const [map, expected] = [new IdMap(), new Map()];
  let state = 1;
  const below = (limit) => {
    state = (state * 48271) % 2147483647;
    return state % limit;
  };
  for (let step = 0; step < 200_000; step++) {
    const id = below(20_000) + [0, 2 ** 32, 2 ** 51][below(3)];
    assert.equal(map.get(id), expected.get(id));
    if (expected.delete(id)) map.delete(id);
    else for (const each of [map, expected]) each.set(id, step);
  }
  assert.deepEqual(new Map(map.entries()), expected);
  for (const odd of ["0", null, 0.5, -1, Number.NaN]) assert.equal(map.get(odd), undefined);
});
