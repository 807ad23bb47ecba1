/** The device that new ops and tensors are asked to be on. The server does the placing. */

let current: string | undefined;

export const scopedDevice = (): string | undefined => current;

export function inDeviceScope<T>(name: string | undefined, body: () => T): T {
  const outer = current;
  current = name;
  try {
    return body();
  } finally {
    current = outer;
  }
}
