/** Walks a graph of our ops, and gives each its ONNX form, or else those of its parts. */

import { isComplex } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { isKnown, type Shape } from "../../core/shape.ts";
import type { TensorSpec } from "../../core/spec.ts";
import { StatusError } from "../../core/status.ts";
import { type Attrs, type Graph, graphOfOp, type Signature } from "../../ir/graph.ts";
import { expansionOf } from "../../ops/expansion.ts";
import { findOp } from "../../ops/registry.ts";
import { prepare } from "../../ops/signature.ts";
import { specialize } from "../../ops/specialization.ts";
import type { Builder, Value } from "./builder.ts";
import type { Forms } from "./form.ts";
import { arrays } from "./forms/arrays.ts";
import { elementwise } from "./forms/elementwise.ts";
import { images } from "./forms/images.ts";
import { indexing } from "./forms/indexing.ts";
import { layers } from "./forms/layers.ts";
import { ordering } from "./forms/ordering.ts";
import { products } from "./forms/products.ts";
import { reductions } from "./forms/reductions.ts";
import { windows } from "./forms/windows.ts";
import { NoForm } from "./kernels.ts";
import { type Filler, unwrap } from "./open-sizes.ts";

const forms: Forms = {
  ...arrays,
  ...elementwise,
  ...images,
  ...indexing,
  ...layers,
  ...ordering,
  ...products,
  ...reductions,
  ...windows,
};

/** Where an op is met. */
interface Site {
  readonly g: Builder;
  /** The composed op that it is a part of, which is what a user would know it by. */
  readonly owner?: string;
  readonly fill?: Filler;
  /** The signatures that the gradients around it differentiate. */
  readonly rerun?: readonly number[];
}

type Values = readonly Value[];
type Structural = (site: Site, signature: Signature, inputs: Values) => Values;

const walk = (site: Site, graph: Graph, args: Values): Values =>
  graph.evaluate(args, ({ signature }, inputs) => translateOp(site, signature, inputs));

export const translate = (g: Builder, graph: Graph, args: Values): Values =>
  walk({ g }, graph, args);

/** A branch may exist to keep the other from sizes that it refuses. That one stays as traced. */
function fitted(graph: unknown, specs: readonly TensorSpec[], { defaultFloat }: Signature): Graph {
  try {
    return specialize(graph as Graph, specs, defaultFloat).graph;
  } catch (error) {
    if (error instanceof StatusError) return graph as Graph;
    throw error;
  }
}

const withSizes: Structural = (site, outer, inputs) => {
  const { signature, fill } = unwrap(site.g, outer, inputs);
  return translateOp({ ...site, fill }, signature, inputs.slice(0, signature.inputs.length));
};

/** As `graphOfOp` makes one. */
function isOneOp({ parameters, nodes, outputs }: Graph): boolean {
  if (nodes.length !== 1 || nodes[0].inputs.length !== parameters.length) return false;
  return [...nodes[0].inputs, ...outputs].every((edge, at) => edge === at);
}

/** The gradient of an op whose path or sizes a trace does not know. */
const vjp: Structural = (site, signature, inputs) => {
  const { g, rerun = [] } = site;
  const { sources, targets } = signature.attrs as Record<string, number[]>;
  const { nodes, parameters } = signature.attrs.function as Graph;
  const [args, seeds] = [inputs.slice(0, parameters.length), inputs.slice(parameters.length)];
  const through = (within: Site, graph: unknown, primals: Values, wanted: number[]): Values => {
    const [attrs, operands] = [
      { function: graph, sources: wanted, targets },
      [...primals, ...seeds],
    ];
    const parts = expansionOf(prepare(findOp("vjp"), attrs, operands, signature.defaultFloat));
    return walk(within, parts, operands);
  };
  if (!isOneOp(signature.attrs.function as Graph))
    return walk(site, expansionOf(signature), inputs);
  const [{ signature: forward }] = nodes;
  if (forward.op === "cond") {
    const [predicate, ...rest] = args;
    const wanted = sources.map((at) => at - 1);
    const branch = (graph: unknown) => () => through(site, graph, rest, wanted);
    return g.branch(predicate, branch(forward.attrs.if_true), branch(forward.attrs.if_false));
  }
  if (rerun.includes(forward.id)) throw new NoForm(`of ${forward.op}`);
  const within = { ...site, rerun: [...rerun, forward.id] };
  if (!findOp(forward.op).wraps) return walk(within, expansionOf(signature), inputs);
  const { signature: inner, fill } = unwrap(g, forward, args);
  const primals = inner.inputs.map(({ shape }, at) => ({ ...args[at], shape }));
  return through({ ...within, fill }, graphOfOp(inner), primals, sources);
};

