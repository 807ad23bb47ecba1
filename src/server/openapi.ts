/** Shapes the OpenAPI document for client generators, which name their types after its components. */

import { bytesType } from "./wire/formats.ts";

const rawBytes = { schema: { type: "string", format: "binary", contentMediaType: bytesType } };

/** Moves each schema that has a title to `components`, and refers to it there. */
export function withNamedSchemas<T extends { components?: object }>(document: T): T {
  const schemas: Record<string, object> = {};
  const hoisted: T = JSON.parse(JSON.stringify(document), (key, value) => {
    // A route takes these bytes as a stream, which its own schema cannot check.
    if (key === bytesType) return rawBytes;
    if (key === "info" || typeof value?.title !== "string") return value;
    schemas[value.title] = value;
    return { $ref: `#/components/schemas/${value.title}` };
  });
  return { ...hoisted, components: { ...hoisted.components, schemas } };
}
