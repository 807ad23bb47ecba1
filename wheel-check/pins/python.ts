/** Hands the Python pin gate its files. Python 3.10 cannot read TOML by itself. */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "smol-toml";
import { own, shellIn, toolsPython } from "../check.ts";

export interface PythonPins {
  readonly problems: string[];
  /** The low end of each of the client's ranges, as arguments to `pip install`. */
  readonly oldest: string[];
  readonly pythons: string[];
}

export async function readPythonPins(checkout: string): Promise<PythonPins> {
  const text = (path: string) => readFileSync(join(checkout, path), "utf8");
  const pyproject = JSON.stringify(parse(text("clients/python/pyproject.toml")));
  const files = [pyproject, text("requirements.in"), text("requirements.txt")];
  return JSON.parse(
    await shellIn(checkout)(toolsPython, own("wheel-check/pins/python.py"), ...files),
  );
}
