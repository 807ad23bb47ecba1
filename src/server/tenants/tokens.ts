/** Which tenant a bearer token stands for. No message here repeats any part of a tokens file. */

import { createHash, timingSafeEqual } from "node:crypto";
import { readFileSync } from "node:fs";
import { attributed, invalid } from "../../core/status.ts";
import { defaultTenant, tenantNamePattern } from "./tenant.ts";

interface Grant {
  readonly tenant: string;
  readonly digest: Buffer;
}

/** Digests have one length, so comparing them reveals nothing about the token. */
export const digestOf = (token: string): Buffer => createHash("sha256").update(token).digest();

const linePattern =
  /^(["']?)([^\s"':=,;]+)\1(?:\s*[:=,;]\s*|\s+)(?:"([ !#-~]+)"|'([ -&(-~]+)'|(?![#"':=])([!-+\--:<-~]+))(?:\s+#.*)?$/;

/** A spreadsheet ends a row with its empty cells. */
const withoutEmptyCells = (line: string): string =>
  line.replace(/^[,;]+$|^([^\s:=,;]+\s*([,;]).*?)\2+$/, "$1");

/** Taken as a token, a heading such as `tenant,token` would let in anyone who guessed the word. */
const headingPattern = /^((api|access|auth|bearer)[ _-]?)?(token|key|secret|password)s?$/i;

function parseLine(line: string): Grant {
  const [, , name, ...spellings] = linePattern.exec(line) ?? [];
  const token = spellings.find((spelling) => spelling !== undefined)?.trim();
  if (!token) {
    throw invalid(
      "needs a tenant's name and then one token of printable ASCII, as in `alice 4f9c2e`; quote a token that has a space, a comma or a semicolon",
    );
  }
  if (headingPattern.test(token))
    throw invalid("looks like a heading; start it with #, or give a random token");
  const tenant = name.toLowerCase();
  if (!tenantNamePattern.test(tenant))
    throw invalid("a tenant's name has up to 64 letters, digits and any of . _ @ -");
  return { tenant, digest: digestOf(token) };
}

function readGrants(file: string, others: readonly Grant[]): Grant[] {
  let text: string;
  try {
    text = readFileSync(file, "utf8");
  } catch (error) {
    throw invalid(`cannot be read (${(error as NodeJS.ErrnoException).code})`);
  }
  if (text.includes("\0")) throw invalid("is not UTF-8; save it as UTF-8, not UTF-16");
  const grants = [...others];
  text.split(/\r\n|\r|\n/).forEach((untrimmed, index) => {
    const line = withoutEmptyCells(untrimmed.trim());
    if (line === "" || line.startsWith("#")) return;
    attributed(`line ${index + 1}`, () => {
      const grant = parseLine(line);
      if (grants.some((g) => g.tenant !== grant.tenant && g.digest.equals(grant.digest)))
        throw invalid("another tenant already has this token");
      grants.push(grant);
    });
  });
  return grants;
}

export class Tokens {
  private readonly fixed: readonly Grant[];
  private grants: readonly Grant[];

  constructor(
    token?: string,
    private readonly file?: string,
  ) {
    if (token?.trim() === "") throw invalid("the token is empty; give one, or unset it");
    this.fixed = token ? [{ tenant: defaultTenant, digest: digestOf(token.trim()) }] : [];
    this.grants = this.fixed;
    if (this.reload() === 0 && this.areNeeded)
      throw invalid(`the tokens file ${file}: has no tokens; add a line such as \`alice 4f9c2e\``);
  }

  /** Emptying the file shuts everyone out; it does not let everyone in. */
  get areNeeded(): boolean {
    return this.fixed.length > 0 || this.file !== undefined;
  }

  /** Gives how many tokens there now are. If it throws, the earlier ones still hold. */
  reload(): number {
    const { file, fixed } = this;
    if (file !== undefined)
      this.grants = attributed(`the tokens file ${file}`, () => readGrants(file, fixed));
    return this.grants.length;
  }

  has(tenant: string): boolean {
    return this.grants.some((grant) => grant.tenant === tenant);
  }

  digestsOf(tenant: string): Buffer[] {
    return this.grants.flatMap((grant) => (grant.tenant === tenant ? [grant.digest] : []));
  }

  /** Compares with every token, so the time says nothing of which one matched. */
  tenantOf(token: string): string | undefined {
    const given = digestOf(token);
    let found: string | undefined;
    for (const { tenant, digest } of this.grants)
      if (timingSafeEqual(given, digest)) found = tenant;
    return found;
  }
}
