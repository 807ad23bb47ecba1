import assert from "node:assert/strict";
import test from "node:test";
import * as tw from "../../clients/typescript/src/node.ts";
import { publishExamples } from "./published-examples.ts";
import { open, token, url } from "./support.ts";

test("a published function is called with plain values", async (t) => {
  await publishExamples(url, token);
  const session = await open(t);

  await t.test("outputs are nested, and a version can be pinned", async () => {
    const data = Float32Array.of(3, -8);
    assert.deepEqual(await session.callPublished("scaled", { x: [[1.5, -4]] }), {
      version: 2,
      outputs: {
        y: { dtype: "float32", shape: [1, 2], data },
        more: [{ dtype: "float16", shape: [1, 2], data }, "note"],
      },
    });
    const { version, outputs } = await session.callPublished("scaled", [{ data, shape: [2, 1] }], {
      version: 1,
    });
    assert.deepEqual([version, outputs.y], [1, { dtype: "float32", shape: [2, 1], data }]);
  });

  await t.test("values cross whole", async () => {
    const halves = [-0, 1.5, -Infinity, Number.NaN, 2 ** -24];
    for (const [dtype, input, data] of [
      ["int64", [2n ** 63n - 1n, -3], BigInt64Array.of(2n ** 63n - 1n, -3n)],
      ["uint8", Uint8Array.of(9, 0, 255).subarray(1), Uint8Array.of(0, 255)],
      ["bool", true, Uint8Array.of(1)],
      ["float16", [...halves, 65504], Float32Array.of(...halves, 65504)],
      ["bfloat16", [...halves, 2 ** -133], Float32Array.of(...halves, 2 ** -133)],
      ["complex64", { re: 1, im: -2 }, Float32Array.of(1, -2)],
      ["complex64", [3, { re: 1, im: -2 }], Float32Array.of(3, 0, 1, -2)],
      ["float16", { data: Float32Array.of(0.5), dtype: "float16" }, Float32Array.of(0.5)],
      ["uint8", [], Uint8Array.of()],
    ]) {
      const { outputs } = await session.callPublished(`same-${dtype}`, [input]);
      assert.deepEqual([outputs.dtype, [...outputs.data]], [dtype, [...data]]);
    }
  });

  await t.test("mistakes are named", async () => {
    for (const [args, expected] of [
      [["missing", []], { code: "NOT_FOUND" }],
      [["scaled", [1], { version: 3 }], { code: "NOT_FOUND" }],
      [["scaled", { z: 1 }], /needs the inputs \(x\)/],
      [["scaled", [Float64Array.of(1)]], /float64/],
      [["same-uint8", [256]], /256/],
      [["scaled", [tw.asarray(1)]], /not tensors/],
      [["scaled", Float32Array.of(1)], /inputs go in an array/],
      [["scaled", [1], { signal: AbortSignal.abort() }], { name: "AbortError" }],
    ])
      await assert.rejects(session.callPublished(...args), expected);
  });
});
