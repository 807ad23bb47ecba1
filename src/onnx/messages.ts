/** The parts of ONNX's protocol buffers that we read and write. Field numbers are the standard's. */

import protobuf from "protobufjs";
import { type DType, isDType } from "../core/dtype.ts";
import { StatusError } from "../core/status.ts";
import { parsing } from "../storage/damage.ts";

// A packed list of floats has the wire form of bytes, which spares a JavaScript number for each.
const { root } = protobuf.parse(
  `edition = "2023";
  message ModelProto {
    int64 ir_version = 1; string producer_name = 2; string producer_version = 3;
    GraphProto graph = 7; repeated OperatorSetIdProto opset_import = 8;
    repeated FunctionProto functions = 25;
  }
  message OperatorSetIdProto { string domain = 1; int64 version = 2; }
  message FunctionProto {
    string name = 1; repeated string input = 4; repeated string output = 5;
    repeated string attribute = 6; repeated NodeProto node = 7;
    repeated OperatorSetIdProto opset_import = 9; string domain = 10;
    repeated AttributeProto attribute_proto = 11; string overload = 13;
  }
  message GraphProto {
    repeated NodeProto node = 1; string name = 2; repeated TensorProto initializer = 5;
    repeated ValueInfoProto input = 11; repeated ValueInfoProto output = 12;
    repeated SparseTensorProto sparse_initializer = 15;
  }
  message NodeProto {
    repeated string input = 1; repeated string output = 2; string name = 3; string op_type = 4;
    repeated AttributeProto attribute = 5; string domain = 7; string overload = 8;
    int32 opset = 4096;
  }
  message AttributeProto {
    string name = 1; float f = 2; int64 i = 3; bytes s = 4; TensorProto t = 5; GraphProto g = 6;
    repeated float floats = 7; repeated int64 ints = 8; repeated bytes strings = 9;
    int32 type = 20; string ref_attr_name = 21;
  }
  message TensorProto {
    repeated int64 dims = 1; int32 data_type = 2; bytes float_data = 4;
    repeated int32 int32_data = 5; repeated int64 int64_data = 7; string name = 8;
    bytes raw_data = 9; bytes double_data = 10; repeated uint64 uint64_data = 11;
    repeated Entry external_data = 13; int32 data_location = 14;
  }
  message SparseTensorProto { TensorProto values = 1; }
  message Entry { string key = 1; string value = 2; }
  message ValueInfoProto { string name = 1; TypeProto type = 2; }
  message TypeProto {
    message Tensor { int32 elem_type = 1; TensorShapeProto shape = 2; }
    message Container { TypeProto elem_type = 1; }
    Tensor tensor_type = 1; Container sequence_type = 4; Container optional_type = 9;
  }
  message TensorShapeProto {
    message Dimension { oneof value { int64 dim_value = 1; string dim_param = 2; } }
    repeated Dimension dim = 1;
  }`,
  { keepCase: true },
);

export interface ModelProto {
  readonly ir_version: bigint;
  readonly producer_name: string;
  readonly producer_version: string;
  readonly graph: GraphProto | null;
  readonly opset_import: readonly OperatorSetIdProto[];
  readonly functions: readonly FunctionProto[];
}

export interface OperatorSetIdProto {
  readonly domain: string;
  readonly version: bigint;
}

export interface FunctionProto {
  readonly name: string;
  readonly domain: string;
  readonly overload: string;
  readonly input: readonly string[];
  readonly output: readonly string[];
  /** The names of the attributes that have no default. */
  readonly attribute: readonly string[];
  readonly attribute_proto: readonly AttributeProto[];
  readonly node: readonly NodeProto[];
  readonly opset_import: readonly OperatorSetIdProto[];
}

export interface GraphProto {
  readonly name: string;
  readonly node: readonly NodeProto[];
  readonly initializer: readonly TensorProto[];
  readonly sparse_initializer: readonly { readonly values: TensorProto | null }[];
  readonly input: readonly ValueInfoProto[];
  readonly output: readonly ValueInfoProto[];
}

export interface NodeProto {
  readonly name: string;
  readonly op_type: string;
  readonly domain: string;
  readonly overload: string;
  /** An empty name is an input or an output that was left out. */
  readonly input: readonly string[];
  readonly output: readonly string[];
  readonly attribute: readonly AttributeProto[];
  /** Not in the standard. The nodes of inlined functions keep their own version of the domain here. */
  readonly opset: number;
}

