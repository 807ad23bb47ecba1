import assert from "node:assert/strict";
import test from "node:test";
import { Tape } from "../../src/autodiff/tape.ts";
import { TapeContext } from "../../src/autodiff/tape-context.ts";
import { HostTensor } from "../../src/core/host-tensor.ts";
import { TracingContext } from "../../src/graph/tracing-context.ts";
import { Graph } from "../../src/ir/graph.ts";
import * as attr from "../../src/ops/attrs.ts";
import { defineOp } from "../../src/ops/define.ts";
import { add, call, constant } from "../../src/ops/index.ts";
import { eager, run, tensor, valuesOf } from "../support.ts";

const examples = {
  string: "text",
  int: -3,
  float: 0.5,
  bool: true,
  dtype: "int32",
  shape: [2, 3],
  tensor: HostTensor.of("float32", [2], [10, 20]),
  graph: new Graph([], [], []),
};

const schema = Object.fromEntries(
  Object.keys(examples).flatMap((kind) => [
    [kind, attr[kind]()],
    [`${kind}s`, attr.list(attr[kind](), "")],
  ]),
);
const given = Object.fromEntries(
  Object.entries(examples).flatMap(([kind, value]) => [
    [kind, value],
    [`${kind}s`, [value, value]],
  ]),
);

const seen = [];
const probe = defineOp({
  name: "probe",
  doc: "",
  inputs: ["x"],
  attrs: schema,
  compose({ x, ...attrs }) {
    seen.push(attrs);
    return add(x, constant({ value: attrs.tensor }));
  },
});

test("every attr type reaches an op that is eager, traced or on a tape", async () => {
  const context = eager();
  const x = tensor(context, [2], [1, 2]);
  const trace = new TracingContext("float32");
  const traced = trace.finish([run(trace, () => probe(trace.addParameter(x), given))]);
  const tape = new Tape();
  tape.watch(x);
  const results = [
    run(context, () => probe(x, given)),
    run(context, () => call([x], { function: traced.graph })[0]),
    run(new TapeContext(context, tape), () => probe(x, given)),
  ];
  for (const result of results) assert.deepEqual(await valuesOf(context, result), [11, 22]);
  assert.ok(seen.length >= 3);
  for (const attrs of seen) assert.deepEqual(attrs, given);
});

test("a wrong, missing or unknown attr is named", () => {
  const attempt = (attrs) => () => run(eager(), () => probe(1, attrs));
  for (const name of Object.keys(schema)) {
    const message = new RegExp(`^probe: ${name}: needs .*, got \\[?an object`);
    assert.throws(attempt({ ...given, [name]: {} }), { code: "INVALID_ARGUMENT", message });
  }
  assert.throws(attempt({ ...given, int: undefined }), /int: needs an integer, got nothing/);
  assert.throws(attempt({ ...given, colour: 1 }), /has no attr "colour"/);
});

test("a name is registered once", () => {
  assert.throws(() => defineOp({ name: "add", doc: "", inputs: [] }), { code: "ALREADY_EXISTS" });
});
