/** ONNX models. The server imports one as an ordinary function, and exports any function as one. */

import { asarray } from "./arrays.ts";
import { runMany } from "./dispatch.ts";
import { invalid } from "./errors.ts";
import { Handle } from "./handle.ts";
import { isPlainObject, mapLeaves } from "./nest.ts";
import { optionsOf } from "./options.ts";
import { resuming, scope } from "./scope.ts";
import { defaultSession } from "./session.ts";
import { type DeclaredSpec, type Spec, specOf } from "./spec.ts";
import { Tensor, type TensorLike } from "./tensor.ts";
import { Trace } from "./trace.ts";
import { upload } from "./upload.ts";
import { Variable } from "./variable.ts";
import type { WaitOptions } from "./wire/channel.ts";

type ByName<T> = Readonly<Record<string, T>>;

/** Call it with its inputs by name or in order. An output that is a sequence is an array. */
export interface Model<Outputs = Record<string, Tensor>> extends Disposable {
  (inputs: ByName<TensorLike>): Outputs;
  (...inputs: TensorLike[]): Outputs;
  readonly inputs: ByName<DeclaredSpec>;
  readonly outputs: ByName<DeclaredSpec>;
  /** The weights, if it is trainable. */
  readonly variables: ByName<Variable>;
  /** Frees it and its variables. No scope does. */
  dispose(): void;
}

export interface LoadOptions extends WaitOptions {
  readonly trainable?: boolean;
}

type Named = Spec & { readonly name: string };

interface Found extends Record<"inputs" | "outputs" | "variables", readonly Named[]> {
  readonly nesting: { readonly fields: unknown };
}

/** Imports a model from its bytes, or from a URI or a path in the server's storage. */
export function load<Outputs = Record<string, Tensor>>(
  source: string | Uint8Array,
  options?: LoadOptions,
): Promise<Model<Outputs>> {
  const { trainable, signal } = optionsOf("load", options, ["trainable", "signal"]);
  const session = defaultSession();
  const file = typeof source === "string" ? undefined : upload(session, source);
  // The variables follow the function, and only the server knows how many they are.
  const id = session.channel.reserveIds(1 << 20);
  const handle = new Handle(session, id);
  const given = file?.idIn(session, "load") ?? source;
  const command = ["load_onnx", id, given, { trainable: Boolean(trainable), files: {} }];

  const asModel = (found: Found): Model<Outputs> => {
    const names = found.inputs.map(({ name }) => name);
    const byName = <T>(all: readonly Named[], make: (each: Named, at: number) => T) =>
      Object.fromEntries(all.map((each, at) => [each.name, make(each, at)]));
    const nested = (results: readonly unknown[]) =>
      mapLeaves(found.nesting.fields, (at) => results[at as number]);
    const declared = ({ dtype, shape }: Named) => ({ dtype, shape });
    const weights = found.variables.map((x, at) => Variable.wrap(session, id + 1 + at, specOf(x)));
    const variables = byName(found.variables, (_, at) => weights[at]);
    const call = (...args: unknown[]) => {
      if (weights.some((x, at) => x.idIn(session, "call") !== id + 1 + at))
        throw invalid("attach cannot replace an ONNX model's variables; load it, and assign them");
      const [first] = args;
      const isNamed = args.length === 1 && isPlainObject(first);
      const values = isNamed ? names.map((name) => first[name]) : args;
      if (Object.keys(isNamed ? first : args).length !== names.length || values.includes(undefined))
        throw invalid(`the model takes each of ${names.join(", ")} once`);
      return scope(() => {
        const operands = values.map((x, at) =>
          Array.isArray(x) ? asarray(x, { dtype: found.inputs[at].dtype }) : (x as TensorLike),
        );
        const attrs = { function: handle.idIn(session, "call") };
        return nested(runMany("call", operands, attrs, found.outputs.length, session));
      });
    };
    const dispose = () => {
      for (const each of [handle, ...Object.values(variables)]) each.dispose();
    };
    return Object.assign(call, {
      inputs: byName(found.inputs, declared),
      outputs: nested(found.outputs.map(declared)),
      variables,
      dispose,
      [Symbol.dispose]: dispose,
    }) as Model<Outputs>;
  };
  const asked = session.channel.ask<Found>({ command }, { signal });
  file?.dispose();
  return resuming(asked.then(asModel));
}

export interface ExportOptions extends WaitOptions {
  /** A URI or a path in the server's storage. Weights past 2 GB go beside it. */
  readonly to?: string;
  /** They go there at any size. */
  readonly externalData?: boolean;
}

type Exported = (inputs: Record<string, Tensor>) => unknown;

function exportModel(f: Exported, inputs: ByName<DeclaredSpec>): Promise<Uint8Array>;
function exportModel(
  f: Exported,
  inputs: ByName<DeclaredSpec>,
  options: ExportOptions,
): Promise<Uint8Array | undefined>;
/** `f` as an ONNX model, with its variables' present values. It gives bytes, unless it has a `to`. */
function exportModel(f: Exported, inputs: ByName<DeclaredSpec>, options?: ExportOptions) {
  const { to, externalData, signal } = optionsOf("export", options, [
    "to",
    "externalData",
    "signal",
  ]);
  const [session, names] = [defaultSession(), Object.keys(inputs)];
  const trace = new Trace(session, "export", Object.values(inputs), (args) =>
    f(Object.fromEntries(names.map((name, at) => [name, args[at]]))),
  );
  let count = 0;
  const nesting = (part: unknown): unknown => {
    if (Array.isArray(part)) return part.map(nesting);
    if (!isPlainObject(part)) return typeof part === "symbol" ? count++ : { value: null };
    return { fields: Object.fromEntries(Object.keys(part).map((x) => [x, nesting(part[x])])) };
  };
  const first = session.channel.reserveIds(2);
  const files = [first, first + 1].map((id) => new Tensor(session, id, {}));
  const outputs = nesting(trace.layout);
  const how = { inputs: names, outputs, uri: to ?? null, external_data: Boolean(externalData) };
  const write = async () => {
    try {
      await session.sync({ signal });
      const command = ["export_onnx", first, trace.idIn(session, "export"), how];
      const [spec] = await session.channel.ask<Spec[]>({ command }, { signal });
      if (!spec) return undefined;
      files[0].state.spec = specOf(spec);
      return (await files[0].data({ signal })) as Uint8Array;
    } finally {
      for (const each of [trace, ...files]) each.dispose();
    }
  };
  return resuming(write());
}

export { exportModel as export };
