/** A graph as Graphviz's DOT, and as a picture. */

import { once } from "node:events";
import { Worker } from "node:worker_threads";
import type { HostTensor } from "../core/host-tensor.ts";
import { formatSpec } from "../core/spec.ts";
import { StatusError } from "../core/status.ts";
import { Graph, type GraphNode } from "../ir/graph.ts";
import { findOp } from "../ops/registry.ts";

/** Laying out more would take long, and nobody could read it. */
const mostDrawnNodes = 1000;
const layoutSeconds = 20;

const quoted = (lines: readonly string[]): string =>
  `"${lines.map((line) => line.replace(/["\\]/g, "\\$&")).join("\\n")}"`;

function scalarIn({ signature: { op, attrs } }: GraphNode): HostTensor | undefined {
  const value = findOp(op).staticValue?.(attrs);
  return typeof value === "object" && value.shape.length === 0 ? value : undefined;
}

function scalarText(scalar: HostTensor): string {
  const [value] = scalar.values();
  if (typeof value === "object") return `${value.re}+${value.im}j`;
  return `${typeof value === "number" ? Number(value.toPrecision(6)) : value}`;
}

/** `names` are those of the first parameters. A scalar constant is written in the node that uses it. */
export function toDot(graph: Graph, names: readonly string[]): string {
  const lines: string[] = [];
  const draw = (id: string, label: readonly string[], style = "") => {
    lines.push(`${id} [label=${quoted(label)}${style}]`);
    return id;
  };
  const terminal = ', style="rounded,filled", fillcolor="#e3edf9"';
  const sources: (string | HostTensor)[] = graph.parameters.map((spec, at) =>
    draw(`p${at}`, [names[at] ?? "captured", formatSpec(spec)], terminal),
  );
  const connect = (inputs: readonly (string | HostTensor | null)[], id: string) => {
    for (const input of inputs) if (typeof input === "string") lines.push(`${input} -> ${id}`);
  };
  let drawn = 0;
  const results = graph.evaluate<string | HostTensor | null>(sources, (node, inputs, at) => {
    const { op, attrs, outputs } = node.signature;
    const scalar = scalarIn(node);
    if (scalar) return [scalar];
    if (++drawn > mostDrawnNodes) return outputs.map(() => null);
    const operands = inputs.map((x) => (x === null || typeof x === "string" ? "·" : scalarText(x)));
    const called = Object.values(attrs).filter((value) => value instanceof Graph);
    const id = draw(`n${at}`, [
      operands.some((text) => text !== "·") ? `${op}(${operands.join(", ")})` : op,
      ...called.map(({ nodes }) => `a function of ${nodes.length} ops`),
      ...outputs.slice(0, 4).map(formatSpec),
    ]);
    connect(inputs, id);
    return outputs.map(() => id);
  });
  for (const [at, result] of results.entries())
    connect([result], draw(`r${at}`, [`result ${at}`], terminal));
  if (drawn > mostDrawnNodes)
    draw("more", [`and ${drawn - mostDrawnNodes} more ops`], ", shape=note");
  const style = 'node [shape=box, style=rounded, fontname="Helvetica", fontsize=10, height=0.3]';
  return ["digraph {", ...["ranksep=0.3", style, ...lines].map((line) => `  ${line}`), "}\n"].join(
    "\n",
  );
}

const layoutScript = `
  const { parentPort, workerData: { library, dot } } = require("node:worker_threads");
  import(library).then(({ instance }) => instance())
    .then((viz) => parentPort.postMessage(viz.renderString(dot, { format: "svg" })));`;

let lastLayout: Promise<unknown> = Promise.resolve();

/** On a thread of its own, and one at a time, since a layout cannot be paused. */
export function toSvg(dot: string): Promise<string> {
  const layout = lastLayout.then(async () => {
    const workerData = { library: import.meta.resolve("@viz-js/viz"), dot };
    const worker = new Worker(layoutScript, { eval: true, workerData, execArgv: [] });
    const signal = AbortSignal.timeout(layoutSeconds * 1000);
    try {
      return (await once(worker, "message", { signal }))[0] as string;
    } catch (error) {
      if (!signal.aborted) throw error;
      const message = `the graph took over ${layoutSeconds} s to lay out; draw its DOT text yourself`;
      throw new StatusError("DEADLINE_EXCEEDED", message);
    } finally {
      await worker.terminate();
    }
  });
  lastLayout = layout.catch(() => {});
  return layout;
}
