/** Writes the Python client's exceptions from the server's status codes. */

import { codes, type NarrowerError, narrowerErrors, pascal } from "../errors.ts";
import { docstring, exporting, literal, moduleSource } from "./source.ts";

const base = `class Error(Exception):
    """The base of all tensorwire errors. \`code\` is a TensorFlow status code."""

    code: str = "UNKNOWN"`;

const fromWire = `def from_wire(fields: dict[str, Any]) -> Error:
    code, reason = fields["code"], fields.get("reason")
    narrower = _NARROWER.get((reason, fields.get("ending"))) or _NARROWER.get((reason, None))
    error = (narrower or _BY_CODE.get(code, Error))(fields["message"])
    error.code = code
    return error`;

const classOf = (code: string): string => `${pascal(code)}Error`;

function parentOf({ code, reason, ending }: NarrowerError): string {
  const wider = ending && narrowerErrors.find((x) => x.reason === reason && !x.ending);
  return wider?.python?.[0] ?? classOf(code);
}

export function errorModule(): string {
  const wide = Object.entries(codes).map(([code, [builtin, doc]]) => ({
    name: classOf(code),
    key: literal(code),
    bases: ["Error", builtin],
    body: [...(doc ? docstring(doc) : []), `    code = "${code}"`],
  }));
  const narrow = narrowerErrors.flatMap((error) => {
    const [name, ...builtins] = error.python ?? [];
    const key = literal([error.reason, error.ending ?? null]);
    const bases = [parentOf(error), ...builtins];
    return name ? [{ name, key, bases, body: docstring(error.doc) }] : [];
  });
  const all = [...wide, ...narrow];
  const table = (kinds: typeof all) => `{${kinds.map(({ key, name }) => `${key}: ${name}`)}}`;
  return moduleSource(
    "Errors. Each also derives from the built-in that a Python user would catch.",
    ["from typing import Any", "", "import numpy as np"],
    [
      exporting(["Error", ...all.map(({ name }) => name)]),
      base,
      ...all.map(({ name, bases, body }) => [`class ${name}(${bases}):`, ...body].join("\n")),
      `_BY_CODE: dict[object, type[Error]] = ${table(wide)}`,
      `_NARROWER: dict[object, type[Error]] = ${table(narrow)}`,
      fromWire,
    ],
  );
}
