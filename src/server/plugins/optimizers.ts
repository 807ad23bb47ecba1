/** Turns a plugin's graph optimizer into a pass. */

import { quote, StatusError } from "../../core/status.ts";
import { deviceTypes } from "../../devices/backends.ts";
import { Edge, type EditableGraph, type Node } from "../../graph/editable-graph.ts";
import { type OutsidePass, passNames } from "../../graph/optimizer.ts";
import { type Evaluator, GraphProperties } from "../../graph/properties.ts";
import { apply, type Operand } from "../../ops/apply.ts";
import { findOp } from "../../ops/registry.ts";
import type { AddOp, GraphOptimizer, PluginGraph } from "./api.ts";

const add: AddOp = (op, inputs, attrs = {}) =>
  apply(findOp(op), inputs as Operand[], attrs) as Edge[];

/** Plugins are plain JavaScript, where `matches && add(...)` is a natural way to keep a node. */
function replacementFrom(given: unknown): Edge[] | undefined {
  if (!given) return undefined;
  const edges = [given].flat();
  if (edges.every((edge) => edge instanceof Edge)) return edges;
  // Left unhandled, its rejection would end the server.
  if (given instanceof Promise) given.catch(() => {});
  throw new Error("the function given to rewrite must return edges or nothing, and not be async");
}

function forPlugin(graph: EditableGraph, evaluator: Evaluator): PluginGraph {
  return {
    feeds: [...graph.feeds],
    fetches: [...graph.fetches],
    get nodes() {
      // A plugin may well call `reverse` or `sort` on it.
      return [...graph.nodes];
    },
    isPreserved: (node) => graph.isPreserved(node as Node),
    async properties({ evaluate = false } = {}) {
      const properties = await GraphProperties.infer(graph, evaluate ? evaluator : undefined);
      return {
        of(edge) {
          const { dtype, shape, value } = properties.of(edge as Edge);
          return { dtype, shape, values: value?.values() };
        },
      };
    },
    rewrite: (visit) => graph.rewrite((node) => replacementFrom(visit(node, add))),
  };
}

export function checkOptimizer({
  deviceType,
  optimize,
  disable = [],
}: GraphOptimizer<unknown>): void {
  if (typeof deviceType !== "string" || typeof optimize !== "function") {
    const message = "an optimizer needs a deviceType and an optimize function";
    throw new StatusError("FAILED_PRECONDITION", message);
  }
  if (!deviceTypes.includes(deviceType.toUpperCase())) {
    const message = `no device has the type ${quote(deviceType)}; the types are ${deviceTypes.join(", ")}`;
    throw new StatusError("NOT_FOUND", message);
  }
  for (const name of disable) {
    if (passNames.includes(name)) continue;
    const message = `no pass is named ${quote(name)}; the passes are ${passNames.join(", ")}`;
    throw new StatusError("NOT_FOUND", message);
  }
}

export function asPass<State>(
  name: string,
  optimizer: GraphOptimizer<State>,
  state: State,
): OutsidePass {
  return {
    name,
    deviceType: optimizer.deviceType.toUpperCase(),
    disables: optimizer.disable ?? [],
    run: (graph, evaluate) => optimizer.optimize(forPlugin(graph, evaluate), state),
  };
}
