/** Protocol buffers, and the dtype and shape messages that TensorFlow's formats share. */

import protobuf from "protobufjs";
import type { DType } from "../../core/dtype.ts";
import { maxRank, type PartialShape } from "../../core/shape.ts";
import { damaged, parsing } from "../damage.ts";

/** Fields keep their snake_case names. Each is present, an absent message as null. */
export interface Message<T> {
  encode(value: Partial<T>): Uint8Array;
  /** A 64-bit integer comes as the nearest number. Bytes are views of the input. */
  decode(bytes: Uint8Array): T;
}

const shared = `
  syntax = "proto3";
  message TensorShapeProto {
    message Dim { int64 size = 1; }
    repeated Dim dim = 2;
    bool unknown_rank = 3;
  }`;

/** `definitions` are proto3, and may use `TensorShapeProto`. Gives a way to find each by name. */
export function defineMessages(definitions: string): <T>(name: string) => Message<T> {
  const { root } = protobuf.parse(shared + definitions, { keepCase: true });
  return <T>(name: string): Message<T> => {
    const type = root.lookupType(name);
    return {
      encode: (value) => type.encode(value).finish(),
      decode: (bytes) =>
        parsing(
          `a ${name}`,
          () => type.toObject(type.decode(bytes), { longs: Number, defaults: true }) as T,
        ),
    };
  };
}

export interface ShapeMessage {
  readonly dim: readonly { readonly size: number }[];
  readonly unknown_rank?: boolean;
}

export function shapeMessage(shape: PartialShape): ShapeMessage {
  if (shape === null) return { dim: [], unknown_rank: true };
  return { dim: shape.map((size) => ({ size: size ?? -1 })) };
}

/** An absent message is a scalar's. */
export function shapeFrom(message: ShapeMessage | null): PartialShape {
  if (message?.unknown_rank) return null;
  const sizes = message?.dim.map(({ size }) => size) ?? [];
  if (sizes.length > maxRank) throw damaged(`a shape claims ${sizes.length} axes`);
  const absurd = sizes.find((size) => size < -1 || !Number.isSafeInteger(size));
  if (absurd !== undefined) throw damaged(`a shape claims a size of ${absurd}`);
  return sizes.map((size) => (size === -1 ? null : size));
}

const dtypeNumbers = {
  float32: 1,
  float64: 2,
  int32: 3,
  uint8: 4,
  int16: 5,
  int8: 6,
  string: 7,
  complex64: 8,
  int64: 9,
  bool: 10,
  qint8: 11,
  quint8: 12,
  qint32: 13,
  bfloat16: 14,
  qint16: 15,
  quint16: 16,
  uint16: 17,
  complex128: 18,
  float16: 19,
  resource: 20,
  variant: 21,
  uint32: 22,
  uint64: 23,
} as const;

const dtypeNames = new Map<number, string>(
  Object.entries(dtypeNumbers).map(([name, number]) => [number, name]),
);

export const dtypeNumber = (dtype: DType | "string"): number => dtypeNumbers[dtype];

/** Ours where we have the dtype, which `isDType` tells; otherwise a name to show to a user. */
export const dtypeName = (number: number): string => dtypeNames.get(number) ?? `dtype ${number}`;
