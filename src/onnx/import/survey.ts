/** Finds all that keeps a model from loading, before any weight is read, so that one error lists it. */

import { asStatus, quote, StatusError } from "../../core/status.ts";
import type { GraphProto, NodeProto } from "../messages.ts";
import { randomKey } from "./flatten.ts";
import { allNodes, graphsIn, labelOf, namesOf, opOf, ownName, qualified } from "./nodes.ts";
import { importerOf } from "./ops/index.ts";
import { attributesOf, unsupported } from "./record.ts";
import { declaredSpec, hasNibbles, specOf } from "./tensors.ts";

export const [oldestOpset, newestOpset] = [7, 29];

const mostListed = 50;

/** These give the same for weights of 4 bits as for the bytes that those load as. */
const nibbleReaders = ["DequantizeLinear", "Cast", "com.microsoft.DequantizeLinear"];

function checkNode(node: NodeProto, nibbles: ReadonlySet<string>): void {
  const importer = importerOf(opOf(node));
  if (!importer) throw new StatusError("UNIMPLEMENTED", "it is not supported");
  const inputs = node.input.slice(0, importer.needs).filter(Boolean);
  if (inputs.length < importer.needs)
    throw new StatusError("INVALID_ARGUMENT", `needs ${importer.needs} inputs`);
  if (node.input.some((name) => nibbles.has(name)) && !nibbleReaders.includes(opOf(node)))
    throw unsupported("an input of 4 bits");
  if (
    ["Loop", "Scan"].includes(opOf(node)) &&
    [...allNodes([node])].some(({ input }) => input[0] === randomKey)
  )
    throw unsupported("a random draw in a loop");
  attributesOf(node, importer);
}

function requireDefined(graph: GraphProto, defined: Set<string>): void {
  const require = (name: string, reader: () => string): void => {
    if (name && !defined.has(name))
      throw new StatusError(
        "INVALID_ARGUMENT",
        `${reader()} is ${quote(ownName(name))}, which nothing gives`,
      );
  };
  for (const name of namesOf([...graph.input, ...graph.initializer])) defined.add(name);
  for (const node of graph.node) {
    for (const name of node.input) require(name, () => `an input of ${labelOf(node)}`);
    for (const inner of graphsIn(node)) requireDefined(inner, defined);
    for (const name of node.output) defined.add(name);
  }
  for (const name of namesOf(graph.output)) require(name, () => "an output");
}

export function requireSupported(graph: GraphProto): void {
  const problems = new Map<string, StatusError>();
  const check = (subject: string, body: () => unknown, kind = subject): void => {
    try {
      body();
    } catch (thrown) {
      const error = asStatus(thrown);
      if (!problems.has(kind + error.message))
        problems.set(kind + error.message, error.within(subject));
    }
  };
  const nibbles = new Set(namesOf(graph.initializer.filter(hasNibbles)));
  for (const node of allNodes(graph.node)) {
    check(`the op ${quote(opOf(node))}`, () => checkNode(node, nibbles));
    check(`opset ${node.opset}`, () => {
      if (!qualified(node.domain, "") && !(node.opset >= oldestOpset && node.opset <= newestOpset))
        throw new StatusError(
          "UNIMPLEMENTED",
          `only opsets ${oldestOpset} to ${newestOpset} are supported`,
        );
    });
  }
  for (const { name, type } of graph.input)
    check(`the input ${quote(name)}`, () => {
      if (!declaredSpec(type)) throw unsupported("an input that is not a tensor");
    });
  for (const { name, type } of graph.output)
    check(`the output ${quote(name)}`, () => declaredSpec(type));
  for (const weight of graph.initializer)
    check(`the weight ${quote(ownName(weight.name))}`, () => specOf(weight), "weight");
  const all = [...problems.values()];
  if (all.length > 0) throw listing(all);
  requireDefined(graph, new Set([randomKey]));
}

function listing(all: readonly StatusError[]): StatusError {
  const lines = all.slice(0, mostListed).map(({ message }) => `\n- ${message}`);
  const more = all.length > mostListed ? `\n- and ${all.length - mostListed} more` : "";
  const { code } = all.find((error) => error.code === "UNIMPLEMENTED") ?? all[0];
  return new StatusError(code, `the model cannot be loaded:${lines.join("")}${more}`);
}
