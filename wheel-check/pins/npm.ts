/** The pin gate for npm packages. */

import semver from "semver";

type Versions = Readonly<Record<string, string>>;

const groups = ["dependencies", "devDependencies", "optionalDependencies"] as const;

export type Manifest = Partial<Record<(typeof groups)[number], Versions>>;

export interface NpmLock {
  readonly packages: Readonly<
    Record<string, Manifest & { readonly version?: string; readonly resolved?: string }>
  >;
}

const lockedVersion = ({ packages }: NpmLock, name: string): string =>
  packages[`node_modules/${name}`]?.version ?? "nothing";

function exactProblems(declared: Versions = {}, lock: NpmLock): string[] {
  return Object.entries(declared).flatMap(([name, version]) => {
    if (semver.valid(version) !== version)
      return [`${name} must be pinned exactly, got ${version}`];
    const locked = lockedVersion(lock, name);
    return locked === version
      ? []
      : [`${name} is pinned to ${version}, but the lock file has ${locked}`];
  });
}

export function serverPinProblems(manifest: Manifest, lock: NpmLock): string[] {
  const dropped = groups.flatMap((group) =>
    Object.keys(lock.packages[""]?.[group] ?? {}).filter((name) => !manifest[group]?.[name]),
  );
  const hosted = Object.keys(lock.packages).filter((path) => lock.packages[path].resolved);
  return [
    ...groups.flatMap((group) => exactProblems(manifest[group], lock)),
    ...dropped.map((name) => `${name} is in the lock file, but no longer in package.json`),
    ...hosted.map((path) => `the lock file ties ${path} to one address`),
  ];
}

function isBoundedRange(range: string): boolean {
  if (!semver.validRange(range)) return false;
  return new semver.Range(range).set.every((comparators) =>
    [">=", "<"].every((bound) => comparators.some(({ operator }) => operator === bound)),
  );
}

/** A client shares a program with other packages, so only its build tools are exact. */
export function clientPinProblems(manifest: Manifest, lock: NpmLock): string[] {
  const ranges = Object.entries({ ...manifest.dependencies, ...manifest.optionalDependencies });
  return [
    ...exactProblems(manifest.devDependencies, lock),
    ...ranges.flatMap(([name, range]) => {
      if (!isBoundedRange(range)) return [`${name} needs a range with >= and <, got ${range}`];
      const locked = lockedVersion(lock, name);
      return semver.satisfies(locked, range)
        ? []
        : [`${name} allows ${range}, but the lock file has ${locked}`];
    }),
  ];
}

/** The low end of each range, as arguments to `npm install`. */
export function oldestNpmPackages({ dependencies = {} }: Manifest): string[] {
  return Object.entries(dependencies).map(([name, range]) => `${name}@${semver.minVersion(range)}`);
}
