/** The op table as data: what `/v1/ops` serves and SDK generators read. */

import type { AttrType } from "./attrs.ts";
import "./index.ts";
import { allOps, type Namespace } from "./registry.ts";

export interface AttrDescription {
  /** A tensor of the session may stand for any of its whole numbers. */
  readonly sized?: boolean;
  readonly name: string;
  readonly type: AttrType;
  readonly doc: string;
  readonly default?: unknown;
}

export interface OpDescription {
  readonly name: string;
  readonly namespace: Namespace;
  readonly doc: string;
  readonly inputs: readonly {
    readonly name: string;
    readonly variadic: boolean;
    readonly optional?: true;
    readonly default?: number | boolean;
  }[];
  readonly attrs: readonly AttrDescription[];
  readonly outputs: readonly string[] | "list";
  readonly positional: readonly string[];
  readonly placed: boolean;
  readonly differentiable: boolean;
}

export function describeOps(): OpDescription[] {
  return allOps().map((op) => ({
    name: op.name,
    namespace: op.namespace,
    doc: op.doc,
    inputs: op.inputs.map(({ standalone: _, ...facts }) => facts),
    attrs: Object.entries(op.attrs).map(([name, { parse: _, holdsSizes, ...facts }]) => ({
      name,
      ...facts,
      ...(holdsSizes && { sized: true }),
    })),
    outputs: op.outputs,
    positional: op.positional,
    placed: op.placed,
    differentiable: typeof op.gradient !== "string",
  }));
}
