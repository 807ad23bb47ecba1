/** JSON and msgpack bodies, chosen by `Content-Type` and `Accept`. */

import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { Packr, Unpackr } from "msgpackr";
import { HostTensor } from "../../core/host-tensor.ts";
import { Complex } from "../../core/scalar.ts";
import { elementCount } from "../../core/shape.ts";
import { invalid, StatusError } from "../../core/status.ts";
import { mostBodyValues, overLimit } from "../limits.ts";
import {
  measuredFromBytes,
  requireModestJson,
  requireModestMsgpack,
  tooDeep,
} from "./body-size.ts";
import { quoteInexact, quoteNotFinite } from "./json-numbers.ts";
import { spell } from "./tensors.ts";

export const msgpackType = "application/msgpack";
export const jsonType = "application/json";
export const bytesType = "application/octet-stream";

const packr = new Packr({ useRecords: false, variableMapSize: true, encodeUndefinedAsNil: true });
// "auto" gives a bigint only past 2^53. msgpackr documents it, but its types leave it out.
const int64AsType = "auto" as "bigint";
const unpackr = new Unpackr({
  useRecords: false,
  mapsAsObjects: true,
  int64AsType,
  structuredClone: false,
});

type Decode = (body: Buffer) => unknown;

function decoder(format: string, measure: (body: Buffer) => void, parse: Decode): Decode {
  return (body) => {
    try {
      if (body.length >= measuredFromBytes) measure(body);
      return body.length === 0 ? {} : parse(body);
    } catch (error) {
      if (error instanceof StatusError) throw error;
      const { message } = error as Error;
      if (message.includes("call stack")) throw tooDeep();
      throw invalid(`the body is not valid ${format}: ${message.slice(0, 200)}`);
    }
  };
}

const jsonDecoder = (quoting: (json: string) => string): Decode =>
  decoder("JSON", requireModestJson, (body) => JSON.parse(quoting(new TextDecoder().decode(body))));

const decodeJson = jsonDecoder(quoteNotFinite);

/** Keeps every digit of an integer. */
export const decodeExactJson = jsonDecoder(quoteInexact);

const decodeMsgpack = decoder("msgpack", requireModestMsgpack, (body) => unpackr.unpack(body));

function parser(decode: Decode) {
  return (
    _: FastifyRequest,
    body: Buffer,
    done: (error: Error | null, value?: unknown) => void,
  ) => {
    let value: unknown;
    try {
      value = decode(body);
    } catch (error) {
      return done(error as Error);
    }
    return done(null, value);
  };
}

export function acceptFormats(app: FastifyInstance): void {
  app.removeAllContentTypeParsers();
  app.addHook("onRequest", ({ method, raw: { headers } }, _, done) => {
    const hasBody = headers["transfer-encoding"] || Number(headers["content-length"]) > 0;
    // Only bytes are ever PUT.
    if (hasBody) headers["content-type"] ||= method === "PUT" ? bytesType : jsonType;
    done();
  });
  // `curl -d` labels its JSON as a form, and `fetch` as text.
  app.addContentTypeParser(
    [jsonType, "application/x-www-form-urlencoded", "text/plain"],
    { parseAs: "buffer" },
    parser(decodeJson),
  );
  app.addContentTypeParser(msgpackType, { parseAs: "buffer" }, parser(decodeMsgpack));
  app.addContentTypeParser(bytesType, async (_: FastifyRequest, stream: unknown) => stream);
}

/** With no stated wish, a reply takes the format of its request. */
function wantsMsgpack({ headers }: FastifyRequest): boolean {
  const { accept = "", "content-type": sent = "" } = headers;
  return (
    accept.includes(msgpackType) || (!accept.includes(jsonType) && sent.startsWith(msgpackType))
  );
}

function forMsgpack(value: unknown): unknown {
  if (value instanceof HostTensor)
    return { dtype: value.dtype, shape: value.shape, data: value.bytes };
  if (Array.isArray(value)) return value.map(forMsgpack);
  if (typeof value !== "object" || value === null) return value;
  const present = Object.entries(value).filter(([, field]) => field !== undefined);
  return Object.fromEntries(present.map(([name, field]) => [name, forMsgpack(field)]));
}

const spelled = (value: number | bigint): string => JSON.stringify(spell(value));

/** Written by hand for one reason: `JSON.stringify` drops the sign of -0. */
export function toJson(value: unknown, number = spelled): string {
  const toText = (part: unknown) => toJson(part, number);
  if (value instanceof HostTensor)
    return toText({ dtype: value.dtype, shape: value.shape, data: value.values() });
  if (value instanceof Complex) return toText([value.re, value.im]);
  if (Array.isArray(value)) return `[${value.map(toText)}]`;
  if (Object.is(value, -0)) return "-0.0";
  if (typeof value === "number" || typeof value === "bigint") return number(value);
  if (typeof value !== "object" || value === null) return JSON.stringify(value ?? null);
  const present = Object.entries(value).filter(([, field]) => field !== undefined);
  return `{${present.map(([name, field]) => `${JSON.stringify(name)}:${toText(field)}`)}}`;
}

function elementsIn(value: unknown): number {
  if (value instanceof HostTensor) return elementCount(value.shape);
  if (typeof value !== "object" || value === null) return 0;
  return Object.values(value).reduce((sum: number, part) => sum + elementsIn(part), 0);
}

export function requireFitForJson(body: object): void {
  if (elementsIn(body) <= mostBodyValues) return;
  throw overLimit(
    `a JSON reply can hold at most ${mostBodyValues} values; ask for ${msgpackType} or binary tensors`,
  );
}

export function send(reply: FastifyReply, body: object): FastifyReply {
  if (wantsMsgpack(reply.request))
    return reply.type(msgpackType).send(packr.pack(forMsgpack(body)));
  requireFitForJson(body);
  return reply.type(jsonType).send(`${toJson(body)}\n`);
}
