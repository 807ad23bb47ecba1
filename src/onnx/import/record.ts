/** How to write the importer of an ONNX op: the inputs that it needs, its attributes, and its formula in our ops. */

import type { DType } from "../../core/dtype.ts";
import type { HostTensor } from "../../core/host-tensor.ts";
import { invalid, quote, StatusError } from "../../core/status.ts";
import { Tensor } from "../../ops/context.ts";
import { boundedSize } from "../../ops/size-formulas.ts";
import {
  type AttributeProto,
  attributeFields,
  type GraphProto,
  type NodeProto,
} from "../messages.ts";
import { hostTensorOf, requireDTypeOf } from "./tensors.ts";

/** A tensor, a sequence, or an optional value that is empty. */
export type Value = Tensor | readonly Tensor[] | undefined;

export const unsupported = (what: string): StatusError =>
  new StatusError("UNIMPLEMENTED", `${what} is not supported`);

class Attribute<T> {
  constructor(
    readonly fields: readonly string[],
    readonly read: (attribute: AttributeProto) => T,
    /** Undefined if it is required. */
    readonly absent?: T,
  ) {}
}

const textOf = (bytes: Uint8Array): string => Buffer.from(bytes).toString();

export const number = new Attribute(["i", "f"], ({ type, f, i }) =>
  attributeFields[type as 1] === "f" ? f : boundedSize(i),
);
export const numbers = new Attribute<readonly number[]>(["ints", "floats"], ({ ints, floats }) => [
  ...ints.map(boundedSize),
  ...floats,
]);
export const text = new Attribute(["s"], ({ s }) => textOf(s));
export const texts = new Attribute<readonly string[]>(["strings"], ({ strings }) =>
  strings.map(textOf),
);
export const dtype = new Attribute<DType>(["i"], ({ i }) => requireDTypeOf(Number(i)));

export const graph = new Attribute<GraphProto>(["g"], ({ g }) => {
  if (!g) throw invalid("has no graph");
  return g;
});

export const tensor = new Attribute<HostTensor>(["t"], ({ t }) => {
  if (!t) throw invalid("has no tensor");
  return hostTensorOf(t);
});

export const maybe = <T>({ fields, read }: Attribute<T>) =>
  new Attribute<T | null>(fields, read, null);

/** A dtype, for which 0 also means the default. */
export const maybeDType = new Attribute<DType | null>(
  ["i"],
  (given) => (given.i ? dtype.read(given) : null),
  null,
);

/** The first is the default. */
export const oneOf = <const T extends string>(...choices: T[]) =>
  new Attribute<T>(
    ["s"],
    ({ s }) => {
      if (choices.includes(textOf(s) as T)) return textOf(s) as T;
      throw unsupported(quote(textOf(s)));
    },
    choices[0],
  );

/** For an option that is imported only at its default. */
export const only = (value: number) =>
  new Attribute<number>(
    number.fields,
    (given) => {
      if (number.read(given) === value) return value;
      throw unsupported(`any value but ${value}`);
    },
    value,
  );

/** It has no bearing on the result. */
export const ignored = new Attribute<null>([], () => null, null);

/** A plain number is an attribute's default. */
export type Schema = Readonly<Record<string, number | Attribute<unknown>>>;

export type Parsed<S extends Schema> = {
  readonly [K in keyof S]: S[K] extends Attribute<infer T> ? T : number;
};

/** What a record may ask beside its inputs and attributes. */
export interface Site {
  readonly node: NodeProto;
  /** The version of the op's domain. */
  readonly opset: number;
  /** Traces one of the node's graphs in the current scope. */
  call(graph: GraphProto, args: readonly Value[]): Value[];
}

/** Nodes that stand in for the one being imported. */
export class Replacement {
  constructor(readonly nodes: readonly NodeProto[]) {}
}

interface Traits {
  /** Inputs that are settings or statistics, and so are never trained. */
  readonly fixed?: readonly number[];
  /** It takes the call's random key, before its own inputs. */
  readonly draws?: true;
}

export interface Importer extends Traits {
  /** How many leading inputs must be there. */
  readonly needs: number;
  readonly schema: Schema;
  convert(inputs: readonly Value[], attrs: Site): readonly Value[] | Replacement;
}

export type Importers = Readonly<Record<string, Importer>>;

/** For an op on sequences or optional values. */
export const valueOp = <S extends Schema>(
  needs: number,
  schema: S,
  convert: (inputs: readonly Value[], attrs: Parsed<S> & Site) => readonly Value[] | Replacement,
  traits: Traits = {},
): Importer => ({ needs, schema, convert, ...traits });

export function asTensor(value: Value): Tensor {
  if (value instanceof Tensor) return value;
  throw invalid(`needs a tensor, got ${value ? "a sequence" : "an empty optional value"}`);
}

/** Inputs past the first `needs` may be undefined. */
export const op = <S extends Schema>(
  needs: number,
  schema: S,
  convert: (
    inputs: readonly Tensor[],
    attrs: Parsed<S> & Site,
  ) => Tensor | readonly Value[] | Replacement,
  traits?: Traits,
): Importer =>
  valueOp(
    needs,
    schema,
    (values, attrs) => {
      const result = convert(
        values.map((x, at) => (x || at < needs ? asTensor(x) : x) as Tensor),
        attrs,
      );
      return result instanceof Tensor ? [result] : result;
    },
    traits,
  );

/** An attribute that the record does not know might change the result, so it is refused. */
export function attributesOf(
  { attribute: given }: NodeProto,
  { schema }: Importer,
): Record<string, unknown> {
  const stranger = given.find(({ name }) => !Object.hasOwn(schema, name));
  if (stranger) throw unsupported(`the attribute ${quote(stranger.name)}`);
  const entries = Object.entries(schema).map(([name, declared]) => {
    const kind = typeof declared === "number" ? number : declared;
    const found = given.find((each) => each.name === name);
    const absent = typeof declared === "number" ? declared : declared.absent;
    if (!found && absent !== undefined) return [name, absent];
    if (!found) throw invalid(`needs the attribute ${name}`);
    if (declared !== ignored && !kind.fields.includes(attributeFields[found.type as 1]))
      throw invalid(`the attribute ${name} has the wrong type`);
    try {
      return [name, kind.read(found)];
    } catch (error) {
      throw error instanceof StatusError ? error.within(name) : error;
    }
  });
  return Object.fromEntries(entries);
}
