/** Published functions, called with plain JSON or msgpack. */

import { Type } from "typebox";
import type { HostTensor } from "../../core/host-tensor.ts";
import { namedShape, type TensorSpec } from "../../core/spec.ts";
import { attributed, invalid, quote } from "../../core/status.ts";
import { nested } from "../../storage/functions/results.ts";
import type { Published, PublishedFunctions } from "../serving/published.ts";
import type { Sessions } from "../session/sessions.ts";
import { send } from "../wire/formats.ts";
import { decodeList, decodeTensor, isFields } from "../wire/tensors.ts";
import { type App, Empty, formats, named, responses, SpecSchema } from "./schemas.ts";

export const versionPattern = "^[1-9][0-9]{0,8}$";

export const versionIn = ({ version }: { version?: string }): number | undefined =>
  version === undefined ? undefined : Number(version);

/** One entry for each input, from a list or from an object keyed by name. */
export function entriesFor({ inputs }: Published, given: unknown): unknown[] {
  const names = inputs.map(({ name }) => name);
  const needs = `needs the inputs (${names.join(", ")})`;
  if (!isFields(given)) {
    const entries = decodeList(given ?? [], "inputs");
    if (entries.length === names.length) return entries;
    throw invalid(`${needs} as a list with one entry for each, got a list of ${entries.length}`);
  }
  const extra = Object.keys(given).find((name) => !names.includes(name));
  const missing = names.find((name) => !Object.hasOwn(given, name));
  if (extra !== undefined) throw invalid(`${needs}, got ${quote(extra)}`);
  if (missing !== undefined) throw invalid(`${needs}, got no ${quote(missing)}`);
  return names.map((name) => given[name]);
}

const decodeInput = (entry: unknown, { dtype }: TensorSpec): HostTensor =>
  decodeTensor(isFields(entry) ? { dtype, ...entry } : { dtype, data: entry });

const params = Type.Object({
  name: Type.String({ description: "One of your own, or `TENANT:NAME` for one that is shared." }),
});

const querystring = Type.Object(
  {
    version: Type.Optional(
      Type.String({ pattern: versionPattern, description: "By default, the latest." }),
    ),
  },
  { additionalProperties: false },
);

const path = "/v1/functions/:name";

export function functionRoutes(app: App, sessions: Sessions, functions: PublishedFunctions): void {
  const Entry = named(
    "FunctionEntry",
    Type.Object({ name: Type.String(), versions: Type.Array(Type.Integer()) }),
  );
  const list = {
    operationId: "listFunctions",
    summary: "Your published functions.",
    produces: formats,
    response: responses(
      "The functions.",
      named("FunctionList", Type.Object({ functions: Type.Array(Entry) })),
    ),
  };
  app.get("/v1/functions", { schema: list }, async ({ tenant }, reply) =>
    send(reply, { functions: await tenant.functions.list() }),
  );

  const Input = named(
    "FunctionInput",
    Type.Object({ name: Type.String(), ...SpecSchema.properties }),
  );
  const describe = {
    operationId: "describeFunction",
    summary: "The specs of a published function's inputs and outputs.",
    produces: formats,
    params,
    querystring,
    response: responses(
      "The function.",
      named(
        "FunctionSpecs",
        Type.Object({
          version: Type.Integer(),
          shared: Type.Boolean(),
          inputs: Type.Array(Input),
          outputs: Type.Unknown({ description: "Specs, nested as the function returned them." }),
        }),
      ),
    ),
  };
  app.get(path, { schema: describe }, ({ tenant, params, query }, reply) =>
    functions.using(
      tenant,
      params.name,
      versionIn(query),
      ({ version, definition, inputs, outputs }) =>
        send(reply, {
          version,
          shared: definition.shared,
          inputs: inputs.map((spec) => ({
            name: spec.name,
            dtype: spec.dtype,
            shape: namedShape(spec),
          })),
          outputs: nested(definition.nesting, outputs),
        }),
    ),
  );

  const remove = {
    operationId: "deleteFunction",
    summary: "Deletes one of your functions: all of its versions, or the one that is named.",
    produces: formats,
    params,
    querystring,
    response: responses("It is deleted.", Empty),
  };
  app.delete(path, { schema: remove }, async ({ tenant, params, query }, reply) => {
    await functions.remove(tenant, params.name, versionIn(query));
    return send(reply, {});
  });

  const description =
    "A list with one entry for each input, or an object keyed by input name. An entry is a tensor, or a plain number or nested array, which takes the input's dtype.";
  const call = {
    operationId: "callFunction",
    summary: "Runs a published function.",
    consumes: formats,
    produces: formats,
    params,
    querystring,
    body: Type.Object(
      { inputs: Type.Optional(Type.Unknown({ description })) },
      { title: "CallRequest", additionalProperties: false },
    ),
    response: responses(
      "The function's results.",
      named(
        "CallReply",
        Type.Object({
          version: Type.Integer(),
          outputs: Type.Unknown({ description: "Tensors, nested as the function returned them." }),
        }),
      ),
    ),
  };
  app.post(`${path}/call`, { schema: call }, async ({ tenant, params, query, body }, reply) => {
    const answer = await sessions.once(tenant, reply.raw, "float32", (context) =>
      functions.using(tenant, params.name, versionIn(query), async (found) => {
        const given = entriesFor(found, body.inputs).map((entry, at) =>
          attributed(found.inputs[at].name, () => decodeInput(entry, found.inputs[at])),
        );
        const outputs = nested(found.definition.nesting, await found.call(context, given));
        return { version: found.version, outputs };
      }),
    );
    return send(reply, answer);
  });
}
