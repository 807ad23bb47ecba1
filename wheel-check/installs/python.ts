/** Installs the Python client in a new virtual environment. */

import { join } from "node:path";
import { own, shellIn } from "../check.ts";
import { readPythonPins } from "../pins/python.ts";
import { expectTrained } from "../server.ts";
import { copyProgram, gitUrl, type Install, interpreter } from "./install.ts";

/** The tests of what crosses NumPy and msgpack. */
const boundaryTests = ["test_tensor.py", "test_dtypes.py", "test_creation.py"];

const describe = `import importlib.metadata as m, platform
print(f"Python {platform.python_version()}", *(f"{n} {m.version(n)}" for n in ["numpy", "msgpack"]), sep=", ")`;

export async function installPythonClient(
  { release, origin, folder }: Install,
  url: string,
): Promise<string> {
  const run = shellIn(folder, { TENSORWIRE_URL: url });
  await run(interpreter("python3", origin), "-m", "venv", "venv");
  const python = (...args: string[]) => run(join(folder, "venv/bin/python"), ...args);
  const pipInstall = (...args: string[]) => python("-m", "pip", "install", "--no-compile", ...args);

  if (origin === "git")
    await pipInstall(`git+${await gitUrl(release)}#subdirectory=clients/python`);
  else {
    const { oldest } = await readPythonPins(release.checkout);
    await pipInstall((await release.wheel()).path, ...oldest);
  }
  expectTrained(await python(copyProgram("train.py", folder)));

  await pipInstall("pytest", "--constraint", own("requirements.txt"));
  const tests = boundaryTests.map((name) => own(`clients/python/tests/${name}`));
  // The project's settings would put the checkout's client first on the path.
  const settings = ["-o", "pythonpath=", "-p", "no:cacheprovider"];
  const report = await python("-B", "-m", "pytest", ...settings, ...tests);
  return `trained, and ${/\d+ passed/.exec(report)}, on ${await python("-c", describe)}`;
}
