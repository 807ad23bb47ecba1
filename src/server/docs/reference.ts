/** `/docs`: Swagger UI, served from its package, over the contract with a path for each op. */

import swaggerUi from "@fastify/swagger-ui";
import type { Attr } from "../../ops/attrs.ts";
import { allOps, type InputRecord, type OpRecord } from "../../ops/registry.ts";
import type { App } from "../routes/schemas.ts";
import { jsonType } from "../wire/formats.ts";
import { exampleOf } from "./examples.ts";

interface Contract {
  readonly paths: Record<string, Record<string, { responses: object }>>;
}

function inputLine({ name, variadic, optional, default: absent }: InputRecord): string {
  const kind = variadic ? `a list of ${optional ? "at most one tensor" : "tensors"}` : "a tensor";
  return `- Input \`${name}\`: ${kind}.${absent === undefined ? "" : ` Default: \`${absent}\`.`}`;
}

function attrLine([name, attr]: [string, Attr<unknown>]): string {
  const type = attr.type.choices?.join(", ") ?? attr.type.kind;
  const absent = "default" in attr ? ` Default: \`${JSON.stringify(attr.default)}\`.` : "";
  return `- Attr \`${name}\` (${type}): ${attr.doc}${absent}`;
}

function operation(op: OpRecord, responses: object): object {
  const outputs = op.outputs === "list" ? "a list" : op.outputs.map((x) => `\`${x}\``).join(", ");
  return {
    operationId: op.name,
    tags: [op.namespace ? `${op.namespace} ops` : "ops"],
    summary: op.doc.replaceAll("`", "").split(". ")[0],
    description: [
      op.doc,
      "",
      ...op.inputs.map(inputLine),
      ...Object.entries(op.attrs).map(attrLine),
      `- Outputs: ${outputs}.`,
    ].join("\n"),
    requestBody: {
      required: true,
      content: { [jsonType]: { example: exampleOf(op) ?? { inputs: {}, attrs: {} } } },
    },
    responses,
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
  const { responses } = contract.paths["/v1/ops/{name}"].post;
  const ops = allOps()
    .filter((op) => !needsSession(op))
    .toSorted(
      (a, b) =>
        Number(a.namespace === "raw") - Number(b.namespace === "raw") ||
        a.namespace.localeCompare(b.namespace),
    )
    .map((op) => [`/v1/ops/${op.name}`, { post: operation(op, responses) }]);
  return { ...contract, paths: Object.fromEntries([...routes, ...ops]) };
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
