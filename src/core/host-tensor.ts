/** A tensor's values in ordinary memory: flat, row-major and little-endian. */

import { bytesOf, type DType, type HalfDType, realOf } from "./dtype.ts";
import { decodeHalf, encodeHalf } from "./half.ts";
import { Complex, type Scalar } from "./scalar.ts";
import { elementCount, type Shape } from "./shape.ts";
import { byteSize, formatSpec, type KnownSpec } from "./spec.ts";
import { invalid } from "./status.ts";

interface Codec {
  read(view: DataView, at: number): Scalar;
  write(view: DataView, at: number, value: Scalar): void;
}

const whole = (value: Scalar): bigint =>
  typeof value === "bigint" ? value : BigInt(Math.trunc(Number(value)));

const isZero = (value: Scalar): boolean =>
  value instanceof Complex ? value.re === 0 && value.im === 0 : Number(value) === 0;

function narrowInteger(name: `${"Int" | "Uint"}${8 | 16 | 32}`): Codec {
  const [get, set] = [`get${name}`, `set${name}`] as const;
  return {
    read: (view, at) => BigInt(view[get](at, true)),
    write: (view, at, value) => view[set](at, Number(value), true),
  };
}

/** Keeps 53 bits and marks any that were dropped, so that rounding to float32 rounds only once. */
function roundToOdd(value: Scalar): number {
  if (typeof value !== "bigint") return Number(value);
  if (value < 0n) return -roundToOdd(-value);
  const excess = BigInt(Math.max(0, value.toString(2).length - 53));
  const kept = value >> excess;
  return Number((kept << excess === value ? kept : kept | 1n) << excess);
}

function half(dtype: HalfDType): Codec {
  return {
    read: (view, at) => decodeHalf(view.getUint16(at, true), dtype),
    write: (view, at, value) => view.setUint16(at, encodeHalf(roundToOdd(value), dtype), true),
  };
}

function pair(dtype: DType): Codec {
  const [part, size] = [realOf(dtype), bytesOf(dtype) / 2];
  const readPart = (view: DataView, at: number) => codecs[part].read(view, at) as number;
  return {
    read: (view, at) => new Complex(readPart(view, at), readPart(view, at + size)),
    write(view, at, value) {
      codecs[part].write(view, at, value instanceof Complex ? value.re : value);
      codecs[part].write(view, at + size, value instanceof Complex ? value.im : 0);
    },
  };
}

const codecs: Record<DType, Codec> = {
  bool: {
    read: (view, at) => view.getUint8(at) !== 0,
    write: (view, at, value) => view.setUint8(at, isZero(value) ? 0 : 1),
  },
  int8: narrowInteger("Int8"),
  int16: narrowInteger("Int16"),
  int32: narrowInteger("Int32"),
  int64: {
    read: (view, at) => view.getBigInt64(at, true),
    write: (view, at, value) => view.setBigInt64(at, whole(value), true),
  },
  uint8: narrowInteger("Uint8"),
  uint16: narrowInteger("Uint16"),
  uint32: narrowInteger("Uint32"),
  uint64: {
    read: (view, at) => view.getBigUint64(at, true),
    write: (view, at, value) => view.setBigUint64(at, whole(value), true),
  },
  float16: half("float16"),
  bfloat16: half("bfloat16"),
  float32: {
    read: (view, at) => view.getFloat32(at, true),
    write: (view, at, value) => view.setFloat32(at, roundToOdd(value), true),
  },
  float64: {
    read: (view, at) => view.getFloat64(at, true),
    write: (view, at, value) => view.setFloat64(at, Number(value), true),
  },
  complex64: pair("complex64"),
  complex128: pair("complex128"),
};

export function writeElement(view: DataView, at: number, dtype: DType, value: Scalar): void {
  codecs[dtype].write(view, at, value);
}

export function dataView(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

export class HostTensor implements KnownSpec {
  constructor(
    readonly dtype: DType,
    readonly shape: Shape,
    readonly bytes: Uint8Array,
  ) {
    if (bytes.length !== byteSize(this)) {
      throw invalid(`${formatSpec(this)} needs ${byteSize(this)} bytes, got ${bytes.length}`);
    }
  }

  static of(dtype: DType, shape: Shape, values: readonly Scalar[]): HostTensor {
    const count = elementCount(shape);
    if (values.length !== count) {
      throw invalid(`${formatSpec({ dtype, shape })} needs ${count} values, got ${values.length}`);
    }
    const size = bytesOf(dtype);
    const bytes = Buffer.allocUnsafe(count * size);
    const [view, { write }] = [dataView(bytes), codecs[dtype]];
    for (let index = 0; index < count; index++) write(view, index * size, values[index]);
    return new HostTensor(dtype, shape, bytes);
  }

  values(): Scalar[] {
    const [view, size] = [dataView(this.bytes), bytesOf(this.dtype)];
    const { read } = codecs[this.dtype];
    return Array.from({ length: this.bytes.length / size }, (_, index) => read(view, index * size));
  }
}
