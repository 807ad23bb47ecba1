import assert from "node:assert/strict";
import test from "node:test";
import { finishAtOnce } from "../../src/core/time-slice.ts";
import { formOf } from "../../src/graph/form.ts";
import { expansionOf } from "../../src/ops/expansion.ts";
import "../../src/ops/index.ts";
import { findOp } from "../../src/ops/registry.ts";
import { prepare, standInFor } from "../../src/ops/signature.ts";
import { seeded } from "../support.ts";

function described(signature) {
  const graph = expansionOf(signature);
  const { digest, sizes } = finishAtOnce(formOf(graph));
  const ofParameters = graph.parameters.flatMap(({ shape }) => shape).length;
  return { digest, sizes: sizes.slice(ofParameters), outputs: graph.outputSpecs() };
}

test("attention's composition is the same for its stand-ins", () => {
  const { pick } = seeded(1);
  for (let round = 0; round < 60; round++) {
    const [keys, queries, depth] = [pick([3, 7, 300]), pick([1, 2, 7]), pick([1, 2, 7])];
    const dtype = pick(["float32", "float64", "bfloat16"]);
    const matrix = (...shape) => ({ dtype, shape: [pick([1, 7]), ...shape] });
    const mask = {
      dtype: pick(["bool", dtype]),
      shape: pick([[], [keys], [queries, 1], [7, queries, keys]]),
    };
    const inputs = [matrix(queries, depth), matrix(keys, depth), matrix(keys, pick([1, 2])), mask];
    const attrs = { causal: pick([true, false]), dropout: pick([0, 0.5]) };
    const signature = prepare(
      findOp("attention"),
      attrs,
      [...inputs, { dtype: "uint64", shape: [] }],
      "float32",
    );
    assert.deepEqual(described(standInFor(signature)), described(signature));
  }
});
