/** The commands that keep tensors and variables under a name, and attach to them. */

import { releaseAll } from "../../core/counted.ts";
import { byteSize } from "../../core/spec.ts";
import { invalid, quote, StatusError } from "../../core/status.ts";
import * as attr from "../../ops/attrs.ts";
import { Variable } from "../../ops/context.ts";
import type { Computed } from "../../runtime/delegate.ts";
import type { Kept, Member } from "../../storage/named.ts";
import { decodeFields, decodeList } from "../wire/tensors.ts";
import { type Command, commandsOf, lengthOf, option } from "./command.ts";
import type { SessionState } from "./state.ts";

const text = (value: unknown): string => attr.string().parse(value);

function describe(name: string, { members, nesting }: Kept): object {
  const tensors = [...members].map(([path, member]) => {
    const { dtype, shape, device } = member;
    return { path, dtype, shape, device, variable: member instanceof Variable };
  });
  const bytes = [...new Set(members.values())].reduce((sum, each) => sum + byteSize(each), 0);
  return { name, bytes, nesting, tensors };
}

async function keep(
  session: SessionState,
  [name, pairs, given]: readonly unknown[],
): Promise<true> {
  const { objects, eager, names, contexts } = session;
  if (contexts.isTracing)
    throw new StatusError("FAILED_PRECONDITION", "nothing can be kept while tracing");
  const options = decodeFields(given ?? {}, "the options of keep");
  const members = new Map<string, Member>();
  try {
    for (const pair of decodeList(pairs, "the tensors")) {
      const [path, id] = decodeList(pair, "a path with its tensor");
      if (members.has(text(path))) throw invalid(`two tensors have the path ${quote(path)}`);
      members.set(text(path), objects.tensorOrVariable(id).retain() as Member);
    }
    await names.load();
    for (const [path, member] of members) {
      const value = member instanceof Variable ? eager.read(member) : member.retain();
      await eager.computed(value).finally(() => value.release());
      if (member.device !== undefined && eager.devices.get(member.device).kind !== "local")
        throw invalid(`${quote(path)} is on ${member.device}; only a CPU's or a GPU's can be kept`);
    }
    const nesting = option(options, "nesting", attr.string(), "");
    names.keep(text(name), { members, nesting }, option(options, "overwrite", attr.bool(), false));
    return true;
  } finally {
    releaseAll(members.values());
  }
}

export const namedCommands: Readonly<Record<string, Command>> = {
  ...commandsOf({
    keep,

    async kept({ names }, [name]) {
      await names.load();
      const listed = name === undefined || name === null ? [...names.byName.keys()] : [text(name)];
      return listed.sort().map((each) => describe(each, names.find(each)));
    },

    async forget({ names }, [name]) {
      await names.load();
      names.forget(text(name));
      return true;
    },
  }),

  attach: {
    makes: ([, , paths]) => lengthOf(paths),
    uses: () => [],
    async run({ objects, eager, names }, [first, name, paths]) {
      await names.load();
      const kept = names.find(text(name));
      const members = decodeList(paths, "the paths").map((path) => {
        const member = kept.members.get(text(path));
        if (member) return member;
        throw new StatusError("NOT_FOUND", `${quote(name)} has no ${quote(path)}`);
      });
      objects.bind(
        first,
        members.map((member) =>
          member instanceof Variable
            ? member.retain()
            : eager.alias(member as Computed, member.device),
        ),
      );
      // For each, the first place of the same variable, by which a client keeps ties.
      const places = new Map(members.map((member, at) => [member, at] as const).reverse());
      return members.map((member) => {
        const { dtype, shape, device } = member;
        const first = places.get(member);
        return { dtype, shape, device, variable: member instanceof Variable, first };
      });
    },
  },
};
