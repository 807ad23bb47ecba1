/** Checks the requests of OpenAI's API. A field that is null counts as absent. */

import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { attributed, invalid, quote } from "../../../core/status.ts";
import * as attr from "../../../ops/attrs.ts";
import { decodeFields, decodeList, type Fields } from "../../wire/tensors.ts";
import type { Sampling } from "./sampling.ts";

const mostChoices = 128;
const [mostStops, longestStop] = [16, 1024];

/** Fields that would change the answer and are not offered, with the values that ask for nothing. */
const notOffered: Readonly<Record<string, readonly unknown[]>> = {
  frequency_penalty: [0],
  presence_penalty: [0],
  logit_bias: [{}],
  logprobs: [false],
  top_logprobs: [0],
  best_of: [1],
  echo: [false],
  suffix: [""],
  tools: [[]],
  functions: [[]],
  response_format: [{ type: "text" }],
  modalities: [["text"]],
};

type Parser<T> = Pick<attr.Attr<T>, "parse">;

function field<T, Absent>(
  fields: Fields,
  name: string,
  parser: Parser<T>,
  absent: Absent,
): T | Absent {
  const value = fields[name] ?? null;
  return value === null ? absent : attributed(name, () => parser.parse(value));
}

const required = <T>(fields: Fields, name: string, parser: Parser<T>): T =>
  attributed(name, () => parser.parse(fields[name]));

const between = (least: number, most: number, kind = attr.float()): Parser<number> => ({
  parse(value) {
    const number = kind.parse(value);
    if (number >= least && number <= most) return number;
    throw invalid(`must be from ${least} to ${most}, got ${number}`);
  },
});

type Texts = readonly string[] | readonly number[][];

const texts: Parser<Texts> = {
  parse(value) {
    const list: unknown[] = Array.isArray(value) && typeof value[0] !== "number" ? value : [value];
    const isId = (id: unknown) => Number.isInteger(id) && Number(id) >= 0 && Number(id) < 2 ** 31;
    if (list.length > 0 && list.every((each) => typeof each === "string")) return list;
    if (list.length > 0 && list.every((each) => Array.isArray(each) && each.every(isId)))
      return list as number[][];
    throw invalid(`needs a text, a list of tokens, or a list of either, got ${quote(value)}`);
  },
};

const stops: Parser<readonly string[]> = {
  parse(value) {
    const list = attr.list(attr.string(), "").parse([value].flat());
    if (list.length <= mostStops && list.every(({ length }) => length <= longestStop))
      return list.filter(Boolean);
    throw invalid(`can have at most ${mostStops} texts of ${longestStop} characters`);
  },
};

function decodeMessage(given: unknown): Fields {
  const message = decodeFields(given, "a message");
  const parts =
    typeof message.content === "string"
      ? [{ type: "text", text: message.content }]
      : (message.content ?? []);
  const content = decodeList(parts, "content").map((each) => {
    const part = decodeFields(each, "a part of content");
    if (part.type === "text") return required(part, "text", attr.string());
    throw invalid(`content can only be text, got a part of type ${quote(part.type)}`);
  });
  // Chat templates know OpenAI's "developer" by its older name.
  const role = required(message, "role", attr.string()).replace(/^developer$/, "system");
  return { ...message, role, content: content.join("\n") };
}

export function decodeEmbedding(body: unknown) {
  const fields = decodeFields(body, "the request");
  return {
    model: required(fields, "model", attr.string()),
    texts: required(fields, "input", texts),
    dimensions: field(fields, "dimensions", attr.positive(), undefined),
    isBase64:
      field(fields, "encoding_format", attr.choice(["float", "base64"], ""), "float") === "base64",
  };
}

export interface CompletionRequest extends Sampling {
  readonly model: string;
  /** A chat has messages, and no prompts. */
  readonly messages?: readonly Fields[];
  readonly prompts: Texts;
  readonly n: number;
  readonly mostTokens: number;
  readonly stops: readonly string[];
  readonly stream: boolean;
  readonly streamsUsage: boolean;
}

function decodeShared(fields: Fields, usualTokens: number): Omit<CompletionRequest, "prompts"> {
  for (const [name, neutral] of Object.entries(notOffered)) {
    if (![...neutral, null].some((value) => isDeepStrictEqual(value, fields[name] ?? null)))
      throw invalid(`${name} is not offered`);
  }
  const streaming = decodeFields(fields.stream_options ?? {}, "stream_options");
  const limit = field(fields, "max_tokens", attr.size(), usualTokens);
  return {
    model: required(fields, "model", attr.string()),
    n: field(fields, "n", between(1, mostChoices, attr.int()), 1),
    mostTokens: field(fields, "max_completion_tokens", attr.size(), limit),
    temperature: field(fields, "temperature", between(0, 2), 1),
    topP: field(fields, "top_p", between(0, 1), 1),
    seed: `${field(fields, "seed", attr.exact(), randomUUID())}`,
    stops: field(fields, "stop", stops, []),
    stream: field(fields, "stream", attr.bool(), false),
    streamsUsage: field(streaming, "include_usage", attr.bool(), false),
  };
}

export function decodeCompletion(body: unknown): CompletionRequest {
  const fields = decodeFields(body, "the request");
  const request = { ...decodeShared(fields, 16), prompts: required(fields, "prompt", texts) };
  const choices = request.n * request.prompts.length;
  if (choices <= mostChoices) return request;
  throw invalid(`a request can have at most ${mostChoices} choices, got ${choices}`);
}

export function decodeChat(body: unknown): CompletionRequest {
  const fields = decodeFields(body, "the request");
  const messages = decodeList(fields.messages, "messages").map((message, at) =>
    attributed(`messages[${at}]`, () => decodeMessage(message)),
  );
  if (messages.length === 0) throw invalid("messages must not be empty");
  return { ...decodeShared(fields, Infinity), messages, prompts: [] };
}
