/** Writes the Go client's ops from the op table, as gofmt would leave them, so that it needs no Go. */

import type { AttrType } from "../src/ops/attrs.ts";
import type { AttrDescription, OpDescription } from "../src/ops/describe.ts";
import { needsSdkSupport } from "./python.ts";

/** The raw ops that users want. The others are parts of gradients and wrappers; `Op` runs them. */
const offeredRaw = new Set(
  `arange astype broadcast_arrays clip complex diff einsum identity index index_put meshgrid pad pow
  random_categorical random_dropout random_integers random_normal random_permutation
  random_shuffle random_uniform repeat repeat_each searchsorted shape slice slice_at tensordot`.split(
    /\s+/,
  ),
);

const head =
  "// Code generated from the op table by `npm run generate`. DO NOT EDIT.\n\npackage tensorwire";
const commentWidth = 97;

const exported = (name: string): string =>
  name.replace(/(?:^|_)(.)/g, (_, letter: string) => letter.toUpperCase());
const local = (name: string): string => name[0].toLowerCase() + exported(name).slice(1);
const optionName = (name: string): string => `With${name === "dtype" ? "DType" : exported(name)}`;
const isOptional = (attr: AttrDescription): boolean => "default" in attr;

function goType({ kind, item }: AttrType): string {
  if (item) return `[]${goType(item)}`;
  const types = { int: "int", float: "float64", bool: "bool", string: "string", dtype: "DType" };
  return { ...types, shape: "[]int" }[kind as string] ?? "any";
}

function wrapped(text: string, first = "// ", rest = first): string {
  const lines = [first];
  for (const word of text.replaceAll("`", "").replaceAll("None", "nil").split(/\s+/)) {
    if (lines[lines.length - 1].length + word.length > commentWidth) lines.push(rest);
    lines[lines.length - 1] += `${word} `;
  }
  return lines.map((line) => line.trimEnd()).join("\n");
}

function comment({ name, doc, inputs, attrs }: OpDescription): string {
  const facts = [
    ...inputs
      .filter((input) => input.default !== undefined)
      .map((input) => `${local(input.name)}: If nil, ${input.default}.`),
    ...attrs.map((attr) => {
      const subject = isOptional(attr) ? `[${optionName(attr.name)}]` : local(attr.name);
      const choices = attr.type.choices?.map((choice) => JSON.stringify(choice)).join(", ");
      const initial = attr.default == null ? "" : ` Default: ${JSON.stringify(attr.default)}.`;
      return `${subject}: ${attr.doc}${choices ? ` One of ${choices}.` : ""}${initial}`;
    }),
  ];
  const items = facts.map((fact) => wrapped(fact, "//   - ", "//     "));
  return [wrapped(`${exported(name)}: ${doc}`), ...items].join("\n");
}

function attrValue({ name, type }: AttrDescription): string {
  if (type.item?.nullable) return `sliceBounds(${local(name)})`;
  if (type.partial) return `partialShape(${local(name)})`;
  return goType(type).startsWith("[]") ? `list(${local(name)})` : local(name);
}

/** Inputs and required attrs go by position, and the other attrs last. */
function parameters({ inputs, attrs, positional, outputs }: OpDescription): string[] {
  const types = new Map([
    ...inputs.map(({ name, variadic }) => [name, variadic ? "[]*Tensor" : "Operand"] as const),
    ...attrs
      .filter((attr) => !isOptional(attr))
      .map(({ name, type }) => [name, goType(type)] as const),
  ]);
  return [
    ...(outputs === "list" ? ["ctx context.Context"] : []),
    ...[...new Set([...positional, ...types.keys()])]
      .filter((name) => types.has(name))
      .map((name) => `${local(name)} ${types.get(name)}`),
    ...(attrs.some(isOptional) ? ["options ...Attr"] : []),
  ];
}

