/** Attrs as JSON values. An attr is never a plain object, so objects stand for what JSON lacks. */

import { HostTensor } from "../core/host-tensor.ts";
import type { TensorSpec } from "../core/spec.ts";
import { invalid, quote } from "../core/status.ts";
import { type Attrs, Graph } from "../ir/graph.ts";
import * as attr from "./attrs.ts";

interface Tagged {
  readonly float?: string;
  readonly int?: string;
  readonly tensor?: TensorSpec & { readonly base64: string };
  readonly graph?: number;
}

/** Changes each attr or, in a list, each item. */
export function mapAttrs(attrs: Attrs, change: (value: unknown, name: string) => unknown): Attrs {
  const visit = (value: unknown, name: string): unknown =>
    Array.isArray(value) ? value.map((item) => visit(item, name)) : change(value, name);
  return Object.fromEntries(
    Object.entries(attrs).map(([name, value]) => [name, visit(value, name)]),
  );
}

function noFunctions(): never {
  throw invalid("a function cannot be an attr here");
}

export function writeAttrs(attrs: Attrs, numberOf: (graph: Graph) => number = noFunctions): Attrs {
  return mapAttrs(attrs, (value) => {
    if (value instanceof Graph) return { graph: numberOf(value) };
    if (value instanceof HostTensor) {
      const { dtype, shape, bytes } = value;
      return { tensor: { dtype, shape, base64: Buffer.from(bytes).toString("base64") } };
    }
    if (typeof value === "bigint") return { int: `${value}` };
    if (Object.is(value, -0)) return { float: "-0" };
    return typeof value === "number" && !Number.isFinite(value) ? { float: `${value}` } : value;
  });
}

/** `Buffer.from` would take an object's `length` on trust. */
export function requireText(value: unknown): string {
  if (typeof value === "string") return value;
  throw invalid(`it has ${quote(value)} in the place of a string`);
}

export function readAttrs(written: Attrs, graphAt: (at: unknown) => Graph = noFunctions): Attrs {
  return mapAttrs(written, (value) => {
    if (typeof value !== "object" || value === null) return value;
    const { float, int, tensor, graph } = value as Tagged;
    if (tensor)
      return new HostTensor(
        attr.dtype().parse(tensor.dtype),
        attr.shape().parse(tensor.shape),
        Buffer.from(requireText(tensor.base64), "base64"),
      );
    if (int !== undefined) return BigInt(requireText(int).slice(0, 400));
    return float !== undefined ? Number(requireText(float)) : graphAt(graph);
  });
}
