/** `/docs`: Swagger UI, served from its package, over the contract with a path for each op. */

import swaggerUi from "@fastify/swagger-ui";
import type { Attr } from "../../ops/attrs.ts";
import { allOps, type InputRecord, type OpRecord } from "../../ops/registry.ts";
import type { App } from "../routes/schemas.ts";
import { jsonType } from "../wire/formats.ts";
import { exampleOf } from "./examples.ts";

interface Contract {
  readonly paths: Record<string, Record<string, object>>;
  readonly info: object;
}

const introduction =
  "Open a route or an op, and press Execute to try it. If the server has a token, give it under Authorize first. To go to an op, put its group and name in the address, as in `#/ops/matmul` or `#/nn/softmax`.";

function inputLine({ name, variadic, optional, default: absent }: InputRecord): string {
  const kind = variadic ? `a list of ${optional ? "at most one tensor" : "tensors"}` : "a tensor";
  return `- Input \`${name}\`: ${kind}.${absent === undefined ? "" : ` Default: \`${absent}\`.`}`;
}

function attrLine([name, attr]: [string, Attr<unknown>]): string {
  const type = attr.type.choices?.join(", ") ?? attr.type.kind;
  const absent = "default" in attr ? ` Default: \`${JSON.stringify(attr.default)}\`.` : "";
  return `- Attr \`${name}\` (${type}): ${attr.doc}${absent}`;
}

/** It has no schemas: one for each op would take the page seconds to resolve. */
function operation(op: OpRecord): object {
  const outputs =
    op.outputs === "list" ? "any number of tensors" : op.outputs.map((x) => `\`${x}\``).join(", ");
  return {
    operationId: op.name,
    tags: [op.namespace || "ops"],
    summary: op.doc.replaceAll("`", "").split(/(?<=\.) /)[0],
    description: [
      op.doc,
      "",
      ...op.inputs.map(inputLine),
      ...Object.entries(op.attrs).map(attrLine),
    ].join("\n"),
    requestBody: {
      required: true,
      content: { [jsonType]: { example: exampleOf(op) } },
    },
    responses: { 200: { description: `\`{outputs}\`, with ${outputs}.` } },
  };
}

const needsSession = ({ attrs }: OpRecord): boolean =>
  Object.values(attrs).some(({ type }) => type.kind === "function");

function withOps(contract: Contract): object {
  const routes = Object.entries(contract.paths).map(([path, methods]) => [
    path,
    Object.fromEntries(
      Object.entries(methods).map(([method, route]) => [method, { ...route, tags: ["routes"] }]),
    ),
  ]);
  const ops = allOps()
    .filter((op) => !needsSession(op))
    .toSorted(
      (a, b) =>
        Number(a.namespace === "raw") - Number(b.namespace === "raw") ||
        a.namespace.localeCompare(b.namespace),
    )
    .map((op) => [`/v1/ops/${op.name}`, { post: operation(op) }]);
  const info = { ...contract.info, description: introduction };
  return { ...contract, info, paths: Object.fromEntries([...routes, ...ops]) };
}

export async function referenceRoutes(app: App): Promise<void> {
  let document: object | undefined;
  await app.register(swaggerUi, {
    routePrefix: "/docs",
    theme: { title: "tensorwire" },
    uiConfig: { layout: "BaseLayout", deepLinking: true, tryItOutEnabled: true },
    staticCSP: "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'",
    transformSpecification(contract) {
      document ??= withOps(contract as Contract);
      return document;
    },
    transformSpecificationClone: false,
  });
}
