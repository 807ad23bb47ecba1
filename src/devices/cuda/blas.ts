/** Calls cuBLAS, on a GPU's stream. */

import type { DType } from "../../core/dtype.ts";
import type { BufferRef } from "../gpu/dispatch.ts";
import type { Gemm, Matrix } from "./gemm.ts";
import type { Memory } from "./memory.ts";
import { constants, type cublasBindings } from "./native/bindings.ts";
import { type Library, word } from "./native/library.ts";
import type { Stream } from "./stream.ts";

/** What cuBLAS's manual advises for the newest GPUs. With its own, it would allocate inside graphs. */
const workspaceBytes = 32 << 20;

const dataTypes: Partial<Record<DType, number>> = {
  float16: constants.CUDA_R_16F,
  bfloat16: constants.CUDA_R_16BF,
  float32: constants.CUDA_R_32F,
  float64: constants.CUDA_R_64F,
};

const factors = {
  float32: { one: Float32Array.of(1), zero: Float32Array.of(0) },
  float64: { one: Float64Array.of(1), zero: Float64Array.of(0) },
};

const operation = ({ transposed }: Matrix): number =>
  transposed ? constants.CUBLAS_OP_T : constants.CUBLAS_OP_N;

export class Blas {
  private readonly handle: bigint;

  constructor(
    private readonly cublas: Library<typeof cublasBindings>,
    private readonly stream: Stream,
    memory: Memory,
    private readonly tf32: boolean,
  ) {
    stream.enter();
    this.handle = word((out) => cublas.cublasCreate_v2(out));
    // In this order, since setting the stream resets the workspace.
    cublas.cublasSetStream_v2(this.handle, stream.handle);
    cublas.cublasSetWorkspace_v2(
      this.handle,
      memory.allocate(workspaceBytes).address,
      workspaceBytes,
    );
  }

  /** cuBLAS is column-major, so it is asked for B' A', which lies in memory as A B does. */
  multiply(
    { m, n, k, batch, operandDType, matrices: [a, b, c] }: Gemm,
    addressOf: (place: BufferRef) => bigint,
  ): void {
    const { one, zero } = factors[c.place.dtype as keyof typeof factors];
    const described = ({ place, pitch, step }: Matrix, dtype: DType) => [
      addressOf(place),
      dataTypes[dtype] as number,
      pitch,
      step,
    ];
    this.stream.enter();
    this.cublas.cublasGemmStridedBatchedEx(
      this.handle,
      operation(b),
      operation(a),
      n,
      m,
      k,
      one,
      ...described(b, operandDType),
      ...described(a, operandDType),
      zero,
      ...described(c, c.place.dtype),
      batch,
      this.computeType(operandDType),
      constants.CUBLAS_GEMM_DEFAULT,
    );
  }

  private computeType(operands: DType): number {
    if (operands === "float64") return constants.CUBLAS_COMPUTE_64F;
    return operands === "float32" && this.tf32
      ? constants.CUBLAS_COMPUTE_32F_FAST_TF32
      : constants.CUBLAS_COMPUTE_32F;
  }
}
