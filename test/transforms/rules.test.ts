import assert from "node:assert/strict";
import { test } from "node:test";
import "../../src/transforms/index.ts";
import { allOps } from "../../src/ops/registry.ts";
import { loopedOps, mixedRules, rules } from "../../src/transforms/batching/rules/index.ts";

/** Why each runs once for every example. `docs/transforms.md` lists them for users. */
const reasons = {
  count_unique: "it sorts all of its input as one row",
  linspace: "its ends are numbers, and a formula over a batch of them would round differently",
  non_max_suppression: "the size of its result depends on values",
  nonzero: "it packs all of its input as one row",
  open_recurrence: "it stands in for a recurrent layer, until the interpreter knows its length",
  quantize: "it makes one encoded matrix",
  unique_all: "it sorts all of its input as one row",
};

test("an op that is not composed has a batching rule, or a reason to have none", () => {
  assert.deepEqual(loopedOps(), Object.keys(reasons));
});

test("a composed op that has a kernel or a gradient of its own keeps it under vmap", () => {
  const lacking = allOps()
    .filter(
      ({ compose, claimable, gradient }) => compose && (claimable || gradient instanceof Function),
    )
    .filter(
      ({ name, unfold, wraps, measure }) =>
        !(unfold || wraps || measure || mixedRules.has(name) || rules.get(name)),
    );
  assert.deepEqual(
    lacking.map(({ name }) => name),
    [],
  );
});
