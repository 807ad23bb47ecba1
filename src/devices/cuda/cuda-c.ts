/**
 * The dialect for NVIDIA's GPUs: header-free CUDA C, in which every value is a scalar. A kernel
 * finds its buffers through a table in device memory, so its launch is the same from run to run.
 */

import type {
  Access,
  LibraryFunction,
  Operator,
  Source,
  Type,
  WorkgroupInstruction,
} from "../../compiler/loop/ir.ts";
import { type Dialect, registerName, renderBlock } from "../../compiler/render/c-family.ts";
import { bytesOf, type DType, isFloat, isInteger } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import type { Scalar } from "../../core/scalar.ts";
import type { Dispatch } from "../gpu/dispatch.ts";

export const threadsPerBlock = 256;

export const prelude = `typedef signed char int8;
typedef short int16;
typedef int int32;
typedef long long int64;
typedef unsigned char uint8;
typedef unsigned short uint16;
typedef unsigned int uint32;
typedef unsigned long long uint64;
typedef float float32;
typedef double float64;

template <int Places, int Arguments> struct Launch {
  char *const *buffers;
  int64 slots[Places], offsets[Places], arguments[Arguments];
};
`;

const wrapping: Partial<Record<Operator, string>> = {
  add: "+",
  subtract: "-",
  multiply: "*",
  shiftLeft: "<<",
};

const infix: Partial<Record<Operator, string>> = {
  ...wrapping,
  divide: "/",
  remainder: "%",
  and: "&",
  or: "|",
  xor: "^",
  shiftRight: ">>",
  equal: "==",
  less: "<",
  lessEqual: "<=",
};

const positions = { thread: "threadIdx.x", workgroup: "blockIdx.x", workgroups: "gridDim.x" };

function reinterpreted(value: string, from: DType, to: DType): string {
  if (from === "float32") return `(${to})__float_as_uint(${value})`;
  if (from === "float64") return `(${to})__double_as_longlong(${value})`;
  if (to === "float32") return `__uint_as_float((uint32)${value})`;
  return to === "float64" ? `__longlong_as_double((int64)${value})` : `(${to})${value}`;
}

function literal(given: Scalar, dtype: DType): string {
  const tensor = HostTensor.of(dtype, [], [given]);
  const [value] = tensor.values() as Exclude<Scalar, object>[];
  if (typeof value === "boolean") return `${value}`;
  if (typeof value === "bigint") {
    if (dtype === "int32" && value >= 0n) return `${value}`;
    return `(${dtype})${BigInt.asUintN(64, value)}ULL`;
  }
  if (!Number.isFinite(value)) {
    const bits = Buffer.from(tensor.bytes).reverse().toString("hex");
    return reinterpreted(`0x${bits}ULL`, "uint64", dtype);
  }
  const digits = Math.abs(value).toExponential() + (dtype === "float32" ? "f" : "");
  return value < 0 || Object.is(value, -0) ? `(-${digits})` : digits;
}

function unsupported(what: string): never {
  throw new Error(`CUDA C has no ${what}`);
}

class CudaC implements Dialect {
  type({ dtype }: Type): string {
    return dtype;
  }

  source(source: Source): string {
    return "value" in source ? literal(source.value, source.dtype) : registerName(source);
  }

  compute(operator: Operator, operands: readonly Source[], { dtype }: Type): string {
    const [a, b, c] = operands.map((operand) => this.source(operand));
    // NVRTC has no -fwrapv, so integers that may overflow are worked on unsigned.
    const as = isInteger(dtype) ? `(uint${bytesOf(dtype) > 4 ? 64 : 32})` : "";
    const suffix = dtype === "float32" ? "f" : "";
    if (operator in wrapping) return `${as}${a} ${wrapping[operator]} ${as}${b}`;
    if (operator in infix) return `${a} ${infix[operator]} ${b}`;
    switch (operator) {
      case "negate":
        return `-${as}${a}`;
      case "not":
        return dtype === "bool" ? `!${a}` : `~${a}`;
      case "select":
        return `${a} ? ${b} : ${c}`;
      case "least":
        return `${a} < ${b} ? ${a} : ${b}`;
      case "greatest":
        return `${a} > ${b} ? ${a} : ${b}`;
      case "multiplyAdd":
        return isFloat(dtype)
          ? `fma${suffix}(${a}, ${b}, ${c})`
          : `${as}${a} * ${as}${b} + ${as}${c}`;
      case "sqrt":
        return `sqrt${suffix}(${a})`;
      case "convert":
        return `(${dtype})${a}`;
      case "reinterpret":
        return reinterpreted(a, operands[0].dtype, dtype);
      default:
        return unsupported(operator);
    }
  }

  call(fn: LibraryFunction, operands: readonly Source[]): string {
    if (fn.includes("_")) unsupported("complex functions");
    return `${fn}(${operands.map((operand) => this.source(operand)).join(", ")})`;
  }

  shuffle(): string {
    return unsupported("vectors");
  }

  argument(index: Source): string {
    return `launch.arguments[${this.source(index)}]`;
  }

  buffer(slot: Source | undefined, bytes: Source): string {
    const place = this.source(slot ?? unsupported("scratch of a thread's own"));
    return `launch.buffers[launch.slots[${place}]] + launch.offsets[${place}] + ${this.source(bytes)}`;
  }

  load({ pointer, index }: Access): string {
    return `${this.source(pointer)}[${this.source(index)}]`;
  }

  store(access: Access, value: Source): string {
    return `${this.load(access)} = ${this.source(value)}`;
  }

  prefetch(): string {
    return unsupported("prefetch");
  }

  unroll(times: number): string {
    return `#pragma unroll ${times}`;
  }

  workgroup(step: WorkgroupInstruction): string {
    if (step.kind === "barrier") return "__syncthreads();";
    const declared = `${step.result.dtype} ${registerName(step.result)}`;
    if (step.kind === "shared") return `__shared__ ${declared}[${step.count}];`;
    return `${declared} = ${positions[step.of]};`;
  }
}

/** It needs `prelude` before it. */
export function renderKernel(name: string, { build, places, args }: Dispatch): string {
  const launch = `const Launch<${places.length}, ${args.length}> launch`;
  const head = `extern "C" __global__ void __launch_bounds__(${threadsPerBlock}) ${name}(${launch})`;
  return [`${head} {`, ...renderBlock(build(), new CudaC()), "}", ""].join("\n");
}
