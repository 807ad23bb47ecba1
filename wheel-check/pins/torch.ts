/** The PyTorch package uses private parts of the client and of PyTorch, so it takes only what is tested. */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "smol-toml";

export interface TorchPins {
  readonly dependencies: readonly string[];
  readonly clientVersion: string;
  /** The minor versions of PyTorch 2 that the suite installs. */
  readonly tested: readonly number[];
  readonly wanted: readonly string[];
  readonly locked: readonly string[];
}

export function readTorchPins(checkout: string): TorchPins {
  const text = (path: string) => readFileSync(join(checkout, path), "utf8");
  const project = (folder: string) =>
    parse(text(`clients/${folder}/pyproject.toml`)).project as {
      version: string;
      dependencies: string[];
    };
  const requirements = (name: string) => text(`clients/torch/${name}`).match(/^[^#\s]+/gm) ?? [];
  const versions = text("scripts/torch-suite.sh").matchAll(/(?:newest|oldest)=2\.(\d+)/g);
  return {
    dependencies: project("torch").dependencies,
    clientVersion: project("python").version,
    tested: [...versions].map(([, minor]) => Number(minor)),
    wanted: requirements("requirements.in"),
    locked: requirements("requirements.txt"),
  };
}

export function torchPinProblems(pins: TorchPins): string[] {
  const { dependencies, clientVersion, tested, wanted, locked } = pins;
  const needed = [
    `tensorwire==${clientVersion}`,
    `torch>=2.${Math.min(...tested)},<2.${Math.max(...tested) + 1}`,
  ];
  return [
    ...needed.filter((x) => !dependencies.includes(x)).map((x) => `the package must ask for ${x}`),
    ...locked.filter((x) => !/==[\w.]+$/.test(x)).map((x) => `${x} must be pinned exactly`),
    ...wanted.filter((x) => !locked.includes(x)).map((x) => `${x} is not in the lock file`),
  ];
}
