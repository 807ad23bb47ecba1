/** Published functions that have a tokenizer, as models of OpenAI's API, which has its own contract. */

import { randomUUID } from "node:crypto";
import type { FastifyReply } from "fastify";
import { invalid, quote, StatusError } from "../../core/status.ts";
import type { Call } from "../serving/batcher.ts";
import type { Calls } from "../serving/calls.ts";
import type { PublishedFunctions } from "../serving/published.ts";
import { type Completed, complete } from "../serving/text/completion.ts";
import { TextModel } from "../serving/text/model.ts";
import {
  type CompletionRequest,
  decodeChat,
  decodeCompletion,
  decodeEmbedding,
} from "../serving/text/openai-requests.ts";
import type { Encoding } from "../serving/text/process.ts";
import { queuedAs } from "../tenants/calls.ts";
import { streamEvents } from "../wire/events.ts";
import { jsonType } from "../wire/formats.ts";
import type { App } from "./schemas.ts";

/** How the two kinds of completion differ. */
interface Dialect {
  readonly prefix: string;
  readonly object: string;
  readonly chunkObject: string;
  whole(text: string): object;
  part(text: string, isFirst: boolean): object;
}

const plain: Dialect = {
  prefix: "cmpl",
  object: "text_completion",
  chunkObject: "text_completion",
  whole: (text) => ({ text }),
  part: (text) => ({ text }),
};

const chat: Dialect = {
  prefix: "chatcmpl",
  object: "chat.completion",
  chunkObject: "chat.completion.chunk",
  whole: (content) => ({ message: { role: "assistant", content, refusal: null } }),
  part: (content, isFirst) => ({ delta: isFirst ? { role: "assistant", content } : { content } }),
};

const sendJson = (reply: FastifyReply, body: object) =>
  reply.type(jsonType).send(JSON.stringify(body));

const choice = (index: number, body: object, reason: Completed["reason"] | null) => ({
  index,
  ...body,
  logprobs: null,
  finish_reason: reason,
});

async function promptsOf(
  { tokenizer, decoder }: TextModel,
  { context }: Call,
  { messages, prompts }: CompletionRequest,
): Promise<{ ids: readonly number[]; room: number }[]> {
  const most = Math.min((await tokenizer.settings(context)).contextTokens, decoder.mostTokens);
  let encodings: Encoding[];
  if (messages) encodings = [await tokenizer.chat(context, messages, most)];
  else if (typeof prompts[0] === "string")
    encodings = await tokenizer.encode(context, prompts as string[], most);
  else encodings = (prompts as number[][]).map((ids) => ({ ids, length: ids.length }));
  return encodings.map(({ ids, length }) => {
    if (length > 0 && length < most) return { ids, room: most - length };
    throw invalid(`a prompt must have from 1 to ${most - 1} tokens, got ${length}`);
  });
}

/** Completes each prompt `n` times, one after another, and gives the usage. */
async function completeAll(
  model: TextModel,
  call: Call,
  request: CompletionRequest,
  emit: (index: number, text: string, reason: Completed["reason"] | null) => void | Promise<void>,
): Promise<object> {
  const prompts = await promptsOf(model, call, request);
  let [index, written] = [0, 0];
  for (const { ids, room } of prompts) {
    for (let copy = 0; copy < request.n; copy++, index++) {
      const { reason, tokens } = await complete(call.context, model.decoder, model.tokenizer, {
        ...request,
        seed: `${request.seed} ${copy}`,
        prompt: ids,
        mostTokens: Math.min(request.mostTokens, room),
        continues: !request.messages,
        emit: (text) => emit(index, text, null),
      });
      await emit(index, "", reason);
      written += tokens;
    }
  }
  const read = prompts.reduce((sum, { ids }) => sum + ids.length, 0);
  return { prompt_tokens: read, completion_tokens: written, total_tokens: read + written };
}

export function openAiRoutes(app: App, functions: PublishedFunctions, calls: Calls): void {
  const hidden = { schema: { hide: true } };
  const now = () => Math.floor(Date.now() / 1000);
  const started = now();
  const entryOf = (id: string) => ({
    id,
    object: "model",
    created: started,
    owned_by: "tensorwire",
  });

  app.get("/v1/models", hidden, async ({ tenant }, reply) => {
    const data = [];
    for (const { name } of await functions.list(tenant)) {
      // A damaged function is no model.
      if (await functions.takesText(tenant, name).catch(() => false)) data.push(entryOf(name));
    }
    return sendJson(reply, { object: "list", data });
  });

  app.get<{ Params: { "*": string } }>(
    "/v1/models/*",
    hidden,
    ({ tenant, params: { "*": name } }, reply) =>
      functions.using(tenant, name, undefined, ({ tokenizer }) => {
        if (tokenizer) return sendJson(reply, entryOf(name));
        throw new StatusError("NOT_FOUND", `${quote(name)} takes no text, and so is no model`);
      }),
  );

  app.post(
    "/v1/embeddings",
    { ...hidden, onRequest: queuedAs("calls") },
    async ({ body }, reply) => {
      const { model, texts, dimensions, isBase64 } = decodeEmbedding(body);
      const { vectors, tokens } = await calls.answer(reply, model, undefined, async (found, call) =>
        TextModel.of(found).embed(call, texts, dimensions),
      );
      const data = vectors.map((vector, index) => ({
        object: "embedding",
        index,
        embedding: isBase64 ? Buffer.from(vector.buffer).toString("base64") : [...vector],
      }));
      const usage = { prompt_tokens: tokens, total_tokens: tokens };
      return sendJson(reply, { object: "list", data, model, usage });
    },
  );

  async function answer(
    reply: FastifyReply,
    dialect: Dialect,
    request: CompletionRequest,
  ): Promise<unknown> {
    const head = { id: `${dialect.prefix}-${randomUUID()}`, created: now(), model: request.model };
    const running = <T>(work: (model: TextModel, call: Call) => Promise<T>) =>
      calls.answer(reply, request.model, undefined, async (found, call) =>
        work(TextModel.of(found), call),
      );
    if (!request.stream) {
      const [texts, choices]: [string[], object[]] = [[], []];
      const usage = await running((model, call) =>
        completeAll(model, call, request, (index, text, reason) => {
          texts[index] = (texts[index] ?? "") + text;
          if (reason) choices.push(choice(index, dialect.whole(texts[index]), reason));
        }),
      );
      return sendJson(reply, { ...head, object: dialect.object, choices, usage });
    }
    const chunk = (body: object) =>
      JSON.stringify({ ...head, object: dialect.chunkObject, ...body });
    return streamEvents(reply, (emit) =>
      running(async (model, call) => {
        let latest = -1;
        const usage = await completeAll(model, call, request, (index, text, reason) => {
          const part = dialect.part(text, index > latest);
          latest = index;
          return emit(chunk({ choices: [choice(index, part, reason)] }), call.signal);
        });
        if (request.streamsUsage) await emit(chunk({ choices: [], usage }), call.signal);
        return "[DONE]";
      }),
    );
  }

  const streaming = { ...hidden, onRequest: queuedAs("streams") };
  app.post("/v1/completions", streaming, async ({ body }, reply) =>
    answer(reply, plain, decodeCompletion(body)),
  );
  app.post("/v1/chat/completions", streaming, async ({ body }, reply) =>
    answer(reply, chat, decodeChat(body)),
  );
}
