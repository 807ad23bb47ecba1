/** A profile as people read it: a table in text and in HTML, and a timeline. */

import type { ProfileReport } from "../../runtime/profile.ts";

const columns = ["ms", "%", "calls", "GFLOPS", "GB/s", "device", "kernel", "ops"];
const numberColumns = 5;

const milliseconds = (seconds: number): string => (seconds * 1e3).toFixed(3);

const escaped = (text: string): string => text.replace(/[&<>]/g, (x) => `&#${x.charCodeAt(0)};`);

function asText(rows: readonly string[][], caption: string): string {
  const all = [columns, ...rows];
  const widths = columns.map((_, at) => Math.max(...all.map((row) => row[at].length)));
  const padded = (cell: string, at: number) =>
    at < numberColumns ? cell.padStart(widths[at]) : cell.padEnd(widths[at]);
  return [...all.map((row) => row.map(padded).join("  ").trimEnd()), caption].join("\n");
}

function asHtml(rows: readonly string[][], caption: string): string {
  const line = (tag: string, row: readonly string[]) =>
    `<tr>${row.map((cell) => `<${tag}>${escaped(cell)}</${tag}>`).join("")}</tr>`;
  const body = rows.map((row) => line("td", row)).join("");
  return `<table><caption>${caption}</caption>${line("th", columns)}${body}</table>`;
}

/** In the Trace Event format, with a track for each device. */
function timeline({ kernels, events }: ProfileReport): string {
  const devices = [...new Set(kernels.map(({ device }) => device))].sort();
  const tracks = devices.map((name, at) =>
    JSON.stringify({ ph: "M", name: "thread_name", pid: 1, tid: at + 1, args: { name } }),
  );
  // A kernel's part is written once, and left open for the times of each run.
  const heads = kernels.map(({ name, device, ops, operations, bytes }) => {
    const tid = devices.indexOf(device) + 1;
    return JSON.stringify({ ph: "X", name, pid: 1, tid, args: { ops, operations, bytes } }).slice(
      0,
      -1,
    );
  });
  const spans = events.map(
    ([at, start, seconds]) => `${heads[at]},"ts":${start * 1e6},"dur":${seconds * 1e6}}`,
  );
  return `{"traceEvents":[${tracks.concat(spans)}]}`;
}

export function profileViews(report: ProfileReport): object {
  const { seconds, dropped } = report;
  const kernels = report.kernels
    .map(({ name, ops, device, calls, seconds, operations, bytes }) => {
      const rate = (each: number) => (seconds ? (each * calls) / seconds / 1e9 : 0);
      const rates = { gflops: rate(operations), gb_per_second: rate(bytes) };
      return {
        name,
        ops,
        device,
        calls,
        seconds,
        operations: BigInt(Math.round(operations)),
        bytes: BigInt(Math.round(bytes)),
        ...rates,
      };
    })
    .sort((a, b) => b.seconds - a.seconds);
  const busy = kernels.reduce((sum, kernel) => sum + kernel.seconds, 0);
  const rows = kernels.map((kernel) => [
    milliseconds(kernel.seconds),
    ((100 * kernel.seconds) / (busy || 1)).toFixed(1),
    `${kernel.calls}`,
    kernel.gflops.toFixed(1),
    kernel.gb_per_second.toFixed(1),
    kernel.device.replace(/^.*device:/, ""),
    kernel.name,
    kernel.ops.join(" "),
  ]);
  const cut = dropped ? `; the trace lacks the last ${dropped} runs` : "";
  const caption = `${milliseconds(busy)} ms in kernels, of ${milliseconds(seconds)} ms${cut}`;
  return {
    seconds,
    kernels,
    text: asText(rows, caption),
    html: asHtml(rows, caption),
    trace: timeline(report),
  };
}
