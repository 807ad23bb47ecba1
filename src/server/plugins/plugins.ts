/** Loads `--plugin` files, and holds what they register. */

import { basename } from "node:path";
import { pathToFileURL } from "node:url";
import { StatusError } from "../../core/status.ts";
import { ownTask } from "../../devices/backend.ts";
import { deviceTypes } from "../../devices/backends.ts";
import type { OutsidePass } from "../../graph/optimizer.ts";
import { builtInSchemes, type Scheme } from "../../storage/files/roots.ts";
import type { CustomDevice, CustomHandle, GraphOptimizer, Plugin } from "./api.ts";
import { checkDevice } from "./custom-device.ts";
import { asPass, checkOptimizer } from "./optimizers.ts";

export class Plugins {
  readonly passes: OutsidePass[] = [];
  readonly schemes: Record<string, Scheme> = {};
  readonly devices: CustomDevice<CustomHandle>[] = [];
  private readonly endings: (() => void | Promise<void>)[] = [];

  static async load(files: readonly string[]): Promise<Plugins> {
    const plugins = new Plugins();
    for (const file of files) {
      try {
        await plugins.add(basename(file), (await import(pathToFileURL(file).href)).default);
      } catch (cause) {
        const problem = cause instanceof Error ? cause.message : String(cause);
        throw new StatusError("FAILED_PRECONDITION", `cannot load the plugin ${file}: ${problem}`);
      }
    }
    return plugins;
  }

  async add(name: string, plugin: Plugin): Promise<void> {
    if (typeof plugin !== "function") throw new Error("its default export must be a function");
    const optimizers: GraphOptimizer<unknown>[] = [];
    await plugin({
      task: ownTask(),
      registerDevice: (device) => {
        checkDevice(device);
        const type = device.name.split(":")[2];
        if (
          ["GPU", ...deviceTypes].includes(type) ||
          this.devices.some(({ name }) => name === device.name)
        )
          throw new StatusError(
            "ALREADY_EXISTS",
            `the name ${device.name} belongs to another device`,
          );
        this.devices.push(device);
        this.endings.push(() => device.destroy?.());
      },
      registerFileSystem: (scheme, open) => {
        if (!/^[a-z][a-z0-9+.-]*$/.test(scheme) || typeof open !== "function")
          throw new Error("a file system needs a scheme in lower case, and a function");
        if ([...builtInSchemes, ...Object.keys(this.schemes)].includes(scheme))
          throw new Error(`${scheme}:// already has a file system`);
        this.schemes[scheme] = (root) => open(root);
      },
      registerOptimizer(optimizer) {
        checkOptimizer(optimizer);
        optimizers.push(optimizer);
      },
    });
    for (const optimizer of optimizers) {
      const state = await optimizer.create?.();
      this.passes.push(asPass(name, optimizer, state));
      this.endings.push(() => optimizer.destroy?.(state));
    }
  }

  async close(): Promise<void> {
    for (const end of this.endings.splice(0).reverse()) await end();
  }
}
