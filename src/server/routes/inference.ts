/** Published functions as models of the Open Inference Protocol (KServe v2), which has its own contract. */

import type { FastifyError, FastifyReply, FastifyRequest } from "fastify";
import type { HostTensor } from "../../core/host-tensor.ts";
import { invalid, quote, StatusError } from "../../core/status.ts";
import { version as serverVersion } from "../../core/version.ts";
import { resultNames } from "../../storage/functions/results.ts";
import type { Calls } from "../serving/calls.ts";
import type { Published } from "../serving/function.ts";
import {
  decodeInputs,
  describeTensor,
  encodeOutput,
  rawRequest,
  wantedOutputs,
} from "../serving/inference-messages.ts";
import { entriesFor } from "../serving/inputs.ts";
import type { PublishedFunctions } from "../serving/published.ts";
import { queuedAs } from "../tenants/calls.ts";
import { startErrorReply } from "../wire/errors.ts";
import {
  bytesType,
  decodeExactJson,
  jsonType,
  requireFitForJson,
  toJson,
} from "../wire/formats.ts";
import { decodeFields, type Fields } from "../wire/tensors.ts";
import { versionIn, versionPattern } from "./functions.ts";
import type { App } from "./schemas.ts";

const lengthHeader = "inference-header-content-length";

interface ModelRoute {
  Params: { name: string; version?: string };
  Body: Buffer | undefined;
}

type ModelRequest = FastifyRequest<ModelRoute>;

function splitBody(
  { headers, body = Buffer.alloc(0) }: ModelRequest,
  { inputs }: Published,
): [request: Fields, binary: Uint8Array] {
  const encoding = headers["content-encoding"] ?? "identity";
  if (encoding !== "identity")
    throw invalid(`the body must not be compressed, got ${quote(encoding)}`);
  const length = Number(headers[lengthHeader] ?? body.length);
  if (!Number.isInteger(length) || length < 0 || length > body.length)
    throw invalid(
      `Inference-Header-Content-Length must be at most the body's ${body.length} bytes`,
    );
  if (headers[lengthHeader] && length === 0) return [rawRequest(inputs, body), body];
  return [
    decodeFields(decodeExactJson(body.subarray(0, length)), "the request"),
    body.subarray(length),
  ];
}

function sendMessage(
  reply: FastifyReply,
  message: object,
  binary: readonly Uint8Array[] = [],
): FastifyReply {
  // As Triton does, it writes every number bare, Infinity and NaN too.
  const json = Buffer.from(toJson(message, String));
  if (binary.length === 0) return reply.type(jsonType).send(json);
  return reply
    .type(bytesType)
    .header(lengthHeader, json.length)
    .send(Buffer.concat([json, ...binary]));
}

function versionOf(params: ModelRequest["params"]): number | undefined {
  const { version } = params;
  if (version === undefined || new RegExp(versionPattern).test(version)) return versionIn(params);
  throw new StatusError("NOT_FOUND", `a version is a number from 1, got ${quote(version)}`);
}

export async function inferenceRoutes(
  app: App,
  functions: PublishedFunctions,
  calls: Calls,
  onError: (reply: FastifyReply, error: StatusError) => void,
): Promise<void> {
  const usingModel = <T>({ tenant, params }: ModelRequest, use: (found: Published) => T) =>
    functions.using(tenant, params.name, versionOf(params), use);

  const describe = (request: ModelRequest, reply: FastifyReply) =>
    usingModel(request, ({ version, inputs, outputs, definition }) =>
      sendMessage(reply, {
        name: request.params.name,
        versions: [`${version}`],
        platform: "tensorwire",
        inputs: inputs.map((input) => describeTensor(input.name, input)),
        outputs: resultNames(definition.nesting).map((name, at) =>
          describeTensor(name, outputs[at]),
        ),
      }),
    );

  const infer = (request: ModelRequest, reply: FastifyReply) =>
    calls
      .answer(reply, request.params.name, versionOf(request.params), async (found, call) => {
        const [message, binary] = splitBody(request, found);
        const wanted = wantedOutputs(message, resultNames(found.definition.nesting));
        const results = await found.call(
          call,
          entriesFor(found, decodeInputs(message, binary)) as HostTensor[],
        );
        const resultsOf = (asBytes: boolean) =>
          wanted.flatMap(({ at, isBinary }) => (isBinary === asBytes ? results[at] : []));
        requireFitForJson(resultsOf(false));
        const answer = {
          model_name: request.params.name,
          model_version: `${found.version}`,
          id: typeof message.id === "string" ? message.id : undefined,
          outputs: wanted.map((output) => encodeOutput(output, results[output.at])),
        };
        sendMessage(
          reply,
          answer,
          resultsOf(true).map(({ bytes }) => bytes),
        );
      })
      .then(() => reply);

  await app.register(async (scope) => {
    // Its clients often send no Content-Type.
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser("*", { parseAs: "buffer" }, (_, body, done) => done(null, body));
    scope.setErrorHandler<FastifyError>((thrown, request, reply) => {
      const error = startErrorReply(thrown, request, reply);
      sendMessage(reply, { error: error.message });
      onError(reply, error);
    });
    const hidden = { schema: { hide: true } };
    const about = {
      name: "tensorwire",
      version: serverVersion,
      extensions: ["binary_tensor_data"],
    };
    // The protocol's OpenAPI file has the slash, and its text does not.
    for (const path of ["/v2", "/v2/"])
      scope.get(path, hidden, (_, reply) => sendMessage(reply, about));
    for (const model of ["/v2/models/:name", "/v2/models/:name/versions/:version"]) {
      scope.get(model, hidden, describe);
      scope.post<ModelRoute>(`${model}/infer`, { ...hidden, onRequest: queuedAs("calls") }, infer);
      scope.get(`${model}/ready`, hidden, (request: ModelRequest, reply) =>
        usingModel(request, () => sendMessage(reply, { name: request.params.name, ready: true })),
      );
    }
  });
}
