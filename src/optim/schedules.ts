/** Learning rates as data. Each is worked out with ops from a count of steps, so a trace holds it. */

import { attributed, invalid, quote } from "../core/status.ts";
import * as attr from "../ops/attrs.ts";
import type { Tensor } from "../ops/context.ts";
import { fullLike } from "../ops/table/arrays/creation.ts";
import {
  add,
  clip,
  divide,
  multiply,
  square,
  subtract,
} from "../ops/table/elementwise/arithmetic.ts";
import { less, where } from "../ops/table/elementwise/logic.ts";
import { pow } from "../ops/table/elementwise/power.ts";
import { floor } from "../ops/table/elementwise/rounding.ts";
import { sin } from "../ops/table/elementwise/trigonometric.ts";

/** The rate after a number of steps, which is a float of the dtype to work in. */
export type Schedule = (steps: Tensor) => Tensor;

const mostScheduleParts = 256;

export const nonNegative: attr.Attr<number> = {
  ...attr.float(),
  parse(value) {
    if (typeof value === "number" && value >= 0 && value < Infinity) return value;
    throw invalid(`must be finite and at least 0, got ${quote(value)}`);
  },
};

type Field = <T>(name: string, type: attr.Attr<T>, absent?: T) => T;

/** `shape` takes the share of the steps that are left to the share of the way that is. */
function between(field: Field, shape: (left: Tensor) => Tensor): Schedule {
  const [start, end] = [field("start", nonNegative), field("end", nonNegative, 0)];
  const length = field("steps", attr.positive());
  return (steps) => {
    const left = clip(divide(subtract(length, steps), length), 0, 1);
    return add(multiply(shape(left), start - end), end);
  };
}

const kinds = {
  linear(field) {
    const power = field("power", nonNegative, 1);
    return between(field, (left) => pow(left, power));
  },

  cosine: (field) => between(field, (left) => square(sin(multiply(left, Math.PI / 2)))),

  exponential(field) {
    const [start, factor] = [field("start", nonNegative), field("factor", nonNegative)];
    const every = field("every", attr.positive(), 1);
    const isStepped = field("staircase", attr.bool(), false);
    return (steps) => {
      const periods = divide(steps, every);
      return multiply(pow(factor, isStepped ? floor(periods) : periods), start);
    };
  },

  join(field, part) {
    const parts = field("schedules", attr.list(part, ""));
    const starts = [0, ...field("boundaries", attr.list(attr.size(), ""))];
    if (starts.length !== parts.length)
      throw invalid(
        `needs one boundary fewer than its ${parts.length} schedules, got ${starts.length - 1}`,
      );
    if (starts.some((start, at) => start < starts[at - 1]))
      throw invalid(`the boundaries must not fall, got ${quote(starts.slice(1))}`);
    return (steps) =>
      parts
        .map((schedule, at) => schedule(subtract(steps, starts[at])))
        .reduce((before, rate, at) => where(less(steps, starts[at]), before, rate));
  },
} satisfies Record<string, (field: Field, part: attr.Attr<Schedule>) => Schedule>;

const kindName = attr.choice(Object.keys(kinds) as (keyof typeof kinds)[], "");

/** A number is a constant rate. */
export function parseSchedule(given: unknown): Schedule {
  let count = 0;
  const part: attr.Attr<Schedule> = { ...attr.string(), default: undefined, parse };
  function parse(value: unknown): Schedule {
    if (++count > mostScheduleParts)
      throw invalid(`a schedule can have at most ${mostScheduleParts} parts`);
    if (typeof value !== "object" || value === null) {
      const rate = nonNegative.parse(value);
      return (steps) => fullLike(steps, rate);
    }
    const unread = new Map(Object.entries(value));
    const field: Field = (name, type, absent) => {
      const found = unread.get(name) ?? absent;
      unread.delete(name);
      return attributed(name, () => type.parse(found));
    };
    const kind = field("kind", kindName);
    const schedule = attributed(kind, () => kinds[kind](field, part));
    if (unread.size > 0) throw invalid(`${kind}: has no field ${quote([...unread.keys()][0])}`);
    return schedule;
  }
  return parse(given);
}