/** The field that each `type` of attribute uses. */
export const attributeFields = {
  1: "f",
  2: "i",
  3: "s",
  4: "t",
  5: "g",
  6: "floats",
  7: "ints",
  8: "strings",
} as const;

export interface AttributeProto {
  readonly name: string;
  readonly type: number;
  /** In a function's body, the attribute of the calling node that it stands for. */
  readonly ref_attr_name: string;
  readonly f: number;
  readonly i: bigint;
  readonly s: Uint8Array;
  readonly t: TensorProto | null;
  readonly g: GraphProto | null;
  readonly floats: readonly number[];
  readonly ints: readonly bigint[];
  readonly strings: readonly Uint8Array[];
}

export interface TensorProto {
  readonly name: string;
  readonly dims: readonly bigint[];
  readonly data_type: number;
  readonly raw_data: Uint8Array;
  readonly float_data: Uint8Array;
  readonly double_data: Uint8Array;
  readonly int32_data: readonly number[];
  readonly int64_data: readonly bigint[];
  readonly uint64_data: readonly bigint[];
  /** 1 if the values are in another file. */
  readonly data_location: number;
  readonly external_data: readonly { readonly key: string; readonly value: string }[];
}

export interface ValueInfoProto {
  readonly name: string;
  readonly type: TypeProto | null;
}

export interface TypeProto {
  readonly tensor_type: {
    readonly elem_type: number;
    readonly shape: {
      readonly dim: readonly { readonly dim_value?: bigint; readonly dim_param?: string }[];
    } | null;
  } | null;
  readonly sequence_type: { readonly elem_type: TypeProto | null } | null;
  readonly optional_type: { readonly elem_type: TypeProto | null } | null;
}

/** A message to be written, of which any field may be left out. */
export type Written<T> = T extends Uint8Array | bigint
  ? T
  : T extends readonly (infer Item)[]
    ? readonly Written<Item>[]
    : { readonly [K in keyof T]?: Written<T[K]> };

const mostHeapBytes = 512 << 20;

/** Two bytes of a file can become a whole object, so a small file could otherwise fill the heap. */
class MeteredReader extends protobuf.Reader {
  private spent = 0;

  override tag(): number {
    this.charge(256);
    return super.tag();
  }

  override int32s(list?: number[]): number[] {
    this.chargeList(16);
    return super.int32s(list);
  }

  override floats(list?: number[]): number[] {
    this.chargeList(4);
    return super.floats(list);
  }

  override int64s(list?: (number | protobuf.Long)[]): (number | protobuf.Long)[] {
    this.chargeList(80);
    return super.int64s(list);
  }

  override uint64s(list?: (number | protobuf.Long)[]): (number | protobuf.Long)[] {
    this.chargeList(80);
    return super.uint64s(list);
  }

  private chargeList(forEachByte: number): void {
    const { pos } = this;
    this.charge(forEachByte * Math.min(this.uint32(), this.len));
    this.pos = pos;
  }

  private charge(bytes: number): void {
    this.spent += bytes;
    if (this.spent <= mostHeapBytes) return;
    throw new StatusError(
      "RESOURCE_EXHAUSTED",
      "it has too many fields to decode; store large tensors as raw data",
    );
  }
}

const modelType = root.lookupType("ModelProto");

/** Every field is present, and an absent message is null. Bytes are views of the input. */
export const decodeModel = (bytes: Uint8Array): ModelProto =>
  parsing(
    "it is cut short, or is no ONNX model: its protocol buffer",
    () =>
      modelType.toObject(modelType.decode(new MeteredReader(bytes)), {
        longs: BigInt,
        defaults: true,
      }) as ModelProto,
  );

function encoder<Message>(name: string): (message: Written<Message> & object) => Uint8Array {
  const type = root.lookupType(name);
  return (message) => type.encode(type.fromObject(message)).finish();
}

export const encodeModel = encoder<ModelProto>("ModelProto");
export const encodeGraph = encoder<GraphProto>("GraphProto");
export const encodeTensor = encoder<TensorProto>("TensorProto");

/** By number. Those that are not among our dtypes have the standard's own names. */
const dataTypes = `undefined float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64
  uint32 uint64 complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz
  uint4 int4 float4e2m1 float8e8m0 uint2 int2 float6e2m3 float6e3m2`.split(/\s+/);

export const dataTypeName = (type: number): string => dataTypes[type] ?? `type ${type}`;

export const dataTypeOf = (dtype: DType): number => dataTypes.indexOf(dtype);

export function dtypeOf(type: number): DType | undefined {
  const name = dataTypeName(type);
  return isDType(name) ? name : undefined;
}
