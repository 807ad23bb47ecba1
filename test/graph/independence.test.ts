import assert from "node:assert/strict";
import { test } from "node:test";
import "../../src/ops/index.ts";
import { rules } from "../../src/graph/independence/rules.ts";
import { opNamed } from "../../src/ops/registry.ts";

test("every op that has a rule exists", () => {
  assert.deepEqual(
    [...rules.keys()].filter((name) => !opNamed(name)),
    [],
  );
});