function operandList({ inputs }: OpDescription): string {
  const single = inputs
    .filter(({ variadic }) => !variadic)
    .map(({ name, default: absent }) =>
      absent === undefined ? local(name) : `orDefault(${local(name)}, ${absent})`,
    );
  const leading = single.length > 0 ? `[]Operand{${single.join(", ")}}` : "nil";
  const last = inputs.at(-1);
  return last?.variadic ? `withTensors(${leading}, ${local(last.name)})` : leading;
}

function attrList({ attrs }: OpDescription): string {
  const required = attrs.filter((attr) => !isOptional(attr));
  if (required.length === 0) return attrs.length > 0 ? "options" : "nil";
  const given = `[]Attr{${required.map((attr) => `{"${attr.name}", ${attrValue(attr)}}`).join(", ")}}`;
  return required.length < attrs.length ? `append(${given}, options...)` : given;
}

function resultAndBody(op: OpDescription, name: string): [string, string] {
  const { outputs } = op;
  const [operands, attrs] = [operandList(op), attrList(op)];
  if (outputs === "list") {
    const rest = attrs === "nil" ? "" : `, ${attrs}...`;
    return ["([]*Tensor, error)", `return s.Op(ctx, "${name}", ${operands}${rest})`];
  }
  const call = `s.run("${name}", ${outputs.length}, ${operands}, ${attrs})`;
  if (outputs.length === 1) return ["*Tensor", `return ${call}[0]`];
  const taken = ["s", ...op.inputs.map((input) => local(input.name))];
  const names = outputs.map((output) =>
    local(taken.includes(local(output)) ? `${output}_out` : output),
  );
  const results = outputs.map((_, at) => `results[${at}]`).join(", ");
  return [`(${names.join(", ")} *Tensor)`, `results := ${call}\n\treturn ${results}`];
}

function method(op: OpDescription, wireName = op.name): string {
  const [result, body] = resultAndBody(op, wireName);
  const signature = `${exported(op.name)}(${parameters(op).join(", ")}) ${result}`;
  return `${comment(op)}\nfunc (s *Scope) ${signature} {\n\t${body}\n}`;
}

/** The form of a random op that draws from the session's stream: `Normal` for `random_normal`. */
function drawMethod(op: OpDescription): string {
  const doc = `${op.doc} It draws from the session's stream; see [Scope.Seed].`;
  const name = op.name.replace("random_", "");
  return method({ ...op, name, doc, inputs: op.inputs.slice(1), outputs: ["values"] }, op.name);
}

/** One function serves all the ops that have an option of its name. */
function option(name: string, uses: readonly AttrDescription[]): string {
  const types = [...new Set(uses.map(({ type }) => goType(type)))].sort();
  let [parameter, value] = [`value ${types.length === 1 ? types[0] : "any"}`, "value"];
  if (types.includes("[]int") && types.every((type) => type.endsWith("int")))
    [parameter, value] = ["values ...int", "loneOrList(values)"];
  return [
    `// ${optionName(name)} sets the option ${name} of an op.`,
    `func ${optionName(name)}(${parameter}) Attr {\n\treturn Attr{"${name}", ${value}}\n}`,
  ].join("\n");
}

export function goFiles(ops: readonly OpDescription[]): Record<string, string> {
  const offered = ops.filter(
    (op) => !needsSdkSupport(op) && (op.namespace !== "raw" || offeredRaw.has(op.name)),
  );
  const optional = offered.flatMap((op) => op.attrs.filter(isOptional));
  const options = [...new Set(optional.map(({ name }) => name))].sort().map((name) =>
    option(
      name,
      optional.filter((attr) => attr.name === name),
    ),
  );
  const file = (...parts: string[]) => `${[head, ...parts].join("\n\n")}\n`;
  return {
    "ops.go": file(
      'import "context"',
      ...offered.map((op) => method(op)),
      ...offered.filter(({ name }) => name.startsWith("random_")).map(drawMethod),
    ),
    "options.go": file(...options),
  };
}
