/** Tensors: handles on values that live on the server, and the ways to read them. */

import { callSite, invalid, premature } from "./errors.ts";
import { Handle } from "./handle.ts";
import { leavesOf } from "./nest.ts";
import { resuming } from "./scope.ts";
import type { Session } from "./session.ts";
import {
  arrayTypes,
  type DType,
  elementCount,
  isComplex,
  isHalf,
  type NestedArray,
  type Scalar,
  type Spec,
  specOf,
  type TypedArray,
} from "./spec.ts";
import { mostInlineBytes, type Outcome, type WaitOptions } from "./wire/channel.ts";

export type TensorLike = Tensor | NestedArray | TypedArray;

/** A number, or an integer tensor such as an entry of `shape(x)`. A vector is several sizes. */
export type Size = number | Tensor;

/** A tensor, or arrays and plain objects of them. */
export type Nest = Tensor | readonly Nest[] | { readonly [name: string]: Nest };

/** The nest `S`, with a `Leaf` for each tensor. */
export type Like<S, Leaf> = S extends Tensor
  ? Leaf
  : S extends (...args: never) => unknown
    ? S
    : { [K in keyof S]: Like<S[K], Leaf> };

/** With neither a spec nor an error, the server has not yet answered. */
export interface TensorState extends Outcome {
  spec?: Spec;
}

interface Contents {
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly values: TypedArray;
}

const fitsInBatch = ({ dtype, shape }: Spec): boolean =>
  elementCount(shape) * arrayTypes[dtype].BYTES_PER_ELEMENT * (isComplex(dtype) ? 2 : 1) <=
  mostInlineBytes;

function nested({ dtype, shape, values }: Contents): NestedArray {
  let next = 0;
  const build = (axis: number): NestedArray => {
    if (axis < shape.length) return Array.from({ length: shape[axis] }, () => build(axis + 1));
    if (isComplex(dtype)) return { re: Number(values[next++]), im: Number(values[next++]) };
    return dtype === "bool" ? values[next++] !== 0 : values[next++];
  };
  return build(0);
}

export class Tensor extends Handle {
  /** @internal */
  readonly state: TensorState;

  /** @internal */
  constructor(session: Session, id: number, state: TensorState) {
    super(session, id);
    this.state = state;
  }

  /** Throws while the spec is pending. */
  get dtype(): DType {
    return this.knownSpec("dtype").dtype;
  }

  /** Throws while the spec is pending. A traced tensor's unknown sizes are in `spec()`. */
  get shape(): readonly number[] {
    const { shape } = this.knownSpec("shape");
    if (!shape || shape.includes(null))
      throw premature(`shape: a traced tensor of shape ${JSON.stringify(shape)} has unknown sizes`);
    return [...shape] as number[];
  }

  /** The dtype and shape, once the server has checked the op. It does not wait for the values. */
  spec(options?: WaitOptions): Promise<Spec> {
    const answered = this.state.spec ? Promise.resolve() : this.session.channel.drain(options);
    return resuming(answered.then(() => structuredClone(this.knownSpec("spec"))));
  }

  /** The full name of its device. It waits for the values. */
  device(options?: WaitOptions): Promise<string> {
    const { session, state } = this;
    const entry = { command: ["describe", this.idIn(session, "device")], inputs: [state] };
    return resuming(
      session.channel.ask<{ device: string }>(entry, options).then(({ device }) => device),
    );
  }

  /** The values, flat and row-major. int64 gives a `BigInt64Array`. */
  data(options?: WaitOptions): Promise<TypedArray> {
    return resuming(this.contents(options).then(({ values }) => values));
  }

  /** The values as nested arrays, with a complex number as `{ re, im }`. */
  array(options?: WaitOptions): Promise<NestedArray> {
    return resuming(this.contents(options).then(nested));
  }

  /** The value of a tensor with one element. */
  item(options?: WaitOptions): Promise<Scalar> {
    return resuming(
      this.contents(options).then(({ dtype, shape, values }) => {
        if (elementCount(shape) !== 1)
          throw invalid(`item: needs one element, got ${dtype} of shape [${shape}]`);
        return nested({ dtype, shape: [], values }) as Scalar;
      }),
    );
  }

  /** It has no values, which must be awaited. */
  override toString(): string {
    const { spec, error } = this.state;
    const known = spec ? `${spec.dtype} ${JSON.stringify(spec.shape)}` : "pending";
    return `Tensor(${error ? error.message : known})`;
  }

  /** @internal `x * 2` would otherwise be NaN, and `x > 0` false. */
  override valueOf(): never {
    throw invalid("a tensor has no operators; use an op such as add, or `await tensor.item()`");
  }

  /** @internal JSON would otherwise hold the session, and no values. */
  toJSON(): never {
    throw invalid("a tensor's values are on the server; `await tensor.array()` first");
  }

  /** @internal Node would otherwise print the whole session. */
  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.toString();
  }

  private knownSpec(action: string): Spec {
    const { spec, error } = this.state;
    this.session.channel.raise(error);
    if (spec) return spec;
    throw premature(
      `${action}: the spec is pending until the server has checked the op; \`await tensor.spec()\` first`,
    );
  }

  private async contents(options: WaitOptions = {}): Promise<Contents> {
    const { session, state } = this;
    const { channel } = session;
    if (session.traces.length > 0) throw premature("a tensor cannot be read while tracing");
    const site = callSite();
    const ask = <T>(...command: unknown[]) =>
      channel.ask<T>({ command, site, inputs: [state] }, options);
    const copies: number[] = [];
    const copy = (op: string, of: number, attrs = {}): number => {
      const id = channel.reserveIds();
      channel.post({ command: ["op", id, op, [of], { attrs }], inputs: [state] });
      copies.push(id);
      return id;
    };
    try {
      let id = this.idIn(session, "read");
      let { spec } = state;
      if (!spec || isHalf(spec.dtype) || !fitsInBatch(spec)) {
        // This takes two steps, and between them the original may be assigned or freed.
        id = copy("identity", id);
        spec = specOf(await ask<Spec>("describe", id));
        if (isHalf(spec.dtype)) id = copy("astype", id, { dtype: "float32" });
      }
      const { buffer } = fitsInBatch(spec)
        ? new Uint8Array((await ask<{ data: Uint8Array }>("read", id)).data)
        : await channel.drain(options).then(() => channel.download(id, options));
      channel.raiseFailedSteps();
      const { dtype, shape } = spec;
      return { dtype, shape: shape as number[], values: new arrayTypes[dtype](buffer) };
    } finally {
      for (const id of copies) channel.free(id);
    }
  }
}

export function tensorsOf(nest: unknown, action: string): Tensor[] {
  const leaves = leavesOf(nest);
  if (leaves.every((leaf) => leaf instanceof Tensor)) return leaves;
  throw invalid(`${action}: needs tensors; use asarray`);
}
