/**
 * TensorProto, which is what each record holds. It is walked field by field, since a decoded message
 * would round 64-bit integers and make an object of every value.
 */

import protobuf from "protobufjs";
import { bytesOf, type DType, isComplex } from "../../../core/dtype.ts";
import { formatShape, isKnown, type Shape, shapesAgree } from "../../../core/shape.ts";
import { byteSize, formatSpec, type KnownSpec, type TensorSpec } from "../../../core/spec.ts";
import { damaged, parsing } from "../../damage.ts";
import {
  defineMessages,
  dtypeName,
  dtypeNumber,
  type ShapeMessage,
  shapeFrom,
  shapeMessage,
} from "../../tensorflow/messages.ts";

const shapeProto = defineMessages("")<ShapeMessage>("TensorShapeProto");

const fields = { dtype: 1, shape: 2, content: 4 };
const [varint, delimited] = [0, 2];

/** Where the values are, if `content` is empty. */
const typedFields: Record<DType, number> = {
  float32: 5,
  float64: 6,
  int8: 7,
  int16: 7,
  int32: 7,
  uint8: 7,
  uint16: 7,
  complex64: 9,
  int64: 10,
  bool: 11,
  complex128: 12,
  float16: 13,
  bfloat16: 13,
  uint32: 16,
  uint64: 17,
};
const fixedWidthFields = [5, 6, 9, 12];

/** A message cannot be longer. */
export const mostRecordBytes = 2 ** 31 - 1;

/** All of a record that comes before the tensor's bytes. */
export function headerOf(spec: KnownSpec): Uint8Array {
  const writer = protobuf.Writer.create();
  writer.uint32((fields.dtype << 3) | varint).uint32(dtypeNumber(spec.dtype));
  writer.uint32((fields.shape << 3) | delimited).bytes(shapeProto.encode(shapeMessage(spec.shape)));
  const size = byteSize(spec);
  if (size > 0) writer.uint32((fields.content << 3) | delimited).uint32(size);
  return writer.finish();
}

function outline(record: Uint8Array) {
  const reader = protobuf.Reader.create(record);
  let dtype = 0;
  let shape: ShapeMessage | null = null;
  let content: Uint8Array = record.subarray(0, 0);
  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    if (tag === ((fields.dtype << 3) | varint)) dtype = reader.uint32();
    else if (tag === ((fields.shape << 3) | delimited)) {
      const bytes = reader.bytes();
      if (bytes.length > 4096) throw damaged(`a shape takes ${bytes.length} bytes`);
      shape = shapeProto.decode(bytes);
    } else if (tag === ((fields.content << 3) | delimited)) content = reader.bytes();
    else reader.skipType(tag & 7);
  }
  return { dtype: dtypeName(dtype), shape: shapeFrom(shape), content };
}

/** As in TensorFlow, the last value that is given fills the rest, and no value means zeros. */
function fillFromTypedField(record: Uint8Array, dtype: DType, into: Buffer): void {
  const [reader, field, width] = [
    protobuf.Reader.create(record),
    typedFields[dtype],
    bytesOf(dtype),
  ];
  const isFixed = fixedWidthFields.includes(field);
  const word = Buffer.alloc(8);
  let filled = 0;
  const add = (bytes: Uint8Array, length = bytes.length) => {
    if (filled + length > into.length) throw damaged("it has more values than its shape holds");
    if (isFixed) into.set(bytes, filled);
    else for (let at = 0; at < length; at++) into[filled + at] = bytes[at];
    filled += length;
  };
  const addVarint = (from: protobuf.Reader) => {
    const { low, high } = from.int64();
    word.writeInt32LE(dtype === "bool" ? Number((low | high) !== 0) : low | 0, 0);
    word.writeInt32LE(high | 0, 4);
    add(word, width);
  };
  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    if (tag >>> 3 !== field) reader.skipType(tag & 7);
    else if ((tag & 7) !== delimited) {
      const start = reader.pos;
      if (isFixed)
        add(record.subarray(start, reader.skip(isComplex(dtype) ? width / 2 : width).pos));
      else addVarint(reader);
    } else if (isFixed) add(reader.bytes());
    else
      for (const run = protobuf.Reader.create(reader.bytes()); run.pos < run.len; ) addVarint(run);
  }
  if (filled % width !== 0) throw damaged("its last value is cut short");
  if (filled > 0 && filled < into.length) into.fill(into.subarray(filled - width, filled), filled);
}

/** Kernels count on a bool being 0 or 1. */
function requireBools(bytes: Uint8Array): void {
  for (let at = 0; at < bytes.length; at++)
    if (bytes[at] > 1) throw damaged("it has a bool that is neither true nor false");
}

export interface Decoded {
  readonly shape: Shape;
  readonly bytes: Uint8Array;
}

/** Decodes the records of one component. */
export class TensorDecoder {
  /** Nearly every record begins as the one before it did. */
  private last: { header: Uint8Array; shape: Shape; length: number } | undefined;

  constructor(
    private readonly spec: TensorSpec,
    /** Is called before memory is taken, for a tensor that is not a view of its record. */
    private readonly charge: (bytes: number) => void,
  ) {}

  decode(record: Uint8Array): Decoded {
    const { last } = this;
    const isAlike =
      record.length === last?.length && last.header.every((byte, at) => byte === record[at]);
    const decoded = isAlike
      ? { shape: last.shape, bytes: record.subarray(last.header.length) }
      : parsing("a TensorProto", () => this.parse(record));
    if (this.spec.dtype === "bool") requireBools(decoded.bytes);
    return decoded;
  }

  private parse(record: Uint8Array): Decoded {
    const { dtype, shape, content } = outline(record);
    const { spec } = this;
    if (dtype !== spec.dtype || !isKnown(shape) || !shapesAgree(shape, spec.shape))
      throw damaged(`it is ${dtype}${formatShape(shape)}, but the spec says ${formatSpec(spec)}`);
    const found = { dtype: spec.dtype, shape };
    const size = byteSize(found);
    if (shape.reduce((count, each) => count * (each || 1), 1) > 2 ** 48 || size > mostRecordBytes)
      throw damaged(`it claims to be ${formatSpec(found)}`);
    if (content.length === 0) {
      this.charge(size);
      const bytes = Buffer.alloc(size);
      fillFromTypedField(record, spec.dtype, bytes);
      return { shape, bytes };
    }
    if (content.length !== size)
      throw damaged(`${formatSpec(found)} needs ${size} bytes, but it has ${content.length}`);
    const header = headerOf(found);
    this.last = { header, shape, length: header.length + size };
    return { shape, bytes: content };
  }
}
