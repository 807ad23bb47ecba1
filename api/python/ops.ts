/** Writes the Python client's op functions and optimisers from the op table. */

import { pascal } from "../errors.ts";
import type { Offered, OfferedOptimizer } from "../offered.ts";
import { aliases, alsoByPosition, synonyms, wrapped } from "./numpy.ts";
import { docstring, exporting, literal, moduleSource, parameter } from "./source.ts";

const modules: Record<Offered["namespace"], { file: string; doc: string }> = {
  "": { file: "_ops.py", doc: "The ops of the top-level namespace." },
  nn: { file: "nn/_ops.py", doc: "Ops for neural nets. Channels come last." },
  linalg: { file: "linalg/_ops.py", doc: "Linear algebra." },
  fft: { file: "fft/_ops.py", doc: "Fourier transforms." },
  optim: { file: "optim/_ops.py", doc: "Optimiser steps." },
  random: { file: "random/_ops.py", doc: "Draws from the session's stream." },
  raw: {
    file: "raw.py",
    doc: "The ops behind indexing, gradients and tracing. Few programs need them.",
  },
};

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

function positionalOnlyCount(op: Offered, positional: readonly string[]): number {
  if (["nn", "random", "raw"].includes(op.namespace)) return 0;
  const firstAttr = positional.findIndex((given) => op.inputs.every(({ name }) => name !== given));
  return positionalOnly[op.name] ?? (firstAttr < 0 ? positional.length : firstAttr);
}

function inputParameter(op: Offered, input: Offered["inputs"][number]): string {
  const [{ name }, initial] = [input, op.defaults?.[input.name]];
  if (initial !== undefined) return `${name}: TensorLike = ${literal(initial)}`;
  if (input.optional || input.default !== undefined) return `${name}: TensorLike | None = None`;
  if (op.spreads) return `*${name}: TensorLike`;
  return `${name}: ${input.variadic ? "Sequence[TensorLike]" : "TensorLike"}`;
}

export function parameters(op: Offered): string[] {
  const declared = new Map([
    ...op.inputs.map((input) => [input.name, inputParameter(op, input)] as const),
    ...op.attrs.map((attr) => [attr.name, parameter(attr)] as const),
  ]);
  for (const { name } of op.attrs.filter(({ name }) => name in synonyms))
    declared.set(synonyms[name], `${synonyms[name]}: float | None = None`);
  if (op.spreads) return [...declared.values()];
  const names = op.positional.filter(
    (name) => op.namespace === "nn" || !op.inputs.some((x) => x.name === name && x.optional),
  );
  const onlySo = positionalOnlyCount(op, names);
  if (op.namespace !== "raw")
    names.push(...alsoByPosition(op.name).filter((x) => declared.has(x) && !names.includes(x)));
  const positional = names.map((name) => declared.get(name) as string);
  if (onlySo > 0) positional.splice(onlySo, 0, "/");
  const keywords = [...declared].filter(([name]) => !names.includes(name)).map(([, text]) => text);
  if (op.placed) keywords.push("device: str | None = None");
  return [...positional, ...(keywords.length > 0 ? ["*", ...keywords] : [])];
}

function operand({ name, variadic, optional, default: absent }: Offered["inputs"][number]): string {
  if (absent !== undefined) return `${literal(absent)} if ${name} is None else ${name}`;
  if (optional) return `*(() if ${name} is None else (${name},))`;
  return variadic ? `*${name}` : name;
}

function tuple(items: readonly string[]): string {
  return `(${items.join(", ")}${items.length === 1 ? "," : ""})`;
}

/** The named tuple that an op with several outputs gives. */
function resultClass(op: string, outputs: readonly string[]): [name: string, source: string] {
  const name = `${pascal(op)}Result`;
  const fields = outputs.map((output) => `    ${output}: Tensor`);
  return [name, [`class ${name}(NamedTuple):`, ...fields, "", ""].join("\n")];
}

function attrValue(name: string): string {
  const synonym = synonyms[name];
  return synonym ? `${name} if ${synonym} is None else ${synonym}` : name;
}

function definition(op: Offered): string {
  const { name, inputs, attrs, outputs } = op;
  const operands = tuple(inputs.map((input) => operand(input)));
  const given = tuple(attrs.map((attr) => `("${attr.name}", ${attrValue(attr.name)})`));
  const call = `"${op.op}", ${operands}, ${given}`;
  const device = op.placed ? [{ name: "device", doc: "Where to put the result." }] : [];
  // Few programs call raw ops, so the wheel carries only their first sentences.
  const docs =
    op.namespace === "raw"
      ? docstring(op.doc.split(/(?<=\.) (?=[A-Z`])/)[0])
      : docstring(op.doc, [...attrs, ...device]);
  const returning = (type: string, value: string): string =>
    [
      ...(attrs.length > 0 && !["raw", "optim"].includes(op.namespace) ? ["@_hinted"] : []),
      `def ${name}(${parameters(op).join(", ")}) -> ${type}:`,
      ...docs,
      `    return ${value}`,
    ].join("\n");
  if (outputs === "list") return returning("tuple[Tensor, ...]", `tuple(_run_many(${call}, None))`);
  if (outputs.length === 1)
    return returning("Tensor", `_run(${call}${op.placed ? ", device=device" : ""})`);
  const [type, source] = resultClass(name, outputs);
  return source + returning(type, `${type}(*_run_many(${call}, ${outputs.length}))`);
}

export function opModules(offered: readonly Offered[]): Record<string, string> {
  const imports = [
    "from collections.abc import Sequence",
    "from typing import Literal, NamedTuple",
    "",
    "from tensorwire._dtypes import DTypeLike",
    "from tensorwire._hints import hinted as _hinted",
    "from tensorwire._tensor import Tensor, TensorLike, run as _run, run_many as _run_many",
  ];
  const entries = Object.entries(modules).map(([namespace, { file, doc }]) => {
    const members = offered.filter((op) => op.namespace === namespace);
    const others = Object.entries(namespace === "" ? aliases : {});
    const own = members.map(({ name }) => name).filter((x) => namespace || !wrapped.includes(x));
    const names = exporting([...own, ...others.map(([name]) => name)]);
    const assigned = others.map(([name, ours]) => `${name} = ${ours}`).join("\n");
    return [file, moduleSource(doc, imports, [names, ...members.map(definition), assigned])];
  });
  return Object.fromEntries(entries);
}

function optimizerClass({ name, rule, doc, lr, settings }: OfferedOptimizer): string {
  const declared = [`lr: float | Schedule${lr ? ` = ${lr}` : ""}`, ...settings.map(parameter)];
  const passed = settings.map((setting) => `${setting.name}=${setting.name}`);
  return [
    `class ${name}(Optimizer):`,
    ...docstring(doc, settings),
    `    def __init__(self, params: Any, ${declared.join(", ")}, **options: Any) -> None:`,
    `        super().__init__("${rule}", params, lr=lr, ${passed.join(", ")}, **options)`,
  ].join("\n");
}

export function optimizerModule(optimizers: readonly OfferedOptimizer[]): string {
  return moduleSource(
    "A class for each of the server's update rules. `Optimizer` has the options that they share.",
    [
      "from typing import Any, Literal",
      "",
      "from ._optimizers import Optimizer",
      "from ._schedules import Schedule",
    ],
    [exporting(optimizers.map(({ name }) => name)), ...optimizers.map(optimizerClass)],
  );
}
