/** The commands of optimisers. */

import { asStatus, attributed, invalid, quote, StatusError } from "../../core/status.ts";
import * as attr from "../../ops/attrs.ts";
import { runIn, Tensor, Variable } from "../../ops/context.ts";
import { castTo } from "../../ops/table/arrays/structure.ts";
import { Optimizer } from "../../optim/optimizer.ts";
import { parseSchedule } from "../../optim/schedules.ts";
import { decodeSettings, ruleName } from "../wire/optimizer-settings.ts";
import { decodeList } from "../wire/tensors.ts";
import { type Command, lengthOf, makingOne } from "./command.ts";
import { noteOrigin } from "./origins.ts";
import type { SessionState } from "./state.ts";

/** About how many ops a step takes for each variable of the state. */
const opsPerVariable = 4;

function named<T>(pairs: unknown, find: (id: unknown) => T): [string, T][] {
  return decodeList(pairs, "the entries").map((pair) => {
    const [name, id] = decodeList(pair, "an entry");
    return [attr.string().parse(name), find(id)];
  });
}

/** A function that lacks one of its assignments must never be made. */
function assigning(session: SessionState, id: unknown, assign: (optimizer: Optimizer) => void) {
  try {
    const optimizer = session.objects.get(id, Optimizer);
    session.admit(opsPerVariable * optimizer.state.size);
    assign(optimizer);
  } catch (error) {
    session.contexts.failTrace(asStatus(error));
    throw error;
  }
  return true;
}

export const optimizerCommands: Readonly<Record<string, Command>> = {
  optimizer: {
    makes: () => 2,
    run({ objects, contexts, eager }, args) {
      const [first, name, parameters, given] = args;
      if (contexts.isTracing) {
        const message = "an optimiser cannot be made while tracing; make it outside the function";
        throw new StatusError("FAILED_PRECONDITION", message);
      }
      const kind = attributed("optimizer", () => ruleName.parse(name));
      const operands = new Map<unknown, Variable>();
      const variables = named(parameters, (id) => {
        operands.set(id, objects.get(id, Variable));
        return operands.get(id) as Variable;
      });
      const optimizer = attributed(
        kind,
        () => new Optimizer(eager, decodeSettings(kind, given), variables),
      );
      noteOrigin(optimizer, ["optimizer", ...args], operands);
      objects.bind(first, [optimizer, optimizer.lr.retain()]);
      return [...optimizer.state].map(([name, entry]) => ({
        name,
        dtype: entry.dtype,
        shape: optimizer.shapeOf(entry),
        device: entry.device,
      }));
    },
  },

  step: {
    run(session, [id, gradients]) {
      const { objects, contexts } = session;
      const origin = session.takeOrigin();
      return assigning(session, id, (optimizer) => {
        const given = decodeList(gradients, "gradients").map((each) =>
          each === null ? null : objects.tensorOrVariable(each),
        );
        optimizer.step(contexts.current, given, origin);
      });
    },
  },

  schedule: makingOne((session, [id, given, steps]) => {
    const { objects, contexts } = session;
    const schedule = attributed("schedule", () => parseSchedule(given));
    const counts = objects.get(steps, Tensor);
    objects.requireFree(id, 1);
    session.admit(1);
    objects.bind(
      id,
      runIn(contexts.current, undefined, () => [schedule(castTo(counts, "float64"))]),
    );
  }),

  read_state: {
    makes: ([, , names]) => lengthOf(names),
    run({ objects, contexts }, [first, id, names]) {
      const optimizer = objects.get(id, Optimizer);
      const variables = decodeList(names, "names").map((name) => {
        const variable = optimizer.state.get(name as string);
        if (!variable) throw invalid(`the state has no ${quote(name)}`);
        return variable;
      });
      objects.bind(first, optimizer.read(contexts.current, variables));
    },
  },

  load_state: {
    run(session, [id, entries]) {
      const { objects, contexts } = session;
      return assigning(session, id, (optimizer) => {
        const state = new Map(named(entries, (each) => objects.tensorOrVariable(each)));
        attributed("load_state", () => optimizer.load(contexts.current, state));
      });
    },
  },
};
