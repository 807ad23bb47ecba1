/** The dtypes that ONNX Runtime has kernels for, which are fewer than the standard allows. */

import { bytesOf, type DType, dtypes, isFloat, isHalf } from "../../core/dtype.ts";

/** An op, or its dtype, cannot be written in ONNX. The message follows the op's name. */
export class NoForm extends Error {}

interface Kernels {
  readonly dtypes: readonly DType[];
  /** The inputs that have the dtype in question. By default, all. */
  readonly data?: readonly number[];
  /** It compares, so a uint64 cannot pass for an int64. */
  readonly orders?: true;
}

const floats: DType[] = ["float32", "float64"];
const common: DType[] = [...floats, "int32", "int64"];

const groups: Readonly<Record<string, Kernels>> = {
  "Acos Acosh Asin Asinh Atan Atanh AveragePool Cosh Det Elu Erf Gelu LeakyRelu Selu Sinh Tan": {
    dtypes: ["float32"],
  },
  NonMaxSuppression: { dtypes: ["float32"] },
  "Conv ConvTranspose": { dtypes: ["float16", "float32"] },
  "Add Sub Mul Neg Einsum": { dtypes: common },
  MatMul: { dtypes: [...common, "float16"] },
  "Abs Sign Div Mod Equal Less LessOrEqual Max Min": { dtypes: [...common, "uint64"] },
  "CumSum ReduceSum ReduceProd Trilu": { dtypes: common, data: [0] },
  "ArgMax ArgMin TopK": { dtypes: common, data: [0], orders: true },
  "ReduceMax ReduceMin": { dtypes: [...common, "uint8"], data: [0], orders: true },
  "Expand Tile": { dtypes: dtypes.filter((dtype) => !isHalf(dtype)), data: [0] },
  "Pad ScatterElements": { dtypes: [...common, "int8", "uint8"], data: [0, 2] },
  Where: { dtypes: [...common, "uint8"], data: [1, 2] },
};

const table = new Map(
  Object.entries(groups).flatMap(([types, kernels]) =>
    types.split(" ").map((type) => [type, kernels] as const),
  ),
);

export const isData = (type: string, input: number): boolean =>
  table.get(type)?.data?.includes(input) ?? true;

/** The dtype to run the op in, so that the result is the same once it is cast back. */
export function carrierOf(type: string, dtype: DType): DType {
  const kernels = table.get(type);
  if (!kernels || kernels.dtypes.includes(dtype)) return dtype;
  const integer = bytesOf(dtype) < 4 ? "int32" : "int64";
  const carrier = isHalf(dtype) ? "float32" : isFloat(dtype) ? dtype : integer;
  if (kernels.dtypes.includes(carrier) && !(kernels.orders && dtype === "uint64")) return carrier;
  throw new NoForm(`on ${dtype}`);
}
