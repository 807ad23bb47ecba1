/** Attrs in the forms that users and clients have them, turned into those of the op's record. */

import { crc32 } from "@node-rs/crc32";
import { maxRank } from "../../core/shape.ts";
import { invalid, quote } from "../../core/status.ts";
import type { Fields } from "./tensors.ts";

type Shorthand = (value: unknown) => Fields;

const isPair = (value: unknown): value is [unknown, unknown] =>
  Array.isArray(value) && value.length === 2;

function padWidths(given: unknown): Fields {
  const isNested = Array.isArray(given) && given.some(Array.isArray);
  const rows: unknown[] = isNested ? given : [Array.isArray(given) ? given : [given]];
  const isRow = (row: unknown): row is unknown[] =>
    Array.isArray(row) && [1, 2].includes(row.length) && !row.some(Array.isArray);
  if (!rows.every(isRow))
    throw invalid(`needs one width, one pair or a pair for each axis, got ${quote(given)}`);
  return { before: rows.map((row) => row[0]), after: rows.map((row) => row.at(-1)) };
}

function pairedAxes(axes: unknown): Fields {
  if (isPair(axes)) return { axes1: axes[0], axes2: axes[1] };
  if (typeof axes !== "number" || !Number.isInteger(axes))
    throw invalid(`axes must be a count or a pair, got ${quote(axes)}`);
  if (axes < 0 || axes > maxRank) throw invalid(`axes must be from 0 to ${maxRank}, got ${axes}`);
  const first = [...Array(axes).keys()];
  return { axes1: first.map((axis) => axis - axes), axes2: first };
}

function normOrder(ord: unknown): Fields {
  return { ord: typeof ord === "number" ? `${ord}`.replace("Infinity", "inf") : (ord ?? "fro") };
}

function betas(pair: unknown): Fields {
  if (isPair(pair)) return { beta1: pair[0], beta2: pair[1] };
  throw invalid(`betas must be two numbers, got ${quote(pair)}`);
}

const longestNames = 200;

/** What the members of a collective must agree on, of the things that only a client can see. */
function callSite(site: unknown): Fields {
  const [column, paths] = isPair(site) ? site : [];
  if (!Array.isArray(paths) || !paths.every((path) => typeof path === "string"))
    throw invalid(`site must be a column and a list of names, got ${quote(site)}`);
  let names = paths.every((path, at) => path === `${at}`) ? "" : paths.join(", ");
  if (names.length > longestNames)
    names = `${names.slice(0, longestNames)}... (${crc32(names).toString(16).padStart(8, "0")})`;
  const parts = [
    column !== null && `a call at column ${quote(column)}`,
    names && `the tensors ${names}`,
  ];
  return { contents: parts.filter(Boolean).join(" with ") };
}

const shorthands = new Map<string, readonly [attr: string, expand: Shorthand]>([
  ["pad", ["pad_width", padWidths]],
  ["tensordot", ["axes", pairedAxes]],
  ["matrix_norm", ["ord", normOrder]],
  ["adam_step", ["betas", betas]],
  ["adamw_step", ["betas", betas]],
  ["lion_step", ["betas", betas]],
  ["all_reduce", ["site", callSite]],
  ["all_gather", ["site", callSite]],
  ["broadcast", ["site", callSite]],
]);

export function expandShorthand(op: string, attrs: Fields): Fields {
  const shorthand = shorthands.get(op);
  if (!shorthand || !Object.hasOwn(attrs, shorthand[0])) return attrs;
  const [name, expand] = shorthand;
  const { [name]: value, ...others } = attrs;
  return { ...others, ...expand(value) };
}
