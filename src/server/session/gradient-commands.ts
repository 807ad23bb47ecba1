/** The commands of tapes and forward accumulators. */

import { Accumulator } from "../../autodiff/accumulator.ts";
import { Tape } from "../../autodiff/tape.ts";
import { releaseAll } from "../../core/counted.ts";
import { invalid } from "../../core/status.ts";
import * as attr from "../../ops/attrs.ts";
import { Tensor, Variable } from "../../ops/context.ts";
import { decodeFields, decodeList } from "../wire/tensors.ts";
import { type Command, commandsOf, lengthOf, makingOne, option } from "./command.ts";
import type { SessionState } from "./state.ts";

function listedTwice(sources: readonly (Tensor | Variable | null)[]): Variable[] {
  const seen = new Set<Variable>();
  return sources.filter(
    (source): source is Variable =>
      source instanceof Variable && seen.size === seen.add(source).size,
  );
}

const lostGradient = () =>
  invalid(
    "grad: the function reads a variable directly and ignores the argument that stands for it, " +
      "so its gradient would be lost; use the argument, or a GradientTape",
  );

function gradient(
  session: SessionState,
  [firstId, tapeId, targets, sources, given]: readonly unknown[],
): (true | string)[] {
  const { objects, contexts } = session;
  const options = decodeFields(given ?? {}, "the options of gradient");
  const tensors = (ids: unknown, subject: string) =>
    decodeList(ids, subject).map((id) => objects.get(id, Tensor));
  const seeds = options.output_gradients ?? decodeList(targets, "targets").map(() => null);
  const request = {
    targets: tensors(targets, "targets"),
    sources: decodeList(sources, "sources").map((id) => objects.tensorOrVariable(id)),
    outputGradients: decodeList(seeds, "output_gradients").map((id) =>
      id === null ? null : objects.get(id, Tensor),
    ),
    unconnected: option(options, "unconnected", attr.choice(["none", "zero"], ""), "none"),
  };
  if (request.outputGradients.length !== request.targets.length) {
    throw invalid(
      `gradient: needs ${request.targets.length} output gradients, got ${request.outputGradients.length}`,
    );
  }
  objects.requireFree(firstId, request.sources.length);
  const tape = objects.get(tapeId, Tape);
  session.admit(1);
  const explain = tape.explainer();
  const originals = decodeList(options.copies_of ?? [], "copies_of").map((id) =>
    id === null ? null : objects.get(id, Variable),
  );
  // A function that reads a variable itself, in place of its copy, would get a quiet zero.
  const direct = originals.filter((each): each is Variable => each !== null && tape.hasRead(each));
  const all = [...request.sources, ...direct];
  const unconnected = new Set<Tensor | Variable>();
  const gradients = tape.gradient(
    contexts.current,
    { ...request, sources: all, onUnconnected: (source) => unconnected.add(source) },
    session.takeOrigin(),
  );
  releaseAll(gradients.splice(request.sources.length));
  const isLost = (original: Variable | null, at: number) =>
    direct.some((each) => each === original && !unconnected.has(each)) && unconnected.has(all[at]);
  if (originals.some(isLost)) {
    releaseAll(gradients);
    throw lostGradient();
  }
  objects.bind(firstId, gradients);
  for (const variable of listedTwice(request.sources)) variable.gradientsAreWhole = true;
  for (const variable of listedTwice(originals)) variable.gradientsAreWhole = false;
  return gradients.map((found, at) => found !== null || explain(request.sources[at]));
}

export const gradientCommands: Readonly<Record<string, Command>> = {
  gradient: { run: gradient, makes: ([, , , sources]) => lengthOf(sources) },

  tape: makingOne(({ objects }, [id, given]) => {
    const options = decodeFields(given ?? {}, "the options of a tape");
    const flag = (name: string) => option(options, name, attr.bool(), false);
    objects.bind(id, [
      new Tape({ persistent: flag("persistent"), defaultZeros: flag("default_zeros") }),
    ]);
  }),

  accumulator: makingOne(({ objects }, [id]) => objects.bind(id, [new Accumulator()])),

  ...commandsOf({
    enter({ objects, contexts }, [id]) {
      contexts.enter(objects.recorder(id));
    },

    exit({ objects, contexts }, [id]) {
      contexts.exit(objects.recorder(id));
    },

    watch_tangent({ objects, contexts }, [id, primal, tangent]) {
      objects
        .get(id, Accumulator)
        .watch(contexts.current, objects.tensorOrVariable(primal), objects.get(tangent, Tensor));
      return true;
    },

    tangents({ objects, contexts }, [firstId, id, primals]) {
      const given = decodeList(primals, "primals").map((primal) =>
        objects.tensorOrVariable(primal),
      );
      const tangents = objects.get(id, Accumulator).read(contexts.current, given);
      objects.bind(firstId, tangents);
      return tangents.map((tangent) => tangent !== null);
    },

    watch({ objects }, [tape, ...ids]) {
      for (const id of ids) {
        const source = objects.tensorOrVariable(id);
        if (source instanceof Tensor) objects.get(tape, Tape).watch(source);
      }
    },

    is_followed: ({ objects, contexts }, [id]) => contexts.follows(objects.tensorOrVariable(id)),
  }),
};