const structural: Readonly<Record<string, Structural>> = {
  call: (site, signature, inputs) => walk(site, expansionOf(signature), inputs),
  with_sizes: withSizes,
  with_read_sizes: withSizes,
  vjp,
  cond(site, signature, [predicate, ...args]) {
    const branch = (graph: unknown) => () => walk(site, fitted(graph, args, signature), args);
    return site.g.branch(
      predicate,
      branch(signature.attrs.if_true),
      branch(signature.attrs.if_false),
    );
  },
  while_loop(site, signature, args) {
    const { attrs, outputs } = signature;
    const fixed = args.slice(outputs.length);
    const run = (graph: unknown, state: Values) =>
      walk(site, fitted(graph, [...outputs, ...fixed], signature), [...state, ...fixed]);
    return site.g.loop(
      args.slice(0, outputs.length),
      (state) => run(attrs.condition, state)[0],
      (state) => run(attrs.body, state),
      outputs.map(({ shape }) => shape),
    );
  },
};

function argsOf({ op, attrs, outputs }: Signature, inputs: Values, fill?: Filler): Attrs {
  const tensors = findOp(op).inputs.map(({ name, variadic }, at) => [
    name,
    variadic ? inputs.slice(at) : inputs[at],
  ]);
  const dtype = outputs[0]?.dtype;
  return { ...(fill?.(attrs) ?? attrs), ...Object.fromEntries(tensors), dtype, outputs };
}

function resultsOf(site: Site, signature: Signature, inputs: Values): Values {
  const { op, outputs } = signature;
  if (Object.hasOwn(structural, op)) return structural[op](site, signature, inputs);
  const form = Object.hasOwn(forms, op) ? forms[op] : undefined;
  if (findOp(op).unfold)
    throw new NoForm(op === "scan" ? "that is not unrolled" : "over unknown sizes");
  if (!form && !findOp(op).compose) throw new NoForm("");
  if ([...inputs, ...outputs].some(({ dtype }) => isComplex(dtype)))
    throw new NoForm("on complex numbers");
  // ONNX Runtime's rewrites take a size of 0 for "unchanged", so they must not meet one.
  if (outputs.every(({ shape }) => isKnown(shape) && shape.includes(0)))
    return outputs.map(({ dtype, shape }) =>
      site.g.constant(HostTensor.of(dtype, shape as Shape, [])),
    );
  const results = form?.(site.g, argsOf(signature, inputs, site.fill) as never);
  if (results) return [results].flat();
  return walk({ ...site, owner: site.owner ?? op }, expansionOf(signature), inputs);
}

function translateOp(site: Site, signature: Signature, given: Values): Values {
  const { op, outputs } = signature;
  const inputs = given.map((value, at) => ({ ...value, shape: signature.inputs[at].shape }));
  try {
    return resultsOf(site, signature, inputs).map((result, at) => ({
      ...site.g.cast(result, outputs[at].dtype),
      shape: outputs[at].shape,
    }));
  } catch (error) {
    if (!(error instanceof NoForm)) throw error;
    const name = site.owner ?? (op === "vjp" ? "the gradient" : op);
    return site.g.refuse(`${name} ${error.message}`.trim(), inputs, outputs);
  }
}
