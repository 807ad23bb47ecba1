/** An optimiser's settings as clients send them. */

import { attributed, invalid, quote } from "../../core/status.ts";
import * as attr from "../../ops/attrs.ts";
import { findOp } from "../../ops/registry.ts";
import { parseAttrs } from "../../ops/signature.ts";
import { rules } from "../../optim/rules.ts";
import { nonNegative, parseSchedule } from "../../optim/schedules.ts";
import type { Group, Settings } from "../../optim/settings.ts";
import { expandShorthand } from "./shorthands.ts";
import { decodeFields, decodeList, type Fields } from "./tensors.ts";

type RuleName = keyof typeof rules;

export const ruleName = attr.choice(Object.keys(rules) as RuleName[], "");

const mostPatterns = 1024;

const optional = <T>(name: string, value: unknown, parse: (value: unknown) => T): T | null =>
  value === undefined || value === null ? null : attributed(name, () => parse(value));

function ruleWith(name: RuleName, ...layers: Fields[]): Pick<Group, "rule" | "attrs"> {
  const rule = rules[name];
  const fields = layers.flatMap((layer) => Object.entries(expandShorthand(rule.op, layer)));
  const attrs = parseAttrs(findOp(rule.op), Object.fromEntries(fields));
  rule.check(attrs);
  return { rule, attrs };
}

function decodeGroup(given: unknown, outer: RuleName, inherited: Fields): Group {
  const { match, rule, lr, lr_scale, ...own } = decodeFields(given, "a group");
  const name = optional("rule", rule, ruleName.parse) ?? outer;
  return {
    patterns: attributed("match", () => attr.list(attr.string(), "").parse(match)),
    lr: optional("lr", lr, parseSchedule),
    lrScale: optional("lr_scale", lr_scale, nonNegative.parse) ?? 1,
    ...ruleWith(name, name === outer ? inherited : {}, own),
  };
}

function decodeAverage(value: unknown): number | "uniform" {
  if (value === "uniform" || (typeof value === "number" && value >= 0 && value < 1)) return value;
  throw invalid(`must be from 0 up to 1, or "uniform", got ${quote(value)}`);
}

export function decodeSettings(rule: RuleName, given: unknown): Settings {
  const fields = decodeFields(given, "the settings");
  const { lr, groups: listed, clip_norm, accumulate, average, shard, ...attrs } = fields;
  const others = { patterns: [], lr: null, lrScale: 1, ...ruleWith(rule, attrs) };
  const groups = decodeList(listed ?? [], "groups").map((group) =>
    attributed("groups", () => decodeGroup(group, rule, attrs)),
  );
  if (groups.reduce((count, { patterns }) => count + (patterns.length || 1), 0) > mostPatterns)
    throw invalid(`groups can have at most ${mostPatterns} patterns`);
  return {
    lr: attributed("lr", () =>
      typeof lr === "number" ? nonNegative.parse(lr) : parseSchedule(lr),
    ),
    groups,
    others,
    clipNorm: optional("clip_norm", clip_norm, nonNegative.parse),
    accumulate: optional("accumulate", accumulate, attr.positive().parse) ?? 1,
    average: optional("average", average, decodeAverage),
    shard: optional("shard", shard, attr.bool().parse) ?? false,
  };
}
