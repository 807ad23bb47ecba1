/**
 * AMX and arm64's dot products are tested only in emulation, so a CPU that has them tries them
 * against the plain kernels before their first use.
 */

import { makePlan } from "../../compiler/bind.ts";
import { finished } from "../../compiler/lower.ts";
import type { Plan } from "../../compiler/plan.ts";
import type { DType } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { neverAborted } from "../../core/waiting.ts";
import { PrimitiveBuilder } from "../../ir/builder.ts";
import { decoded } from "../../ir/encoded/decode.ts";
import { encoded } from "../../ir/encoded/encode.ts";
import type { Device, Executable } from "../device.ts";
import { cpuClaims } from "./claims.ts";

/** Every edge is ragged. Small integers make each sum exact, in whatever order it is taken. */
export function probePlan(): Plan {
  const p = new PrimitiveBuilder(cpuClaims);
  const matrix = (dtype: DType, rows: number, columns: number, least: number, count: number) => {
    const values = Array.from(
      { length: rows * columns },
      (_, at) => least + (((at * at * 7 + at) % 1009) % count),
    );
    return p.constant(HostTensor.of(dtype, [rows, columns], values));
  };
  const [m, k, n] = [43, 150, 53];
  const bytes = (dtype: DType, rows: number, columns: number) =>
    matrix(dtype, rows, columns, dtype === "int8" ? -128 : 0, 256);
  const quantized = ([4, 8] as const).map((bits) => {
    const encoding = {
      axis: 0,
      quantization: { bits, block: 32, scale: "bfloat16", hasOffsets: false },
    } as const;
    const w = matrix("float32", 96, n, -50, 100);
    const q = decoded(p, encoded(p, w, encoding), { dtype: "float32", shape: w.shape }, encoding);
    return p.matmul(matrix("float32", m, 96, -50, 100), q);
  });
  const products = [
    p.matmul(matrix("bfloat16", m, k, -9, 19), matrix("bfloat16", k, n, -9, 19)),
    p.matmul(bytes("int8", m, k), bytes("int8", k, n), "int32"),
    p.matmul(bytes("uint8", m, k), bytes("int8", k, n), "int32"),
  ];
  return makePlan(finished(p, [...products, ...quantized]), { fuse: false });
}

/** The bytes of all its results. */
export async function resultsOf(executable: Executable, device: Device): Promise<Buffer> {
  const { arenaBytes, resultBytes } = executable.plan;
  const [arena, ...results] = [arenaBytes, ...resultBytes].map((bytes) => device.allocate(bytes));
  try {
    await executable.run({ parameters: [], results, arena, signal: neverAborted });
    return Buffer.concat(
      await Promise.all(results.map((each, at) => each.read(0, resultBytes[at]))),
    );
  } finally {
    for (const buffer of [arena, ...results]) buffer.free();
  }
}
