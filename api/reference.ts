/** Writes the op reference from the op table. */

import type { OpDescription } from "../src/ops/describe.ts";

const cell = (text: string): string => text.replaceAll("|", "\\|");

function row({ name, inputs, attrs, doc, differentiable }: OpDescription): string {
  const operands = inputs.map((input) => (input.variadic ? `[${input.name}...]` : input.name));
  const options = attrs.map((attr) =>
    "default" in attr ? `${attr.name}=${JSON.stringify(attr.default)}` : attr.name,
  );
  const call = `${name}(${[operands.join(", "), options.join(", ")].filter(Boolean).join("; ")})`;
  return `| \`${cell(call)}\` | ${cell(doc)} | ${differentiable ? "yes" : "no"} |`;
}

export function opReference(ops: readonly OpDescription[]): string {
  const namespaces = [...new Set(ops.map(({ namespace }) => namespace))].sort();
  const sections = namespaces.flatMap((namespace) => [
    `## \`tw${namespace && `.${namespace}`}\``,
    "",
    "| Op | Result | Gradient |",
    "|---|---|---|",
    ...ops.filter((op) => op.namespace === namespace).map(row),
    "",
  ]);
  return [
    "<!-- Generated from the op table by `npm run generate`. Do not edit. -->",
    "# Ops",
    "",
    "Inputs come before the semicolon and attrs after it. `api/ops.json` and the Python docstrings describe each attr.",
    "",
    ...sections,
  ].join("\n");
}
