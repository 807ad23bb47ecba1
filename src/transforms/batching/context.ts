/** Runs ops on one example as ops on the whole batch, in the context that it wraps. */

import { expand } from "../../autodiff/expand.ts";
import type { DType } from "../../core/dtype.ts";
import type { Scalar } from "../../core/scalar.ts";
import { allAxes, isKnown } from "../../core/shape.ts";
import { attributed, invalid } from "../../core/status.ts";
import { type Graph, graphsOf, type Signature } from "../../ir/graph.ts";
import { apply } from "../../ops/apply.ts";
import {
  type Context,
  currentScope,
  type Placing,
  runIn,
  type Tensor,
  temporary,
  type Variable,
} from "../../ops/context.ts";
import { castTo, replay, stack, sum, unstack, zeros, zerosLike } from "../../ops/index.ts";
import { onDevice } from "../../ops/placement.ts";
import { findOp, needsMeasuring } from "../../ops/registry.ts";
import { draws } from "../../ops/variation.ts";
import { graphOf, knownRank, Undecided } from "../transform.ts";
import {
  assignedError,
  Batch,
  Batched,
  type Call,
  isBatched,
  isRandomState,
  measuredError,
  unwrapped,
} from "./batch.ts";
import { lendsShape, mixedRules, rules } from "./rules/index.ts";

/** An op with no rule is written out once for each. */
const mostLoopedExamples = 4096;

/** A shared tensor with the spec of one example, whose values are never needed. */
function standIn({ dtype, shape, whole }: Batched): Tensor {
  if (isKnown(shape)) return zeros({ shape, dtype });
  return castTo(sum(zerosLike(whole), { axis: [0] }), dtype);
}

function looped({ inputs, outputs, batch, again }: Call): Tensor[] {
  if (batch.count > mostLoopedExamples)
    throw invalid(`runs once for each example, and so for at most ${mostLoopedExamples}`);
  const examples = inputs.map((x) => (isBatched(x) ? unstack(x.whole) : null));
  const results = allAxes(batch.count).map((example) =>
    again(inputs.map((x, at) => examples[at]?.[example] ?? x)),
  );
  return outputs.map((_, at) => stack(results.map((each) => each[at])));
}

export class BatchingContext extends Batch implements Context {
  constructor(
    private readonly inner: Context,
    examples: number | Batched,
    /** The function that is being mapped. */
    private readonly graph?: Graph,
  ) {
    super(examples);
  }

  get defaultFloat(): DType {
    return this.inner.defaultFloat;
  }

  get placing(): Placing | undefined {
    return this.inner.placing;
  }

  evaluate(graph: Graph, args: readonly Tensor[]): Tensor[] {
    return temporary(runIn(this, currentScope().origin, () => replay(graph, args)));
  }

  within(context: Context, args: readonly Tensor[]): Batch {
    return new BatchingContext(context, this.size ?? args.find(isBatched) ?? this.count);
  }

  execute(signature: Signature, given: readonly Tensor[], origin?: string): Tensor[] {
    return runIn(onDevice(this.inner, signature.device), origin, () => {
      const inputs = given.map((x, at) =>
        isBatched(x) && lendsShape(signature, at) ? standIn(x) : x,
      );
      const hasStream = inputs.some((x) => this.kindOf(x) === "stream");
      if (!inputs.some(isBatched) && !(hasStream && draws(signature)))
        return temporary(this.inner.execute(signature, inputs, origin)).map((y) =>
          hasStream && isRandomState(y) ? this.wrap(y, "stream") : y,
        );
      try {
        return this.batched(signature, inputs, origin);
      } catch (error) {
        const [first, second] = this.graph?.nodes ?? [];
        const isAllThereIs = !second && first?.signature.id === signature.id;
        if (!(error instanceof Undecided) || isAllThereIs) throw error;
        return this.putOff(signature, inputs, hasStream);
      }
    });
  }

  scalar(value: Scalar, dtype: DType): Tensor {
    return this.inner.scalar(value, dtype);
  }

  read(variable: Variable): Tensor {
    return this.inner.read(variable);
  }

  assign(variable: Variable, value: Tensor): void {
    if (isBatched(value)) throw assignedError();
    this.inner.assign(variable, value);
  }

  private batched(signature: Signature, inputs: readonly Tensor[], origin?: string): Tensor[] {
    const { op: name, attrs, outputs } = signature;
    const op = findOp(name);
    inputs.forEach(knownRank);
    const again: Call["again"] = (operands, changed) =>
      apply(op, operands, { ...attrs, ...changed });
    const call: Call = { op: name, attrs, outputs, inputs, batch: this, again };
    const mixed = mixedRules.get(name)?.(call);
    if (mixed) return mixed;
    const wholes = this.ofNoExamples(signature) ?? rules.get(name)?.(call);
    if (wholes) return [wholes].flat().map((whole) => new Batched(whole));
    attributed((op.wraps?.(attrs) ?? op).name, () => {
      if (op.hasEffects) throw invalid("cannot be mapped; run it on the whole batch");
      if (needsMeasuring(op, attrs) || (op.wraps && op.interpret)) throw measuredError();
    });
    // These are waiting for sizes themselves.
    if (op.wraps || op.unfold)
      for (const { shape } of inputs) if (!isKnown(shape)) throw new Undecided();
    const parts = expand(this, signature, inputs, origin);
    if (parts) return temporary(parts);
    return attributed(name, () => looped(call)).map((whole) => new Batched(whole));
  }

  /** So that no rule has to cope with an empty batch. */
  private ofNoExamples(signature: Signature): Tensor[] | null {
    if (this.size !== 0 || draws(signature) || graphsOf(signature).length > 0) return null;
    const empty = signature.outputs.flatMap(({ dtype, shape }) =>
      isKnown(shape) ? [zeros({ shape: [0, ...shape], dtype })] : [],
    );
    return empty.length === signature.outputs.length ? empty : null;
  }

  /** A `vmap` of this op alone, which is taken up again when the sizes are known. */
  private putOff(signature: Signature, inputs: readonly Tensor[], hasStream: boolean): Tensor[] {
    // The examples' numbers come last, since a draw may have no other input to count them by.
    const args = [...inputs, new Batched(this.numbers())];
    const kinds = signature.outputs.map((y) =>
      hasStream && isRandomState(y) ? "stream" : "batched",
    );
    const attrs = {
      function: graphOf(args, (given) =>
        currentScope().context.execute(signature, given.slice(0, -1)),
      ),
      in_axes: args.map((x) => (isBatched(x) ? 0 : null)),
      out_axes: kinds.map((kind) => (kind === "batched" ? 0 : null)),
      streams: allAxes(args.length).filter((at) => this.kindOf(args[at]) === "stream"),
    };
    return apply(findOp("vmap"), args.map(unwrapped), attrs).map((y, at) =>
      this.wrap(y, kinds[at]),
    );
  }
}
