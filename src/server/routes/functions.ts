/** Published functions, called with plain JSON or msgpack. */

import type { FastifyReply } from "fastify";
import { Type } from "typebox";
import type { HostTensor } from "../../core/host-tensor.ts";
import { namedShape } from "../../core/spec.ts";
import { invalid, quote } from "../../core/status.ts";
import { nested } from "../../storage/functions/results.ts";
import type { Call } from "../serving/batcher.ts";
import type { Calls } from "../serving/calls.ts";
import type { Published } from "../serving/function.ts";
import { decodeInputs, decodeTexts } from "../serving/inputs.ts";
import type { PublishedFunctions } from "../serving/published.ts";
import type { State, States } from "../serving/states.ts";
import { runSteps } from "../serving/steps.ts";
import { TextModel } from "../serving/text/model.ts";
import { queuedAs } from "../tenants/calls.ts";
import type { Tenant } from "../tenants/tenant.ts";
import { eventsType, streamEvents } from "../wire/events.ts";
import { requireFitForJson, send, toJson } from "../wire/formats.ts";
import { type App, Empty, formats, named, responses, SpecSchema } from "./schemas.ts";

export const versionPattern = "^[1-9][0-9]{0,8}$";

export const versionIn = ({ version }: { version?: string }): number | undefined =>
  version === undefined ? undefined : Number(version);

interface CallRequest {
  readonly tenant: Tenant;
  readonly params: { readonly name: string };
  readonly query: { readonly version?: string };
  readonly body: { readonly state?: string };
}

/** Those that are state are undefined. */
async function resultsOf(
  found: Published,
  call: Call,
  inputs: unknown,
  state: State | undefined,
): Promise<readonly (HostTensor | undefined)[]> {
  const texts = state ? undefined : decodeTexts(found, inputs);
  if (texts) return TextModel.of(found).results(call, texts);
  const given = decodeInputs(found, inputs);
  if (!found.definition.state) return found.call(call, given as HostTensor[]);
  const all: (readonly (HostTensor | undefined)[])[] = [];
  await runSteps(found, call, { given, most: 1, state, emit: (results) => void all.push(results) });
  return all[0];
}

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

export function functionRoutes(
  app: App,
  functions: PublishedFunctions,
  calls: Calls,
  states: States,
): void {
  const Entry = named(
    "FunctionEntry",
    Type.Object({ name: Type.String(), versions: Type.Array(Type.Integer()) }),
  );
  const list = {
    operationId: "listFunctions",
    summary: "Your published functions, and the server's own.",
    produces: formats,
    response: responses(
      "The functions.",
      named("FunctionList", Type.Object({ functions: Type.Array(Entry) })),
    ),
  };
  app.get("/v1/functions", { schema: list }, async ({ tenant }, reply) =>
    send(reply, { functions: await functions.list(tenant) }),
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
          state: Type.Optional(
            Type.Array(Type.String(), { description: "The inputs that are kept between calls." }),
          ),
          text: Type.Optional(Type.Boolean({ description: "It has a tokenizer." })),
        }),
      ),
    ),
  };
  app.get(path, { schema: describe }, ({ tenant, params, query }, reply) =>
    functions.using(
      tenant,
      params.name,
      versionIn(query),
      ({ version, definition, inputs, outputs, tokenizer }) =>
        send(reply, {
          version,
          shared: definition.shared,
          inputs: inputs.map((spec) => ({
            name: spec.name,
            dtype: spec.dtype,
            shape: namedShape(spec),
          })),
          outputs: nested(definition.nesting, outputs),
          state: definition.state?.map(([input]) => input),
          text: tokenizer && true,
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
    'A list with one entry for each input, or an object keyed by input name. An entry is a tensor, or a plain number or nested array, which takes the input\'s dtype. A function with a tokenizer also takes `{"text": [...]}`.';
  const fields = {
    inputs: Type.Optional(Type.Unknown({ description })),
    state: Type.Optional(
      Type.String({
        description: "`new`, to keep the state that the call gives, or the id of one that is kept.",
      }),
    ),
  };

  /** Runs `work` on the version that the state began with, if there is a state. */
  const stepping = <T>(
    reply: FastifyReply,
    { params: { name }, query, body, tenant }: CallRequest,
    work: (found: Published, call: Call, state?: State) => Promise<T>,
  ): Promise<T> => {
    const version = versionIn(query);
    if (body.state === undefined) return calls.answer(reply, name, version, work);
    return states.using(tenant, name, body.state, (state) =>
      calls.answer(reply, name, state.version ?? version, async (found, call) => {
        if (!found.definition.state) throw invalid(`${quote(name)} keeps no state`);
        if (found.version !== (version ?? found.version))
          throw invalid(`the state belongs to version ${found.version}`);
        return work(found, call, state);
      }),
    );
  };

  const call = {
    operationId: "callFunction",
    summary: "Runs a published function.",
    consumes: formats,
    produces: formats,
    params,
    querystring,
    body: Type.Object(fields, { title: "CallRequest", additionalProperties: false }),
    response: responses(
      "The function's results.",
      named(
        "CallReply",
        Type.Object({
          version: Type.Integer(),
          outputs: Type.Unknown({ description: "Tensors, nested as the function returned them." }),
          state: Type.Optional(Type.String({ description: "The id of the state that is kept." })),
        }),
      ),
    ),
  };
  app.post(
    `${path}/call`,
    { schema: call, onRequest: queuedAs("calls") },
    async (request, reply) => {
      const answer = await stepping(reply, request, async (found, call, state) => {
        const results = await resultsOf(found, call, request.body.inputs, state);
        return {
          version: found.version,
          outputs: nested(found.definition.nesting, results),
          state: state?.id,
        };
      });
      return send(reply, answer);
    },
  );

  const steps = Type.Integer({
    minimum: 1,
    description: "The most runs. A function that was published with `until` may leave it out.",
  });
  const stream = {
    operationId: "streamFunction",
    summary:
      "Runs a published function again and again, each time on the state that the run before gave.",
    consumes: formats,
    produces: formats,
    params,
    querystring,
    body: Type.Object(
      { ...fields, steps: Type.Optional(steps) },
      { title: "StreamRequest", additionalProperties: false },
    ),
    response: {
      ...responses("", Empty),
      200: {
        description:
          "Events in JSON: `{outputs}` for each run, and then `{version, state}` or `{error}`.",
        content: { [eventsType]: { schema: Type.String() } },
      },
    },
  };
  app.post(
    `${path}/stream`,
    { schema: stream, onRequest: queuedAs("streams") },
    async (request, reply) => {
      await streamEvents(reply, (emit) =>
        stepping(reply, request, async (found, call, state) => {
          const [{ inputs, steps }, { nesting, until }] = [request.body, found.definition];
          if (steps === undefined && until === undefined)
            throw invalid("steps is needed, since the function was published with no `until`");
          await runSteps(found, call, {
            given: decodeInputs(found, inputs),
            most: steps ?? Infinity,
            state,
            emit(results) {
              const event = { outputs: nested(nesting, results) };
              requireFitForJson(event);
              return emit(toJson(event), call.signal);
            },
          });
          return toJson({ version: found.version, state: state?.id });
        }),
      );
    },
  );

  const forget = {
    operationId: "deleteFunctionState",
    summary: "Frees a state that calls have kept.",
    produces: formats,
    params: Type.Object({ ...params.properties, state: Type.String() }),
    response: responses("It is deleted.", Empty),
  };
  app.delete(`${path}/states/:state`, { schema: forget }, ({ tenant, params }, reply) => {
    states.remove(tenant, params.name, params.state);
    return send(reply, {});
  });
}
