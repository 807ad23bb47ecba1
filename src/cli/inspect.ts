/** `tensorwire inspect`: the tensors in a file, with no server. */

import { resolve } from "node:path";
import { Command } from "commander";
import { formatByteSize } from "../core/byte-size.ts";
import { isDType } from "../core/dtype.ts";
import { elementCount, formatShape } from "../core/shape.ts";
import { MemoryAccount } from "../runtime/memory-account.ts";
import { bufferBytes } from "../runtime/transfer.ts";
import { blaming, type Checkpoint } from "../storage/checkpoints/checkpoint.ts";
import { Job } from "../storage/checkpoints/job.ts";
import { openCheckpoint } from "../storage/checkpoints/open.ts";
import { StorageRoots } from "../storage/files/roots.ts";

/** A name comes from the file, and must not drive the terminal. */
const printable = (name: string): string =>
  name.replace(/\p{Cc}/gu, (x) => `\\x${x.charCodeAt(0).toString(16).padStart(2, "0")}`);

function tableOf({ uri, format, tensors }: Checkpoint): string {
  let [values, bytes] = [0, 0];
  const rows = [...tensors.values()].map(({ name, dtype, shape, encoding }) => {
    const size = isDType(dtype) ? bufferBytes({ dtype, shape, encoding }) : null;
    const kind = encoding?.quantization ? `${dtype} in ${encoding.quantization.bits} bits` : dtype;
    [values, bytes] = [values + elementCount(shape), bytes + (size ?? 0)];
    return [printable(name), kind, formatShape(shape), size === null ? "" : formatByteSize(size)];
  });
  const widths = [0, 1, 2, 3].map((at) => rows.reduce((x, row) => Math.max(x, row[at].length), 0));
  const lines = rows.map((row) =>
    row
      .map((cell, at) => cell.padEnd(Math.min(widths[at], 100)))
      .join("  ")
      .trimEnd(),
  );
  const counts = `${rows.length} tensor${rows.length === 1 ? "" : "s"}, ${values.toLocaleString("en")} values`;
  return [...lines, `${printable(uri)} (${format}): ${counts}, ${formatByteSize(bytes)}`].join(
    "\n",
  );
}

async function inspect(given: string, { json }: { readonly json?: boolean }): Promise<void> {
  const [, host, path, query = ""] = /^(\w+:\/\/[^/?]*)([^?]*)(\?.*)?$/s.exec(given) ?? [];
  const [root, uri] = host ? [`${host}/${query}`, host + path] : ["file:///", resolve(given)];
  const volume = new StorageRoots([root]).volumeOf(null, new MemoryAccount("memory", Infinity));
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
    .description("list the tensors in a checkpoint")
    .argument("<path>", "a file, a TensorFlow prefix or a folder, or an s3:// or https:// URI")
    .option("--json", "print JSON")
    .action(inspect);
}
