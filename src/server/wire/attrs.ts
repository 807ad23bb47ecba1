/** Turns attrs from the wire into the values that ops check. */

import { attributed, invalid } from "../../core/status.ts";
import type { Attrs, Graph } from "../../ir/graph.ts";
import type { AttrType } from "../../ops/attrs.ts";
import type { OpRecord } from "../../ops/registry.ts";
import { decodeFields, decodeScalar, decodeTensor } from "./tensors.ts";

type FindGraph = (id: unknown) => Graph;

const noFunctions: FindGraph = () => {
  throw invalid("functions exist only in a session");
};

function decodeAttr(type: AttrType | undefined, value: unknown, findGraph: FindGraph): unknown {
  if (value === null) return value;
  switch (type?.kind) {
    case "tensor":
      return decodeTensor(value);
    case "function":
      return findGraph(value);
    case "float":
      return typeof value === "string" || typeof value === "bigint"
        ? Number(decodeScalar(value))
        : value;
    case "list":
      return (Array.isArray(value) ? value : [value]).map((item) =>
        decodeAttr(type.item, item, findGraph),
      );
    default:
      return value;
  }
}

export function decodeAttrs(op: OpRecord, given: unknown, findGraph = noFunctions): Attrs {
  return attributed(op.name, () => {
    const entries = Object.entries(decodeFields(given ?? {}, "attrs"));
    return Object.fromEntries(
      entries.map(([name, value]) => [
        name,
        attributed(name, () => decodeAttr(op.attrs[name]?.type, value, findGraph)),
      ]),
    );
  });
}
