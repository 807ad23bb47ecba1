/** Ops with no session: list them, run one, or infer its output specs. */

import { Type } from "typebox";
import { releaseAll } from "../../core/counted.ts";
import type { DType } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { requireInRange, scalarKind } from "../../core/scalar.ts";
import type { KnownSpec, TensorSpec } from "../../core/spec.ts";
import { attributed, invalid, quote } from "../../core/status.ts";
import type { Tensor } from "../../ops/context.ts";
import { describeOps } from "../../ops/describe.ts";
import { findOp, inputAt, type OpRecord } from "../../ops/registry.ts";
import { type OperandSpec, prepare, requireArity } from "../../ops/signature.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import { interpreterOf } from "../../runtime/interpreter.ts";
import { download, upload } from "../../runtime/transfer.ts";
import type { Sessions } from "../session/sessions.ts";
import { requireInline } from "../session/state.ts";
import { queuedAs } from "../tenants/calls.ts";
import { decodeAttrs } from "../wire/attrs.ts";
import { send } from "../wire/formats.ts";
import { decodeList, decodeScalar, decodeSpec, decodeTensor, isFields } from "../wire/tensors.ts";
import {
  type App,
  DefaultFloat,
  formats,
  named,
  responses,
  SpecSchema,
  TensorSchema,
} from "./schemas.ts";

/** One entry for each operand, from a list or from an object keyed by input name. */
function operandsOf(op: OpRecord, inputs: unknown): unknown[] {
  const names = op.inputs.map(({ name }) => name);
  if (isFields(inputs)) {
    const odd =
      Object.keys(inputs).find((name) => !names.includes(name)) ??
      op.inputs.find(
        (input) => !(input.name in inputs) && input.default === undefined && !input.optional,
      )?.name;
    if (odd !== undefined) {
      throw invalid(
        `needs the inputs (${names.join(", ")}), got ${odd in inputs ? "" : "no "}${quote(odd)}`,
      );
    }
  }
  const entries = isFields(inputs)
    ? names.map((name) => inputs[name])
    : decodeList(inputs ?? [], "inputs");
  for (const [at, input] of op.inputs.entries()) {
    const absent = input.optional ? [] : input.default;
    if (absent !== undefined && at <= entries.length) entries[at] ??= absent;
  }
  const last = op.inputs.at(-1);
  if (!last?.variadic) {
    requireArity(op, entries.length);
    return entries;
  }
  if (entries.length !== names.length) {
    throw invalid(
      `needs ${names.length} entries in inputs, with ${last.name} as one list, got ${entries.length}`,
    );
  }
  return [...entries.slice(0, -1), ...decodeList(entries.at(-1), last.name)];
}

function decodeInputs<T>(op: OpRecord, inputs: unknown, decode: (entry: unknown) => T): T[] {
  return attributed(op.name, () =>
    operandsOf(op, inputs).map((entry, index) =>
      attributed(inputAt(op, index).name, () => decode(entry)),
    ),
  );
}

const isPlainNumber = (entry: unknown): boolean => typeof entry !== "object";

async function runOp(
  context: EagerContext,
  op: OpRecord,
  inputs: unknown,
  attrs: unknown,
): Promise<HostTensor[]> {
  const { defaultFloat } = context;
  const given = decodeInputs(op, inputs, (x) =>
    isPlainNumber(x) ? decodeScalar(x) : decodeTensor(x, defaultFloat),
  );
  const specs = given.map((x) => (typeof x === "object" ? x : scalarKind(x)));
  const signature = prepare(op, decodeAttrs(op, attrs), specs, defaultFloat);
  const held: Tensor[] = [];
  try {
    for (const [at, x] of given.entries()) {
      if (x instanceof HostTensor) held.push(upload(context, x));
      else {
        attributed(op.name, () => requireInRange(x, signature.inputs[at].dtype));
        held.push(context.scalar(x, signature.inputs[at].dtype));
      }
    }
    const outputs = await interpreterOf(context).run(op, [...held], signature.attrs);
    held.push(...outputs);
    attributed(op.name, () => requireInline(outputs as readonly TensorSpec[] as KnownSpec[]));
    return await Promise.all(outputs.map((output) => download(context, output)));
  } finally {
    releaseAll(held);
  }
}

function decodeOperandSpec(entry: unknown): OperandSpec {
  if (isPlainNumber(entry)) return scalarKind(decodeScalar(entry));
  return isFields(entry) && !("data" in entry) ? decodeSpec(entry) : decodeTensor(entry);
}

export function inferOutputs(
  op: OpRecord,
  request: { inputs?: unknown; attrs?: unknown; default_float?: DType },
): readonly TensorSpec[] {
  const specs = decodeInputs(op, request.inputs, decodeOperandSpec);
  const attrs = decodeAttrs(op, request.attrs);
  return prepare(op, attrs, specs, request.default_float ?? "float32").outputs;
}

const params = Type.Object({ name: Type.String({ description: "The op's name." }) });

const Attrs = Type.Union([
  Type.Object({}, { title: "Attrs", additionalProperties: true }),
  Type.Null(),
]);

const requestOf = (title: string, entry: string) =>
  Type.Object(
    {
      inputs: Type.Optional(
        Type.Unknown({
          description: `A list with one entry for each input, or an object keyed by input name. An entry is ${entry}, or a plain number or nested array. A variadic input is a list of entries.`,
        }),
      ),
      attrs: Type.Optional(Attrs),
      default_float: Type.Optional(DefaultFloat),
    },
    { title, additionalProperties: false },
  );

export function opRoutes(app: App, sessions: Sessions): void {
  const list = {
    operationId: "listOps",
    summary: "The op table: each op's inputs, attrs and outputs.",
    produces: formats,
    response: responses(
      "The ops.",
      named(
        "OpList",
        Type.Object({
          ops: Type.Array(Type.Object({}, { title: "Op", additionalProperties: true })),
        }),
      ),
    ),
  };
  app.get("/v1/ops", { schema: list }, (_, reply) => send(reply, { ops: describeOps() }));

  const run = {
    operationId: "runOp",
    summary: "Runs one op.",
    consumes: formats,
    produces: formats,
    params,
    body: requestOf("RunRequest", "a tensor `{dtype, shape, data}`"),
    response: responses(
      "The op's outputs.",
      named("RunReply", Type.Object({ outputs: Type.Array(TensorSchema) })),
    ),
  };
  app.post(
    "/v1/ops/:name",
    { schema: run, onRequest: queuedAs("calls") },
    async ({ params, body, tenant }, reply) => {
      const outputs = await sessions.once(
        tenant,
        reply.raw,
        body.default_float ?? "float32",
        (context) => runOp(context, findOp(params.name), body.inputs, body.attrs),
      );
      return send(reply, { outputs });
    },
  );

  const infer = {
    ...run,
    operationId: "inferOp",
    summary: "Gives an op's output dtypes and shapes without running it.",
    body: requestOf("InferRequest", "a spec `{dtype, shape}`"),
    response: responses(
      "The specs of the op's outputs.",
      named("InferReply", Type.Object({ outputs: Type.Array(SpecSchema) })),
    ),
  };
  app.post("/v1/ops/:name/infer", { schema: infer }, ({ params, body }, reply) =>
    send(reply, { outputs: inferOutputs(findOp(params.name), body) }),
  );
}
