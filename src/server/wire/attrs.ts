/** Turns attrs from the wire into the values that ops check. */

import { HostTensor } from "../../core/host-tensor.ts";
import { attributed, invalid } from "../../core/status.ts";
import type { Attrs } from "../../ir/graph.ts";
import type { AttrType } from "../../ops/attrs.ts";
import type { TracedFunction } from "../../ops/function.ts";
import type { OpRecord } from "../../ops/registry.ts";
import { expandShorthand } from "./shorthands.ts";
import { decodeFields, decodeScalar, decodeTensor } from "./tensors.ts";

type FindFunction = (id: unknown) => TracedFunction;

const noFunctions: FindFunction = () => {
  throw invalid("functions exist only in a session");
};

/** It names a tensor of the session; see `session/size-attrs.ts`. */
export const isTensorMark = (value: unknown): value is string =>
  typeof value === "string" && /^\$\d+$/.test(value);

/** A bound past any size is an open end, as a language with no null among its integers writes one. */
const sliceBound = (value: unknown): unknown =>
  typeof value === "bigint" ? Math.max(-(2 ** 52), Math.min(Number(value), 2 ** 52)) : value;

function decodeAttr(
  type: AttrType | undefined,
  value: unknown,
  findFunction: FindFunction,
): unknown {
  if (value === null || isTensorMark(value)) return value;
  switch (type?.kind) {
    case "tensor": {
      // A copy, or a cached signature would keep the whole request alive.
      const { dtype, shape, bytes } = decodeTensor(value);
      return new HostTensor(dtype, shape, new Uint8Array(bytes));
    }
    case "function":
      return findFunction(value);
    case "float":
      return typeof value === "string" || typeof value === "bigint"
        ? Number(decodeScalar(value))
        : value;
    case "number":
      return typeof value === "string" ? decodeScalar(value) : value;
    case "list":
      return (Array.isArray(value) ? value : [value]).map((item) =>
        type.item?.nullable ? sliceBound(item) : decodeAttr(type.item, item, findFunction),
      );
    default:
      return value;
  }
}

export function decodeAttrs(op: OpRecord, given: unknown, findFunction = noFunctions): Attrs {
  return attributed(op.name, () => {
    const entries = Object.entries(expandShorthand(op.name, decodeFields(given ?? {}, "attrs")));
    return Object.fromEntries(
      entries.map(([name, value]) => [
        name,
        attributed(name, () => decodeAttr(op.attrs[name]?.type, value, findFunction)),
      ]),
    );
  });
}
