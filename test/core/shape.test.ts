import assert from "node:assert/strict";
import test from "node:test";
import { parseByteSize } from "../../src/core/byte-size.ts";
import { broadcastShapes, mergeShapes } from "../../src/core/shape.ts";

test("merging keeps all that either shape knows", () => {
  assert.deepEqual(mergeShapes([2, null], [null, 2]), [2, 2]);
  assert.deepEqual(mergeShapes([2, 3], null), [2, 3]);
  assert.deepEqual(mergeShapes([2, 3], [null, null]), [2, 3]);
  assert.throws(() => mergeShapes([2, 3], [2, 4]), { code: "INVALID_ARGUMENT" });
  assert.throws(() => mergeShapes([2, 3], [2]), { code: "INVALID_ARGUMENT" });
});

test("an unknown size broadcasts to a known one, but 1 does not settle it", () => {
  assert.deepEqual(broadcastShapes([null, 1, null], [3, null, 1]), [3, null, null]);
});

test("sizes are read as people write them", () => {
  const sizes = ["512M", "4g", "150k", " 1.5 GiB ", "2MB", "77"].map(parseByteSize);
  assert.deepEqual(sizes, [2 ** 29, 2 ** 32, 153600, 1.5 * 2 ** 30, 2 ** 21, 77]);
  assert.throws(() => parseByteSize("1,5G"), /such as 512M/);
});
