/** The pin gate: dependencies are exact, and agree with their lock files. */

type Versions = Readonly<Record<string, string>>;

const groups = ["dependencies", "devDependencies", "optionalDependencies"] as const;

export type Manifest = Partial<Record<(typeof groups)[number], Versions>>;

export interface NpmLock {
  readonly packages: Readonly<Record<string, Manifest & { readonly version?: string }>>;
}

export function npmPinProblems(manifest: Manifest, { packages }: NpmLock): string[] {
  return groups.flatMap((group) => {
    const declared = manifest[group] ?? {};
    const dropped = Object.keys(packages[""]?.[group] ?? {}).filter((name) => !(name in declared));
    return [
      ...Object.entries(declared).flatMap(([name, version]) => {
        if (!/^\d+\.\d+\.\d+(-[\w.]+)?$/.test(version))
          return [`${name} must be pinned exactly, got ${version}`];
        const locked = packages[`node_modules/${name}`]?.version ?? "nothing";
        return locked === version
          ? []
          : [`${name} is pinned to ${version}, but the lock file has ${locked}`];
      }),
      ...dropped.map((name) => `${name} is in the lock file, but no longer in package.json`),
    ];
  });
}

/** Each requirement without its comment, marker and spaces, and with its name normalised. */
function requirementsOf(text: string): string[] {
  const lines = text.split("\n").map((line) => line.replace(/[#;].*/, "").replace(/\s/g, ""));
  return lines
    .filter(Boolean)
    .map((line) => line.replace(/^[\w.-]+/, (name) => name.toLowerCase().replace(/[_.]/g, "-")));
}

export function pythonPinProblems(wanted: string, lock: string): string[] {
  const [declared, locked] = [requirementsOf(wanted), requirementsOf(lock)];
  const loose = [...declared, ...locked].filter((line) => !/^[\w-]+==\d[\w.!+]*$/.test(line));
  const unlocked = declared.filter((line) => !loose.includes(line) && !locked.includes(line));
  return [
    ...loose.map((line) => `${line} must be pinned exactly, with ==`),
    ...unlocked.map((line) => `${line} is not in the lock file`),
  ];
}
