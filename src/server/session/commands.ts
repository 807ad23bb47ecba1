/** The named commands of a batch. `docs/protocol.md` is their reference. */

import { Tape } from "../../autodiff/tape.ts";
import { attributed, invalid, quote, StatusError } from "../../core/status.ts";
import * as attr from "../../ops/attrs.ts";
import { Tensor, Variable } from "../../ops/context.ts";
import type { Handle } from "../../runtime/handle.ts";
import {
  decodeFields,
  decodeList,
  decodeSpec,
  decodeTensor,
  type Fields,
} from "../wire/tensors.ts";
import { PreparedOp } from "./prepared-op.ts";
import type { SessionState } from "./state.ts";

/** What it returns, unless undefined, goes into the batch's results. */
type Command = (session: SessionState, args: readonly unknown[]) => unknown;

const longestOrigin = 1024;

function option<T>(options: Fields, name: string, type: attr.Attr<T>, absent: T): T {
  return attributed(name, () => type.parse(options[name] ?? absent));
}

function op(session: SessionState, [firstId, name, operands, given]: readonly unknown[]): object {
  const options = decodeFields(given ?? {}, "the options of an op");
  const { objects, contexts } = session;
  const origin = session.takeOrigin();
  const opName = attributed("the op's name", () => attr.string().parse(name));
  const tagged = decodeList(operands, "operands");
  const [prepared, values] = PreparedOp.check(
    objects,
    contexts.current,
    opName,
    options.attrs,
    tagged,
  );
  const most = options.outputs === null ? Infinity : option(options, "outputs", attr.size(), 1);
  if (prepared.outputs.length > most) {
    throw invalid(
      `${opName}: gives ${prepared.outputs.length} outputs, but ids were set aside for ${most}`,
    );
  }
  objects.bind(firstId, prepared.run(contexts.current, values, 0, origin));
  if (options.prepare !== undefined) session.keepPrepared(options.prepare, prepared);
  return prepared.describe(session.eager.deviceName);
}

function gradient(
  session: SessionState,
  [firstId, tapeId, targets, sources, given]: readonly unknown[],
): boolean[] {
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
  const gradients = objects
    .get(tapeId, Tape)
    .gradient(contexts.current, request, session.takeOrigin());
  objects.bind(firstId, gradients);
  return gradients.map((found) => found !== null);
}

function endTrace({ objects, contexts }: SessionState, [id, resultIds]: readonly unknown[]): void {
  const trace = contexts.endTrace();
  try {
    objects.bind(id, [
      trace.finish(decodeList(resultIds, "results").map((result) => objects.get(result, Tensor))),
    ]);
  } finally {
    trace.abandon();
  }
}

async function describe(session: SessionState, [id]: readonly unknown[]): Promise<object> {
  const tensor = session.eagerTensor(id) as Handle;
  try {
    const layout = await session.eager.layoutOf(tensor);
    return {
      dtype: tensor.dtype,
      shape: tensor.shape,
      size: tensor.elementCount,
      device: tensor.device,
      layout,
    };
  } finally {
    tensor.release();
  }
}

const commands: Readonly<Record<string, Command>> = {
  op,
  gradient,
  describe,
  end_trace: endTrace,

  at(session, [origin]) {
    session.origin = attr.string().parse(origin).slice(0, longestOrigin);
  },

  tensor({ objects, eager }, [id, tensor]) {
    objects.bind(id, [eager.upload(decodeTensor(tensor, eager.defaultFloat))]);
  },

  free({ objects }, ids) {
    for (const id of ids) objects.free(id);
  },

  read(session, [id]) {
    const tensor = session.eagerTensor(id);
    return session.download(tensor).finally(() => tensor.release());
  },

  variable(session, [id, initial]) {
    if (session.contexts.isTracing) {
      const message = "a variable cannot be made while tracing; make it outside the function";
      throw new StatusError("FAILED_PRECONDITION", message);
    }
    session.objects.bind(id, [session.eager.variable(session.objects.get(initial, Tensor))]);
  },

  assign({ objects, contexts }, [variable, value]) {
    contexts.current.assign(objects.get(variable, Variable), objects.get(value, Tensor));
  },

  tape({ objects }, [id, given]) {
    const options = decodeFields(given ?? {}, "the options of a tape");
    const flag = (name: string) => option(options, name, attr.bool(), false);
    objects.bind(id, [
      new Tape({ persistent: flag("persistent"), defaultZeros: flag("default_zeros") }),
    ]);
  },

  enter({ objects, contexts }, [tape]) {
    contexts.enterTape(objects.get(tape, Tape));
  },

  exit({ objects, contexts }, [tape]) {
    contexts.exitTape(objects.get(tape, Tape));
  },

  watch({ objects }, [tape, ...ids]) {
    for (const id of ids) {
      const source = objects.tensorOrVariable(id);
      if (source instanceof Tensor) objects.get(tape, Tape).watch(source);
    }
  },

  trace({ objects, contexts }, [firstId, parameters]) {
    const specs = decodeList(parameters, "parameters").map(decodeSpec);
    objects.requireFree(firstId, specs.length);
    const trace = contexts.beginTrace();
    objects.bind(
      firstId,
      specs.map((spec) => trace.addParameter(spec)),
    );
    return true;
  },

  abandon_trace({ contexts }) {
    contexts.endTrace().abandon();
  },

  sync: ({ eager }) => eager.sync().then(() => true),

  stats: (session) => session.stats(),
};

/** How many ids a command sets aside from its first argument on, to be spoiled if it fails. */
export function idsMadeBy([name, ...args]: readonly unknown[]): number {
  if (name === "op")
    return Math.min(Number((args[3] as Fields | undefined)?.outputs ?? 1) || 0, 4096);
  if (name === "gradient") return Array.isArray(args[3]) ? args[3].length : 0;
  return ["tensor", "variable", "tape", "end_trace"].includes(name as string) ? 1 : 0;
}

export function findCommand(name: unknown): Command {
  if (typeof name === "string" && Object.hasOwn(commands, name)) return commands[name];
  throw invalid(`no command is named ${quote(name)}`);
}
