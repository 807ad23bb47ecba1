/** Writes the TypeScript client's op functions from the op table. */

import type { AttrType } from "../src/ops/attrs.ts";
import type { OpDescription } from "../src/ops/describe.ts";
import { needsSdkSupport } from "./python.ts";

const camel = (name: string): string =>
  name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());

function annotation(type: AttrType): string {
  if (type.nullable) return `${annotation({ ...type, nullable: false })} | null`;
  switch (type.kind) {
    case "string":
      return type.choices?.map((choice) => JSON.stringify(choice)).join(" | ") ?? "string";
    case "bool":
      return "boolean";
    case "number":
      return "number | bigint";
    case "padding":
      return '"SAME" | "VALID" | number | readonly (number | readonly number[])[]';
    case "dtype":
      return "DType";
    case "shape":
      return type.partial ? "readonly (number | null)[]" : "number | readonly number[]";
    case "list": {
      const item = annotation(type.item as AttrType);
      return `${item.replace(" | null", "")} | readonly (${item})[]`;
    }
    default:
      return "number";
  }
}

/** The table's docs name attrs as the wire does. */
function comment(lines: readonly string[]): string {
  const text = lines.map((line) =>
    line.replace(/`\w+`/g, camel).replaceAll("None", "null").replaceAll("*/", "*\\/"),
  );
  return text.length === 1 ? `/** ${text[0]} */` : `/**\n * ${text.join("\n * ")}\n */`;
}

/** Inputs and required attrs go by position, and the other attrs in one last object. */
function parameters({ inputs, attrs, positional }: OpDescription): string[] {
  const declared = new Map<string, string>();
  for (const { name, variadic, optional, default: absent } of inputs) {
    const single = `TensorLike${absent === undefined ? "" : ` = ${absent}`}`;
    const type = variadic && !optional ? "readonly TensorLike[]" : single;
    declared.set(name, `${camel(name)}${optional ? "?" : ""}: ${type}`);
  }
  const options: string[] = [];
  for (const attr of attrs) {
    const [name, type] = [camel(attr.name), annotation(attr.type)];
    if ("default" in attr) {
      const initial = attr.default === null ? "" : ` Default: ${JSON.stringify(attr.default)}.`;
      options.push(`${comment([attr.doc + initial])}\n${name}?: ${type};`);
    } else declared.set(attr.name, `${name}: ${type}`);
  }
  return [
    ...[...new Set([...positional, ...declared.keys()])].flatMap(
      (name) => declared.get(name) ?? [],
    ),
    ...(options.length > 0 ? [`options?: {\n${options.join("\n")}\n}`] : []),
  ];
}

function operand({ name, variadic, optional }: OpDescription["inputs"][number]): string {
  if (optional) return `...(${camel(name)} === undefined ? [] : [${camel(name)}])`;
  return (variadic ? "..." : "") + camel(name);
}

function definition(op: OpDescription): string {
  const { name, inputs, attrs, outputs } = op;
  const required = attrs.filter((attr) => !("default" in attr));
  const operands = inputs.map(operand);
  const fields = required.map((attr) => camel(attr.name));
  if (required.length < attrs.length) fields.push(`...optionsOf("${name}", options)`);
  const given = required.length === 0 && attrs.length > 0 ? "options" : `{${fields}}`;
  const call = `"${name}", [${operands}]${attrs.length > 0 ? `, ${given}` : ""}`;
  let [type, value] = ["Tensor", `run(${call})`];
  if (outputs === "list") [type, value] = ["Promise<Tensor[]>", `runList(${call})`];
  else if (outputs.length > 1) {
    const names = outputs.map((output) => `"${camel(output)}"`);
    type = `Record<${names.join(" | ")}, Tensor>`;
    value = `runNamed([${names}], ${call})`;
  }
  const doc = comment([
    op.doc,
    ...required.map((attr) => `@param ${camel(attr.name)} ${attr.doc}`),
  ]);
  const rest = `(${parameters(op)}): ${type} { return ${value}; }`;
  return name === "var"
    ? `${doc}\nfunction variance${rest}\n\nexport { variance as var };`
    : `${doc}\nexport function ${camel(name)}${rest}`;
}

function moduleOf(ops: readonly OpDescription[]): string {
  const body = ops.map(definition).join("\n\n");
  const runners = ["run", "runList", "runNamed"].filter((name) => body.includes(`return ${name}(`));
  return [
    "// Generated from the op table by `npm run generate`. Do not edit.\n",
    `import { ${runners} } from "../dispatch.ts";`,
    ...(body.includes("optionsOf(") ? ['import { optionsOf } from "../options.ts";'] : []),
    ...(body.includes(": DType") ? ['import type { DType } from "../spec.ts";'] : []),
    'import type { Tensor, TensorLike } from "../tensor.ts";\n',
    body,
  ].join("\n");
}

/** Unformatted; biome sees to that. */
export function typescriptModules(ops: readonly OpDescription[]): Record<string, string> {
  const offered = ops.filter((op) => !needsSdkSupport(op));
  return Object.fromEntries(
    [...new Set(offered.map((op) => op.namespace))].map((namespace) => [
      `${namespace || "main"}.ts`,
      moduleOf(offered.filter((op) => op.namespace === namespace)),
    ]),
  );
}
