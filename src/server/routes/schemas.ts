/** The shapes that routes share. They check requests, and they become the OpenAPI document. */

import type { TypeBoxTypeProvider } from "@fastify/type-provider-typebox";
import type {
  FastifyBaseLogger,
  FastifyInstance,
  RawReplyDefaultExpression,
  RawRequestDefaultExpression,
  RawServerDefault,
} from "fastify";
import { type TSchema, Type } from "typebox";
import { dtypes, isFloat } from "../../core/dtype.ts";
import { reasons, statusCodes } from "../../core/status.ts";
import { endings } from "../wire/errors.ts";
import { jsonType, msgpackType } from "../wire/formats.ts";

export type App = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  TypeBoxTypeProvider
>;

export const oneOf = <T extends string>(names: readonly T[], options: object = {}) =>
  Type.Unsafe<T>({ type: "string", enum: names, ...options });

/** Client generators make a type of this name. */
export const named = <T extends TSchema>(title: string, schema: T): T => ({ ...schema, title });

export const DTypeSchema = named("DType", oneOf(dtypes));

export const Empty = named("Empty", Type.Object({}));

export const DefaultFloat = oneOf(dtypes.filter(isFloat), {
  title: "DefaultFloat",
  default: "float32",
  description: "The dtype of plain floats and of integer division.",
});

export const TensorSchema = named(
  "Tensor",
  Type.Object({
    dtype: DTypeSchema,
    shape: Type.Array(Type.Integer()),
    data: Type.Array(Type.Unknown(), {
      description:
        'Flat and row-major. In msgpack, little-endian bytes. JSON spells "NaN", "Infinity", "-Infinity" and integers past 2^53 as strings, and a complex number as [re, im].',
    }),
  }),
);

export const SpecSchema = named(
  "Spec",
  Type.Object({
    dtype: DTypeSchema,
    shape: Type.Unsafe({
      type: ["array", "null"],
      items: { type: ["integer", "string", "null"] },
      description: "Null is an unknown size or rank. Unknown sizes that have one name are equal.",
    }),
  }),
);

export const ErrorSchema = named(
  "Status",
  Type.Object({
    code: named("StatusCode", oneOf(statusCodes)),
    message: Type.String(),
    reason: Type.Optional(named("Reason", oneOf(reasons))),
    retryable: Type.Optional(Type.Boolean()),
    ending: Type.Optional(named("SessionEnding", oneOf(endings))),
  }),
);

export const formats = [jsonType, msgpackType];

/** The responses of a route: its own, and the error that any route can give. */
export function responses(description: string, schema: TSchema): Record<string, unknown> {
  return {
    200: { ...schema, "x-response-description": description },
    default: Type.Object({ error: ErrorSchema }, { title: "ErrorReply", description: "An error." }),
  };
}
