/** Traces the nodes of a flat model, one record after another. */

import { invalid, quote, StatusError } from "../../core/status.ts";
import type { GraphProto, NodeProto } from "../messages.ts";
import type { ImportContext } from "./context.ts";
import { labelOf, namesOf, opOf, ownName } from "./nodes.ts";
import { importerOf } from "./ops/index.ts";
import { attributesOf, Replacement, unsupported, type Value } from "./record.ts";
import { Undecided } from "./small.ts";

/** Unrolled loops multiply nodes. Those of inner graphs are traced with no pause for other sessions. */
const [mostNodes, mostInnerNodes] = [500_000, 50_000];

export class Tracer {
  /** Names are unique, so one map serves the inner graphs too. */
  readonly values = new Map<string, Value>();
  private nodes = 0;
  private limit = mostNodes;

  constructor(readonly context: ImportContext) {}

  named(name: string): Value {
    if (name && !this.values.has(name)) throw invalid(`nothing gives ${quote(ownName(name))}`);
    return this.values.get(name);
  }

  /** Stops at the first node that is undecided, and gives it with those that follow. */
  async trace(
    nodes: readonly NodeProto[],
    pause: () => Promise<void>,
  ): Promise<[rest: NodeProto[], why: Undecided] | undefined> {
    const stack = nodes.toReversed();
    while (stack.length > 0) {
      this.limit = Math.min(mostNodes, this.nodes + mostInnerNodes);
      try {
        this.context.run(() => this.step(stack));
      } catch (error) {
        if (error instanceof Undecided) return [stack.reverse(), error];
        throw error;
      }
      await pause();
    }
    return undefined;
  }

  /** Traces the node on top of the stack, and takes it off. */
  private step(stack: NodeProto[]): void {
    const node = stack[stack.length - 1];
    if (++this.nodes > this.limit)
      throw new StatusError(
        "RESOURCE_EXHAUSTED",
        "the model has too many nodes once its loops are written out",
      );
    let results: readonly Value[] | Replacement;
    try {
      results = this.convert(node);
    } catch (error) {
      throw error instanceof StatusError ? error.within(labelOf(node)) : error;
    }
    stack.pop();
    if (results instanceof Replacement)
      for (const each of results.nodes.toReversed()) stack.push(each);
    else
      for (const [at, name] of node.output.entries()) if (name) this.values.set(name, results[at]);
  }

  private convert(node: NodeProto): readonly Value[] | Replacement {
    const importer = importerOf(opOf(node));
    if (!importer) throw unsupported("it");
    const inputs = node.input.map((name) => this.named(name));
    if (inputs.length < importer.needs) throw invalid(`needs ${importer.needs} inputs`);
    const site = { node, opset: node.opset, call: this.call.bind(this) };
    const results = importer.convert(inputs, { ...attributesOf(node, importer), ...site });
    if (results instanceof Replacement || !node.output.slice(results.length).some(Boolean))
      return results;
    throw unsupported(`an output past the first ${results.length}`);
  }

  private call(graph: GraphProto, args: readonly Value[]): Value[] {
    if (args.length !== graph.input.length)
      throw invalid(`its graph needs ${args.length} inputs, but has ${graph.input.length}`);
    for (const [at, name] of namesOf(graph.input).entries()) this.values.set(name, args[at]);
    for (const stack = graph.node.toReversed(); stack.length > 0; ) this.step(stack);
    return namesOf(graph.output).map((name) => this.named(name));
  }
}
