/**
 * Brings a model into the one form that the rest of the importer knows. Functions are inlined, nodes
 * are in order and carry their opset, names are unique, and all constants are the main graph's.
 */

import { readFileSync } from "node:fs";
import { invalid, quote, StatusError } from "../../core/status.ts";
import {
  type AttributeProto,
  decodeModel,
  type FunctionProto,
  type GraphProto,
  type ModelProto,
  type NodeProto,
  type OperatorSetIdProto,
  type TensorProto,
} from "../messages.ts";
import {
  identities,
  labelOf,
  namesOf,
  opOf,
  partOf,
  qualified,
  renamed,
  separator,
  sorted,
} from "./nodes.ts";
import { importerOf } from "./ops/index.ts";

const [mostNodes, deepest] = [250_000, 32];

/** What the nodes that draw read. No file can give it, since it has no place among the inputs. */
export const randomKey = `${separator}key`;

export interface FlatModel {
  readonly graph: GraphProto;
  /** The initializers that were Constant nodes. */
  readonly literals: ReadonlySet<string>;
}

let standard: readonly FunctionProto[] | undefined;

/** The standard's own bodies, for the ops that have no record. `scripts/onnx-functions.py` writes them. */
function standardFunctions(): readonly FunctionProto[] {
  standard ??= decodeModel(
    readFileSync(new URL("standard-functions.onnx", import.meta.url)),
  ).functions;
  return standard;
}

const keyOf = (op: string, overload: string): string => `${op} ${overload}`;

function withArguments(nodes: readonly NodeProto[], given: readonly AttributeProto[]): NodeProto[] {
  const resolved = (each: AttributeProto): AttributeProto[] => {
    if (each.g) return [{ ...each, g: { ...each.g, node: withArguments(each.g.node, given) } }];
    if (!each.ref_attr_name) return [each];
    const found = given.find(({ name }) => name === each.ref_attr_name);
    return found ? [{ ...found, name: each.name }] : [];
  };
  return nodes.map((node) => ({ ...node, attribute: node.attribute.flatMap(resolved) }));
}

class Flattener {
  readonly initializers: TensorProto[] = [];
  readonly literals = new Set<string>();
  private readonly functions: ReadonlyMap<string, FunctionProto>;
  private count = 0;

  constructor(model: ModelProto) {
    this.functions = new Map(
      [...standardFunctions(), ...model.functions].map((each) => [
        keyOf(qualified(each.domain, each.name), each.overload),
        each,
      ]),
    );
  }

  graph(graph: GraphProto, opsets: readonly OperatorSetIdProto[], depth: number): GraphProto {
    if (depth > deepest)
      throw invalid(
        `graphs and functions can nest at most ${deepest} deep, and cannot call themselves`,
      );
    const [sparse] = graph.sparse_initializer;
    if (sparse)
      throw new StatusError(
        "UNIMPLEMENTED",
        `the sparse weight ${quote(sparse.values?.name)} is not supported`,
      );
    for (const each of graph.initializer) this.initializers.push(each);
    // Old files list their weights among their inputs too.
    const weights = new Set(namesOf(graph.initializer));
    const node = graph.node
      .filter(({ output }) => output.some(Boolean))
      .flatMap((each) => this.node(each, opsets, depth));
    return {
      ...graph,
      input: graph.input.filter(({ name }) => !weights.has(name)),
      initializer: [],
      node: sorted(node),
    };
  }

  private node(node: NodeProto, opsets: readonly OperatorSetIdProto[], depth: number): NodeProto[] {
    if (++this.count > mostNodes)
      throw new StatusError(
        "RESOURCE_EXHAUSTED",
        `a model can have at most ${mostNodes} nodes, with its functions written out`,
      );
    const [op, value] = [opOf(node), node.attribute[0]?.t];
    if (op === "Constant" && value) {
      this.initializers.push({ ...value, name: node.output[0] });
      this.literals.add(node.output[0]);
      return [];
    }
    const importer = importerOf(op);
    const body = !importer && this.functions.get(keyOf(op, node.overload));
    if (body) return this.inlined(node, body, opsets, depth);
    const version = opsets.find(
      ({ domain }) => qualified(domain, "") === qualified(node.domain, ""),
    )?.version;
    const inner = (each: AttributeProto): AttributeProto =>
      each.g
        ? { ...each, g: this.graph(renamed(each.g, partOf(node, each.name)), opsets, depth + 1) }
        : each;
    const input = importer?.draws ? [randomKey, ...node.input] : node.input;
    return [{ ...node, input, attribute: node.attribute.map(inner), opset: Number(version ?? 0) }];
  }

  private inlined(
    node: NodeProto,
    body: FunctionProto,
    opsets: readonly OperatorSetIdProto[],
    depth: number,
  ): NodeProto[] {
    const declared = [...body.attribute, ...namesOf(body.attribute_proto)];
    const stranger = node.attribute.find(({ name }) => !declared.includes(name));
    if (stranger)
      throw invalid(`${labelOf(node)} has an unknown attribute, ${quote(stranger.name)}`);
    const [input, output] = [body.input, body.output].map((names) =>
      names.map((name) => ({ name, type: null })),
    );
    const nodes = withArguments(body.node, [...node.attribute, ...body.attribute_proto]);
    const whole = { name: "", input, output, node: nodes, initializer: [], sparse_initializer: [] };
    const instance = renamed(
      whole,
      partOf(node, "body"),
      input.map((_, at) => node.input[at] ?? ""),
    );
    const flat = this.graph(instance, [...body.opset_import, ...opsets], depth + 1);
    return [...flat.node, ...identities(namesOf(flat.output), node.output)];
  }
}

export function flatten(model: ModelProto, main: GraphProto): FlatModel {
  const flattener = new Flattener(model);
  const graph = flattener.graph(main, model.opset_import, 0);
  return { graph: { ...graph, initializer: flattener.initializers }, literals: flattener.literals };
}
