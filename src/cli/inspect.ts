/** `tensorwire inspect`: the tensors in a file or an ONNX model, with no server. */

import { Command } from "commander";
import { formatByteSize } from "../core/byte-size.ts";
import { isDType } from "../core/dtype.ts";
import { elementCount, formatShape } from "../core/shape.ts";
import { bufferBytes } from "../runtime/transfer.ts";
import { blaming, type Checkpoint } from "../storage/checkpoints/checkpoint.ts";
import { Job } from "../storage/checkpoints/job.ts";
import { openCheckpoint } from "../storage/checkpoints/open.ts";
import { volumeAround } from "../storage/files/roots.ts";
import { aligned, printable } from "./tables.ts";

function tableOf({ uri, format, tensors }: Checkpoint): string {
  let [values, bytes] = [0, 0];
  const rows = [...tensors.values()].map(({ name, dtype, shape, encoding }) => {
    const size = isDType(dtype) ? bufferBytes({ dtype, shape, encoding }) : null;
    const kind = encoding?.quantization ? `${dtype} in ${encoding.quantization.bits} bits` : dtype;
    [values, bytes] = [values + elementCount(shape), bytes + (size ?? 0)];
    return [printable(name), kind, formatShape(shape), size === null ? "" : formatByteSize(size)];
  });
  const lines = aligned(rows);
  const counts = `${rows.length} tensor${rows.length === 1 ? "" : "s"}, ${values.toLocaleString("en")} values`;
  return [...lines, `${printable(uri)} (${format}): ${counts}, ${formatByteSize(bytes)}`].join(
    "\n",
  );
}

async function inspect(given: string, { json }: { readonly json?: boolean }): Promise<void> {
  const [volume, uri] = volumeAround(given);
  if (/\.onnx$/i.test(uri))
    return (await import("./inspect-onnx.ts")).inspectOnnx(volume, uri, json);
  const job = new Job();
  const checkpoint = await openCheckpoint(volume, uri, job);
  try {
    const stored = [...checkpoint.tensors.values()];
    const tensors = stored.map(({ name, dtype, shape }) => ({ name, dtype, shape }));
    const listing = {
      uri: checkpoint.uri,
      format: checkpoint.format,
      metadata: checkpoint.metadata,
      tensors,
    };
    console.log(json ? JSON.stringify(listing) : tableOf(checkpoint));
    for (const tensor of stored) await tensor.check?.(job).catch(blaming(tensor.uri, tensor.name));
  } finally {
    await checkpoint.close();
  }
}

export function inspectCommand(): Command {
  return new Command("inspect")
    .description("list the tensors in a checkpoint, or describe an ONNX model")
    .argument(
      "<path>",
      "a file, a TensorFlow prefix or a folder, or an s3://, hf:// or https:// URI",
    )
    .option("--json", "print JSON")
    .action(inspect);
}
