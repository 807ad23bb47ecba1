/** Writes the Python client's op functions from the op table. */

import type { AttrType } from "../src/ops/attrs.ts";
import type { AttrDescription, OpDescription } from "../src/ops/describe.ts";
import type { Namespace } from "../src/ops/registry.ts";

const lineWidth = 100;

const modules: Record<Namespace, { file: string; doc: string }> = {
  "": { file: "_ops.py", doc: "The ops of the top-level namespace." },
  nn: { file: "nn/_ops.py", doc: "Ops for neural nets. Channels come last." },
  linalg: { file: "linalg/_ops.py", doc: "Linear algebra." },
  fft: { file: "fft/_ops.py", doc: "Fourier transforms." },
  optim: { file: "optim/_ops.py", doc: "Optimiser steps." },
  raw: {
    file: "raw.py",
    doc: "The ops behind indexing, gradients and tracing. Few programs need them.",
  },
};

function annotation(type: AttrType): string {
  if (type.nullable) return `${annotation({ ...type, nullable: false })} | None`;
  switch (type.kind) {
    case "string":
      return type.choices
        ? `Literal[${type.choices.map((choice) => JSON.stringify(choice)).join(", ")}]`
        : "str";
    case "number":
      return "float";
    case "padding":
      return "str | int | Sequence[int | Sequence[int]]";
    case "dtype":
      return "DTypeLike";
    case "shape":
      return type.partial ? "Sequence[int | None]" : "int | Sequence[int]";
    case "list": {
      const item = annotation(type.item as AttrType);
      return `${item.replace(" | None", "")} | Sequence[${item}]`;
    }
    default:
      return type.kind;
  }
}

function literal(value: unknown): string {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (!Array.isArray(value)) return JSON.stringify(value);
  return value.length === 1 ? literal(value[0]) : `(${value.map(literal).join(", ")})`;
}

function wrap(text: string, indent: string, hanging = indent): string[] {
  const lines = [indent];
  for (const word of text.split(" ")) {
    const last = lines[lines.length - 1];
    if (last.length + word.length + 4 > lineWidth) lines.push(hanging + word);
    else lines[lines.length - 1] = last.trim() ? `${last} ${word}` : last + word;
  }
  return lines;
}

function docstring({ doc, attrs, placed }: OpDescription): string[] {
  const described = [
    ...attrs,
    ...(placed ? [{ name: "device", doc: "Where to put the result." }] : []),
  ];
  const summary = wrap(`"""${doc}`, "    ");
  if (described.length === 0) return summary.with(-1, `${summary.at(-1)}"""`);
  const args = described.flatMap(({ name, doc }) =>
    wrap(`${name}: ${doc}`, " ".repeat(8), " ".repeat(12)),
  );
  return [...summary, "", "    Args:", ...args, '    """'];
}

/** The standard takes an op's leading inputs by position only. These ops take another number so. */
const positionalOnly: Record<string, number> = {
  eye: 2,
  full_like: 1,
  matrix_power: 2,
  moveaxis: 3,
  scatter: 1,
  segment_sum: 1,
  tile: 2,
};

function positionalOnlyCount({ name, namespace, inputs, positional }: OpDescription): number {
  if (namespace === "nn" || namespace === "raw") return 0;
  const inputNames = inputs.map((input) => input.name);
  const firstAttr = positional.findIndex((given) => !inputNames.includes(given));
  return positionalOnly[name] ?? (firstAttr < 0 ? positional.length : firstAttr);
}

function parameters(op: OpDescription): string[] {
  const declared = new Map<string, string>();
  for (const { name, variadic } of op.inputs) {
    declared.set(name, `${name}: ${variadic ? "Sequence[TensorLike]" : "TensorLike"}`);
  }
  for (const { name } of op.inputs.filter((input) => input.default !== undefined)) {
    declared.set(name, `${name}: TensorLike | None = None`);
  }
  for (const attr of op.attrs) {
    const initial = "default" in attr ? ` = ${literal(attr.default)}` : "";
    declared.set(attr.name, `${attr.name}: ${annotation(attr.type)}${initial}`);
  }
  const positional = op.positional.map((name) => declared.get(name) as string);
  if (positionalOnlyCount(op) > 0) positional.splice(positionalOnlyCount(op), 0, "/");
  const keywords = [...declared]
    .filter(([name]) => !op.positional.includes(name))
    .map(([, text]) => text);
  if (op.placed) keywords.push("device: str | None = None");
  return [...positional, ...(keywords.length > 0 ? ["*", ...keywords] : [])];
}

function operand({ name, variadic, default: absent }: OpDescription["inputs"][number]): string {
  if (absent !== undefined) return `${literal(absent)} if ${name} is None else ${name}`;
  return variadic ? `*${name}` : name;
}

function tuple(items: readonly string[]): string {
  return `(${items.join(", ")}${items.length === 1 ? "," : ""})`;
}

/** The named tuple that an op with several outputs gives. */
function resultClass(op: string, outputs: readonly string[]): [name: string, source: string] {
  const name = `${op.replace(/(?:^|_)(.)/g, (_, letter: string) => letter.toUpperCase())}Result`;
  const fields = outputs.map((output) => `    ${output}: Tensor`);
  return [name, [`class ${name}(NamedTuple):`, ...fields, "", ""].join("\n")];
}

function definition(op: OpDescription): string {
  const { name, inputs, attrs, outputs } = op;
  const operands = tuple(inputs.map((input) => operand(input)));
  const given = tuple(attrs.map((attr: AttrDescription) => `("${attr.name}", ${attr.name})`));
  const call = `"${name}", ${operands}, ${given}`;
  const device = op.placed ? ", device=device" : "";
  const returning = (type: string, value: string): string =>
    [
      `def ${name}(${parameters(op).join(", ")}) -> ${type}:`,
      ...docstring(op),
      `    return ${value}`,
    ].join("\n");
  if (outputs === "list") return returning("tuple[Tensor, ...]", `tuple(_run_many(${call}, None))`);
  if (outputs.length === 1) return returning("Tensor", `_run(${call}${device})`);
  const [type, source] = resultClass(name, outputs);
  return source + returning(type, `${type}(*_run_many(${call}, ${outputs.length}))`);
}

/** An SDK reaches these through its traced functions and `asarray`. */
export const needsSdkSupport = ({ attrs }: OpDescription): boolean =>
  attrs.some(({ type }) => ["function", "tensor"].includes((type.item ?? type).kind));

/** Unformatted, and with imports that a module may not need; ruff sees to both. */
export function pythonModules(ops: readonly OpDescription[]): Record<string, string> {
  const entries = Object.entries(modules).flatMap(([namespace, { file, doc }]) => {
    const members = ops.filter((op) => op.namespace === namespace && !needsSdkSupport(op));
    const head = [
      "# Generated from the op table by `npm run generate`. Do not edit.",
      `"""${doc}"""`,
      "",
      "from __future__ import annotations",
      "",
      "from collections.abc import Sequence",
      "from typing import Literal, NamedTuple",
      "",
      "from tensorwire._tensor import run as _run",
      "from tensorwire._tensor import run_many as _run_many",
      "from tensorwire._dtypes import DTypeLike",
      "from tensorwire._tensor import Tensor, TensorLike",
      "",
      `__all__ = [${members.map(({ name }) => `"${name}"`).join(", ")}]`,
    ];
    return members.length === 0
      ? []
      : [[file, `${[head.join("\n"), ...members.map(definition)].join("\n\n\n")}\n`]];
  });
  return Object.fromEntries(entries);
}
