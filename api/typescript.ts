/** Writes the TypeScript client's op functions from the op table. */

import type { AttrType } from "../src/ops/attrs.ts";
import type { Offered, OfferedAttr, OfferedOptimizer } from "./offered.ts";

const generatedMark = "// Generated from the op table by `npm run generate`. Do not edit.\n";

const camel = (name: string): string =>
  name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());

function annotation(type: OfferedAttr["type"]): string {
  if ("typescript" in type) return type.typescript;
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

/** Required attrs go by position, and so does the shape of a draw. */
const isOption = (op: Offered, attr: OfferedAttr): boolean =>
  "default" in attr && !(op.namespace === "random" && attr.name === "shape");

/** Inputs go by position, unless the function has defaults for them. Options go in one last object. */
function parameters(op: Offered): string[] {
  const { inputs, attrs, positional, defaults = {} } = op;
  if (op.spreads && attrs.length === 0) return [`...${camel(inputs[0].name)}: TensorLike[]`];
  const declared = new Map<string, string>();
  const options: string[] = [];
  for (const { name, variadic, optional, default: absent } of inputs) {
    const single = `TensorLike${absent === undefined ? "" : ` = ${absent}`}`;
    const type = variadic && !optional ? "readonly TensorLike[]" : single;
    if (name in defaults)
      options.push(`${comment([`Default: ${defaults[name]}.`])}\n${camel(name)}?: ${type};`);
    else declared.set(name, `${camel(name)}${optional ? "?" : ""}: ${type}`);
  }
  for (const attr of attrs) {
    const [name, type, initial] = [
      camel(attr.name),
      attr.sized ? annotation(attr.type).replaceAll("number", "Size") : annotation(attr.type),
      JSON.stringify(attr.default),
    ];
    if (isOption(op, attr)) {
      const doc = attr.doc + (attr.default === null ? "" : ` Default: ${initial}.`);
      options.push(`${comment([doc])}\n${name}?: ${type};`);
    } else declared.set(attr.name, `${name}: ${type}${initial ? ` = ${initial}` : ""}`);
  }
  return [
    ...[...new Set([...positional, ...declared.keys()])].flatMap(
      (name) => declared.get(name) ?? [],
    ),
    ...(options.length > 0 ? [`options?: {\n${options.join("\n")}\n}`] : []),
  ];
}

function operand({ name, variadic, optional }: Offered["inputs"][number]): string {
  if (optional) return `...(${camel(name)} === undefined ? [] : [${camel(name)}])`;
  return (variadic ? "..." : "") + camel(name);
}

/** The statement, if any, that takes the options apart, and the expression that has the attrs. */
function attrsOf(op: Offered): [statement: string, attrs: string] {
  const options = op.attrs.filter((attr) => isOption(op, attr));
  const fields = op.attrs.filter((attr) => !isOption(op, attr)).map(({ name }) => camel(name));
  // The server knows neither the defaults of a function's inputs nor those of a shorthand.
  const own = Object.entries({
    ...op.defaults,
    ...Object.fromEntries(options.flatMap((x) => ("kind" in x.type ? [] : [[x.name, x.default]]))),
  });
  if (own.length === 0 && fields.length === 0) return ["", options.length > 0 ? "options" : ""];
  if (own.length === 0 && options.length > 0) fields.push(`...optionsOf("${op.name}", options)`);
  if (own.length === 0) return ["", `{${fields}}`];
  const names = [...Object.keys(op.defaults ?? {}), ...options.map(({ name }) => name)].map(camel);
  const initial = new Map(own.map(([name, value]) => [camel(name), ` = ${JSON.stringify(value)}`]));
  const taken = names.map((name) => name + (initial.get(name) ?? ""));
  return [
    `const {${taken}} = optionsOf("${camel(op.name)}", options, ${JSON.stringify(names)});`,
    `{${op.attrs.map(({ name }) => camel(name))}}`,
  ];
}

function resultOf(
  { op, inputs, outputs, spreads }: Offered,
  attrs: string,
): [type: string, value: string] {
  const call = `"${op}", [${inputs.map(operand)}]${attrs && `, ${attrs}`}`;
  const many = camel(inputs[0]?.name ?? "");
  if (spreads) return ["Tensor[]", `runMany("${op}", ${many}, ${attrs || "{}"}, ${many}.length)`];
  if (outputs === "list") return ["Promise<Tensor[]>", `runList(${call})`];
  if (outputs.length === 1) return ["Tensor", `run(${call})`];
  const names = outputs.map((output) => `"${camel(output)}"`);
  return [`Record<${names.join(" | ")}, Tensor>`, `runNamed([${names}], ${call})`];
}

function definition(op: Offered): string {
  const [statement, attrs] = attrsOf(op);
  const [type, value] = resultOf(op, attrs);
  const described = op.attrs.filter((attr) => !isOption(op, attr));
  const doc = comment([op.doc, ...described.map((x) => `@param ${camel(x.name)} ${x.doc}`)]);
  const rest = `(${parameters(op)}): ${type} { ${statement} return ${value}; }`;
  return op.name === "var"
    ? `${doc}\nfunction variance${rest}\n\nexport { variance as var };`
    : `${doc}\nexport function ${camel(op.name)}${rest}`;
}

function moduleOf(ops: readonly Offered[]): string {
  const body = ops.map(definition).join("\n\n");
  const runners = ["run", "runList", "runMany", "runNamed"].filter((name) =>
    body.includes(`return ${name}(`),
  );
  return [
    generatedMark,
    `import { ${runners} } from "../dispatch.ts";`,
    ...(body.includes("optionsOf(") ? ['import { optionsOf } from "../options.ts";'] : []),
    ...(body.includes(": DType") ? ['import type { DType } from "../spec.ts";'] : []),
    `import type { ${/: Size\b/.test(body) ? "Size, " : ""}Tensor, TensorLike } from "../tensor.ts";\n`,
    body,
  ].join("\n");
}

function optimizerClass({ name, rule, doc, lr, settings, slots }: OfferedOptimizer): string {
  const fields = settings.map((setting) => {
    const about = comment([`${setting.doc} Default: ${JSON.stringify(setting.default)}.`]);
    return `${about}\nreadonly ${camel(setting.name)}?: ${annotation(setting.type)};`;
  });
  const names = JSON.stringify(settings.map((setting) => camel(setting.name)));
  const kept = slots.map(({ name, needs }) =>
    needs ? `...(settings.${camel(needs)} ? ["${name}"] : [])` : `"${name}"`,
  );
  return `export interface ${name}Options extends OptimizerOptions {\n${fields.join("\n")}\n}

${comment([doc])}
export class ${name} extends Optimizer {
  constructor(params: object, lr: number | Schedule${lr ? ` = ${lr}` : ""}, options?: ${name}Options) {
    const settings = settingsOf("${name}", options, ${names});
    super("${rule}", params, lr, [${kept}], settings);
  }
}`;
}

const optimizerModule = (optimizers: readonly OfferedOptimizer[]): string =>
  [
    generatedMark,
    'import { Optimizer, type OptimizerOptions, settingsOf } from "../optimizer.ts";',
    'import type { Schedule } from "../schedules.ts";\n',
    optimizers.map(optimizerClass).join("\n\n"),
  ].join("\n");

/** Unformatted; biome sees to that. */
export function typescriptModules(
  offered: readonly Offered[],
  optimizers: readonly OfferedOptimizer[],
): Record<string, string> {
  const modules = [...new Set(offered.map((op) => op.namespace))].map((namespace) => [
    `${namespace || "main"}.ts`,
    moduleOf(offered.filter((op) => op.namespace === namespace)),
  ]);
  return { ...Object.fromEntries(modules), "optimizers.ts": optimizerModule(optimizers) };
}
