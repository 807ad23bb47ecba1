/** `dataset_spec.pb`: an element's spec, as TensorFlow's StructuredValue. */

import { isDType } from "../../../core/dtype.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import { StatusError } from "../../../core/status.ts";
import { damaged } from "../../damage.ts";
import {
  defineMessages,
  dtypeName,
  dtypeNumber,
  type ShapeMessage,
  shapeFrom,
  shapeMessage,
} from "../../tensorflow/messages.ts";
import { areKeys, deepest, mostParts, pathTo, type Structure } from "../structure.ts";

interface Pair {
  readonly key: string;
  readonly value: Value | null;
}

interface Value {
  readonly none?: object | null;
  readonly tensor?: { readonly shape: ShapeMessage | null; readonly dtype: number } | null;
  readonly other?: { readonly kind: number; readonly state?: Value; readonly name: string } | null;
  readonly list?: { readonly values: readonly Value[] } | null;
  readonly tuple?: { readonly values: readonly Value[] } | null;
  readonly dict?: { readonly pairs: readonly Pair[] } | null;
  readonly named?: { readonly name: string; readonly pairs: readonly Pair[] } | null;
}

const structuredValue = defineMessages(`
  message StructuredValue {
    message None {}
    message Tensor { TensorShapeProto shape = 2; int32 dtype = 3; }
    message Other { int32 kind = 1; StructuredValue state = 2; string name = 3; }
    message Sequence { repeated StructuredValue values = 1; }
    message Pair { string key = 1; StructuredValue value = 2; }
    message Dict { repeated Pair pairs = 1; }
    message Named { string name = 1; repeated Pair pairs = 2; }
    None none = 1;
    Tensor tensor = 33;
    Other other = 34;
    Sequence list = 51;
    Sequence tuple = 52;
    Dict dict = 53;
    Named named = 54;
  }`)<Value>("StructuredValue");

const noneSpec = { kind: 12, state: { tuple: { values: [] } }, name: "tf.NoneTensorSpec" };

/** Each of these is stored as one record, of the dtype `variant`. */
const packedKinds: Readonly<Record<number, string>> = {
  1: "a sparse tensor",
  3: "a ragged tensor",
  5: "a dataset",
  7: "an optional",
};

/** What one of an element's records holds. */
export interface Column {
  readonly name: string;
  readonly dtypeNumber: number;
  /** Its keys and indices, joined with slashes. */
  readonly path: string;
  readonly isExcluded: boolean;
  /** Null if it is excluded, or no tensor can hold it. */
  readonly spec: TensorSpec | null;
  /** For a user, such as "string". */
  readonly kind: string;
}

export interface ElementSpec {
  /** Numbers the columns that have a spec. */
  readonly structure: Structure;
  readonly columns: readonly Column[];
}

/** Python sorts keys by code point, which is the order of their UTF-8. */
const byKey = (a: { key: string }, b: { key: string }): number =>
  Buffer.compare(Buffer.from(a.key), Buffer.from(b.key));

const variantNumber = 21;

export const liesUnder = (path: string, top: string): boolean => `${path}/`.startsWith(`${top}/`);

/** `excluded` has the paths of parts to leave out. */
export function decodeElementSpec(
  bytes: Uint8Array,
  excluded: readonly string[] = [],
): ElementSpec {
  const columns: Column[] = [];
  let [components, parts] = [0, 0];

  /** Undefined for what is left out. */
  const visit = (
    value: Value | null,
    name: string,
    trail: readonly string[],
  ): Structure | undefined => {
    if (trail.length > deepest || ++parts > mostParts) {
      const message = `an element can have at most ${mostParts} parts, nested ${deepest} deep`;
      throw new StatusError("RESOURCE_EXHAUSTED", message);
    }
    const { none, tensor, other, list, tuple, dict, named } = value ?? {};
    if (none || other?.name === noneSpec.name) return null;
    const path = trail.join("/");
    const place = { name, path, isExcluded: excluded.some((top) => liesUnder(path, top)) };
    const inner = (item: Value | null, key: string | number) =>
      visit(item, pathTo(name, key), [...trail, `${key}`]);
    if (tensor) {
      const [kind, shape] = [dtypeName(tensor.dtype), shapeFrom(tensor.shape)];
      const spec = isDType(kind) && !place.isExcluded ? { dtype: kind, shape } : null;
      columns.push({ ...place, dtypeNumber: tensor.dtype, spec, kind });
      return spec ? components++ : undefined;
    }
    if (other) {
      const kind = packedKinds[other.kind];
      if (!kind) throw new StatusError("UNIMPLEMENTED", `${name} is of a type that cannot be read`);
      columns.push({ ...place, dtypeNumber: variantNumber, spec: null, kind });
      return undefined;
    }
    const values = (list ?? tuple)?.values;
    if (values) return { items: values.map((item, at) => inner(item, at) ?? null) };
    const pairs = named?.pairs ?? dict?.pairs.toSorted(byKey);
    if (!pairs) throw damaged(`${name} is neither a tensor's spec nor a nest of them`);
    const keys = pairs.map(({ key }) => key);
    if (!areKeys(keys, pairs.length)) throw damaged(`${name} has a repeated or overlong key`);
    const items = pairs.map(({ key, value }) => inner(value, key));
    if (named) return { items: items.map((item) => item ?? null), keys, name: named.name };
    return {
      items: items.filter((item) => item !== undefined),
      keys: keys.filter((_, at) => items[at] !== undefined),
    };
  };
  return { structure: visit(structuredValue.decode(bytes), "element", []) ?? null, columns };
}

/** `order` has the components in the order of their records. */
export function encodeElementSpec(
  structure: Structure,
  components: readonly TensorSpec[],
): { bytes: Uint8Array; order: number[] } {
  const order: number[] = [];
  const encode = (part: Structure): Value => {
    if (part === null) return { other: noneSpec };
    if (typeof part === "number") {
      order.push(part);
      const { dtype, shape } = components[part];
      return { tensor: { shape: shapeMessage(shape), dtype: dtypeNumber(dtype) } };
    }
    const { items, keys, name } = part;
    if (!keys) return { tuple: { values: items.map(encode) } };
    const entries = keys.map((key, at) => ({ key, item: items[at] }));
    if (name === undefined) entries.sort(byKey);
    const pairs = entries.map(({ key, item }) => ({ key, value: encode(item) }));
    return name === undefined ? { dict: { pairs } } : { named: { name, pairs } };
  };
  return { bytes: structuredValue.encode(encode(structure)), order };
}
