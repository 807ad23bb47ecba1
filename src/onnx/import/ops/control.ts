/** Branches and loops. What cannot be traced as one is written out, once a call has told which way it goes. */

import { allAxes } from "../../../core/shape.ts";
import { formatSpec } from "../../../core/spec.ts";
import { invalid, StatusError } from "../../../core/status.ts";
import { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import type { GraphProto, NodeProto } from "../../messages.ts";
import { applyFunctions, importing } from "../context.ts";
import { repeat, yes } from "../loops.ts";
import { identities, intAttribute, makeNode, namesOf, partOf, renamed } from "../nodes.ts";
import {
  asTensor,
  graph,
  type Importers,
  maybe,
  number,
  numbers,
  op,
  Replacement,
  type Site,
  unsupported,
  type Value,
  valueOp,
} from "../record.ts";
import { onlyNumberIn, reshaped, sizeOf, sizesIn } from "../sizes.ts";
import { Small, Undecided } from "../small.ts";
import { asSequence } from "./sequences.ts";

/** Nothing if tracing fails, as it may for a branch that is never taken, or for one that needs more facts. */
function attempt<T>(trace: () => T): T | undefined {
  try {
    return trace();
  } catch (error) {
    if (
      error instanceof Undecided ||
      (error instanceof StatusError && error.code !== "RESOURCE_EXHAUSTED")
    )
      return undefined;
    throw error;
  }
}

const constantNode = (name: string, value: number): NodeProto =>
  makeNode("Constant", [], [name], [intAttribute("value_int", value)]);

const branch = op(
  1,
  { then_branch: graph, else_branch: graph },
  ([condition], { then_branch, else_branch, node, call }) => {
    const traced = (body: GraphProto) => importing().inner([], () => call(body, []).map(asTensor));
    const both = () => {
      const [if_true, if_false] = [traced(then_branch), traced(else_branch)];
      // `cond` would hold one branch to a size that only the other has.
      const [a, b] = [if_true, if_false].map((f) => f.graph.outputSpecs().map(formatSpec).join());
      return a === b
        ? applyFunctions("cond", [reshaped(condition, [])], { if_true, if_false })
        : undefined;
    };
    const results = condition instanceof Small ? undefined : attempt(both);
    if (results) return results;
    const taken = onlyNumberIn(condition) ? then_branch : else_branch;
    return new Replacement([...taken.node, ...identities(namesOf(taken.output), node.output)]);
  },
);

/** A turn that waits for its condition is put off inside the turn before, with all the state so far. */
const [mostPeeledTurns, mostAwaitedTurns] = [4096, 256];

/**
 * One turn as nodes, and a Loop for the others. That one has the attribute `turn`, and takes the scans
 * so far as sequences, after its state.
 */
function peeled(
  [count, going, ...values]: readonly Value[],
  body: GraphProto,
  turn: number,
  { node }: Site,
): readonly Value[] | Replacement {
  const carried = body.input.length - 2;
  const most = !going || going instanceof Small ? mostPeeledTurns : mostAwaitedTurns;
  if (turn > most)
    throw unsupported(`a loop of over ${most} turns that changes ranks or sequences`);
  if (
    (count && turn >= onlyNumberIn(asTensor(count))) ||
    (going && !onlyNumberIn(asTensor(going)))
  ) {
    if (turn === 0 && body.output.length > carried + 1)
      throw unsupported("the scan of a loop that takes no turn here");
    return values.map((value, at) => (at < carried ? value : ops.stack(asSequence(value))));
  }
  const [prefix, [, , ...names]] = [partOf(node, `turn ${turn}`), node.input];
  const [index, one, holds] = ["index", "one", "holds"].map((part) => `${prefix} ${part}`);
  const instance = renamed(body, prefix, [index, holds, ...names.slice(0, carried)]);
  const [goesOn, ...state] = namesOf(instance.output);
  const logs = state.splice(carried).map((part, at) => {
    const [log, longer] = [names[carried + at], `${prefix} scan ${at}`];
    return log
      ? makeNode("SequenceInsert", [log, part], [longer])
      : makeNode("SequenceConstruct", [part], [longer]);
  });
  const attribute = [
    ...node.attribute.filter(({ name }) => name !== "turn"),
    intAttribute("turn", turn + 1),
  ];
  const rest = {
    ...node,
    attribute,
    input: [node.input[0], goesOn, ...state, ...logs.map(({ output }) => output[0])],
  };
  const setup = [
    constantNode(index, turn),
    constantNode(one, 1),
    makeNode("Equal", [one, one], [holds]),
  ];
  return new Replacement([...setup, ...instance.node, ...logs, rest]);
}

const loop = valueOp(0, { body: graph, turn: 0 }, (inputs, { body, turn, ...site }) => {
  const [count, going, ...state] = inputs;
  if (
    body.input.length < 2 ||
    body.output.length < body.input.length - 1 ||
    state.length < body.input.length - 2
  )
    throw invalid(
      "its body must take the turn, a condition and the state, and give a condition and the state",
    );
  const whole = () => {
    const results = repeat({
      count: count && sizesIn(asTensor(count))[0],
      going: going ? asTensor(going) : yes,
      state: state.map(asTensor),
      body(at, goes, values) {
        const [goesOn, ...scans] = site.call(body, [at, goes, ...values]).map(asTensor);
        return { going: goesOn, state: scans.splice(0, state.length), scans };
      },
    });
    return [...results.state, ...results.scans];
  };
  return (turn === 0 && attempt(whole)) || peeled(inputs, body, turn, site);
});

const scanAttrs = {
  ...{ body: graph, num_scan_inputs: number, directions: maybe(numbers) },
  ...{ scan_input_axes: maybe(numbers), scan_input_directions: maybe(numbers) },
  ...{ scan_output_axes: maybe(numbers), scan_output_directions: maybe(numbers) },
};

const turned = (x: Tensor, isBackward: number | undefined): Tensor =>
  isBackward ? ops.flip(x, { axis: [0] }) : x;

const scan = op(0, scanAttrs, (given, attrs) => {
  const once = (inputs: readonly Tensor[]): Tensor[] => {
    const carried = inputs.length - attrs.num_scan_inputs;
    if (carried < 0 || carried >= inputs.length || attrs.body.output.length < carried)
      throw invalid(
        `cannot scan ${attrs.num_scan_inputs} of ${inputs.length} inputs with this body`,
      );
    const series = inputs
      .slice(carried)
      .map((x, at) =>
        turned(
          ops.moveaxis(x, { source: [attrs.scan_input_axes?.[at] ?? 0], destination: [0] }),
          (attrs.scan_input_directions ?? attrs.directions)?.[at],
        ),
      );
    const { state, scans } = repeat({
      count: sizeOf(series[0], 0),
      state: inputs.slice(0, carried),
      body(turn, _, values) {
        const parts = attrs
          .call(attrs.body, [...values, ...series.map((x) => ops.take(x, turn, { axis: 0 }))])
          .map(asTensor);
        return { state: parts.splice(0, carried), scans: parts };
      },
    });
    const placed = scans.map((y, at) =>
      ops.moveaxis(turned(y, attrs.scan_output_directions?.[at]), {
        source: [0],
        destination: [attrs.scan_output_axes?.[at] ?? 0],
      }),
    );
    return [...state, ...placed];
  };
  if (attrs.opset >= 9) return once(given.map(asTensor));
  // Opset 8 scans each item of a batch.
  const [lengths, ...batched] = given;
  if (lengths) throw unsupported("sequence_lens");
  const body = (item: Tensor) => ({
    state: [],
    scans: once(batched.map((x) => ops.take(asTensor(x), item, { axis: 0 }))),
  });
  return repeat({ count: sizeOf(asTensor(batched[0]), 0), state: [], body }).scans;
});

export const control: Importers = {
  If: branch,
  Loop: loop,
  Scan: scan,
  SequenceMap: valueOp(1, { body: graph }, (inputs, { body, call }) => {
    const results = allAxes(asSequence(inputs[0]).length).map((at) =>
      call(
        body,
        inputs.map((value) => (value instanceof Tensor ? value : asSequence(value)[at])),
      ),
    );
    return body.output.map((_, at) => results.map((each) => asTensor(each[at])));
  }),
};
