/** `s3://`, on any compatible service. It uses only the calls that Google Cloud Storage also has. */

import {
  type CompletedPart,
  type HeadObjectOutput,
  S3,
  type S3ServiceException,
} from "@aws-sdk/client-s3";
import { StatusError } from "../../core/status.ts";
import {
  type FileFacts,
  type FileReader,
  type FileSystem,
  type FileWriter,
  folder,
  MissingOrForbidden,
  type Root,
} from "./file-system.ts";
import { errorOfStatus, fillFrom, rangeOf, retrying, silenceMs, Transient } from "./remote.ts";
import { joinPaths } from "./uri.ts";

/** An upload has at most 10,000 parts, so this allows a file of 156G. */
const partBytes = 16 << 20;

type ObjectName = { readonly Bucket: string; readonly Key: string };

/** `permission` is the one that the call needs. */
const translating =
  (permission: string) =>
  (error: unknown): never => {
    const { name, message, $metadata, $response, Region } = error as S3ServiceException & {
      readonly Region?: string;
    };
    if (name === "CredentialsProviderError") {
      const advice =
        "the server has no S3 credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
      throw new StatusError("PERMISSION_DENIED", advice);
    }
    if (message === "Region is missing") throw wrongRegion("the server knows no S3 region");
    const status = $metadata?.httpStatusCode;
    if (!status) throw new Transient(`S3 cannot be reached: ${message || name}`);
    if (status === 301 || wrongRegionNames.test(name)) {
      const region = $response?.headers["x-amz-bucket-region"] ?? Region;
      throw wrongRegion(
        `the bucket is in ${region ? `the region ${region}` : "another region"}`,
        region,
      );
    }
    // An answer with no body has no name.
    const answer = `S3 answered ${status}${/^(Unknown|\d+$)/.test(name) ? "" : ` (${name})`}`;
    if (wrongKeyNames.test(name))
      throw new StatusError(
        "PERMISSION_DENIED",
        `${answer}: the server's credentials are wrong or have expired`,
      );
    if (name === "NoSuchBucket")
      throw new StatusError("FAILED_PRECONDITION", `${answer}: the bucket does not exist`);
    if (status !== 403 || name === "RequestTimeTooSkewed") throw errorOfStatus(status, answer);
    const advice = `${answer}: the server's credentials lack the permission ${permission}`;
    throw permission === toStat ? new MissingOrForbidden(advice) : errorOfStatus(status, advice);
  };

const toStat = "s3:GetObject, or it is missing and they lack s3:ListBucket";
const wrongKeyNames = /^(InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken)$/;
const wrongRegionNames =
  /^(AuthorizationHeaderMalformed|IllegalLocationConstraint|PermanentRedirect|TemporaryRedirect)/;

const wrongRegion = (problem: string, region = "NAME") =>
  new StatusError(
    "FAILED_PRECONDITION",
    `${problem}; give the root region=${region}, or set AWS_REGION`,
  );

const translated = translating("s3:PutObject");

/** An object appears whole when its upload is completed. A small one takes one request. */
class Upload implements FileWriter {
  private pending: Buffer[] = [];
  private pendingBytes = 0;
  private readonly parts: CompletedPart[] = [];
  private id: string | undefined;

  constructor(
    private readonly client: S3,
    private readonly name: ObjectName,
  ) {}

  async write(bytes: Uint8Array): Promise<void> {
    for (let at = 0; at < bytes.length; ) {
      if (this.pendingBytes === partBytes) await this.sendPart().catch(translated);
      const piece = Buffer.from(bytes.subarray(at, at + partBytes - this.pendingBytes));
      this.pending.push(piece);
      this.pendingBytes += piece.length;
      at += piece.length;
    }
  }

  async commit(): Promise<void> {
    const { client, name, parts } = this;
    if (!this.id)
      return void (await client.putObject({ ...name, Body: this.take() }).catch(translated));
    await this.sendPart().catch(translated);
    const upload = { ...name, UploadId: this.id, MultipartUpload: { Parts: parts } };
    await client.completeMultipartUpload(upload).catch(translated);
    this.id = undefined;
  }

  async abandon(): Promise<void> {
    if (this.id)
      await this.client.abortMultipartUpload({ ...this.name, UploadId: this.id }).catch(() => {});
  }

  private async sendPart(): Promise<void> {
    const { client, name, parts } = this;
    this.id ??= (await client.createMultipartUpload(name)).UploadId;
    const PartNumber = parts.length + 1;
    const { ETag } = await client.uploadPart({
      ...name,
      UploadId: this.id,
      PartNumber,
      Body: this.take(),
    });
    parts.push({ PartNumber, ETag });
  }

  private take(): Buffer {
    const joined = Buffer.concat(this.pending);
    [this.pending, this.pendingBytes] = [[], 0];
    return joined;
  }
}

export class S3FileSystem implements FileSystem {
  readonly isRemote = true;
  private readonly client: S3;

  constructor(private readonly root: Root) {
    const { AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL, AWS_REGION, AWS_DEFAULT_REGION } = process.env;
    // It warns that its later versions will drop Node 20, which cannot matter to a pinned one.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
    const endpoint = root.options.endpoint ?? AWS_ENDPOINT_URL_S3 ?? AWS_ENDPOINT_URL;
    this.client = new S3({
      endpoint,
      region: root.options.region ?? AWS_REGION ?? AWS_DEFAULT_REGION ?? (endpoint && "us-east-1"),
      forcePathStyle: endpoint !== undefined,
      // Most other services refuse the checksum headers that the SDK adds by default.
      requestChecksumCalculation: "WHEN_REQUIRED",
      responseChecksumValidation: "WHEN_REQUIRED",
      requestHandler: { connectionTimeout: silenceMs, socketTimeout: silenceMs },
    });
  }

  async stat(path: string): Promise<FileFacts | null> {
    const head = await retrying(() => this.headOf(path).catch(translating(toStat))).catch(orNull);
    if (head?.ContentLength)
      return { kind: "file", size: head.ContentLength, signature: head.ETag ?? "" };
    // Some services answer for a folder as for an empty object.
    const inside = await this.list(path, 1).catch((error: StatusError) => {
      if (error.code !== "PERMISSION_DENIED") throw error;
      if (head) return [];
      throw new MissingOrForbidden(`it is missing, or a folder: ${error.message}`);
    });
    if (inside.length > 0) return folder;
    return head ? { kind: "file", size: 0, signature: head.ETag ?? "" } : null;
  }

  async open(path: string, { size, signature }: FileFacts): Promise<FileReader> {
    const read = async (offset: number, into: Uint8Array) => {
      const part = {
        ...this.nameOf(path),
        Range: rangeOf(offset, into),
        IfMatch: signature || undefined,
      };
      await retrying(async () => {
        const { Body } = await this.client.getObject(part).catch(translating("s3:GetObject"));
        await fillFrom(Body as AsyncIterable<Uint8Array>, into);
      });
    };
    return { size, signature, read, close: async () => {} };
  }

  async list(path: string, enough = Infinity): Promise<string[]> {
    const { Bucket, Key } = this.nameOf(path);
    const Prefix = Key && `${Key}/`;
    const names = new Set<string>();
    let ContinuationToken: string | undefined;
    do {
      const request = {
        Bucket,
        Prefix,
        Delimiter: "/",
        ContinuationToken,
        MaxKeys: Math.min(1000, enough + 1),
      };
      const page = await retrying(() =>
        this.client.listObjectsV2(request).catch(translating("s3:ListBucket")),
      );
      const keys = [
        ...(page.Contents ?? []).map((file) => file.Key),
        ...(page.CommonPrefixes ?? []).map((each) => each.Prefix),
      ];
      for (const key of keys) names.add(key?.slice(Prefix.length).replace(/\/$/, "") ?? "");
      names.delete("");
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken && names.size < enough);
    return [...names];
  }

  async create(path: string): Promise<FileWriter> {
    return new Upload(this.client, this.nameOf(path));
  }

  /** Consoles mark a folder with an empty object. Where there is none, Google answers 404. */
  async remove(path: string, kind: FileFacts["kind"]): Promise<void> {
    const { Bucket, Key } = this.nameOf(path);
    await this.client
      .deleteObject({ Bucket, Key: kind === "folder" ? `${Key}/` : Key })
      .catch(translating("s3:DeleteObject"))
      .catch(orNull);
  }

  /** A refusal of HEAD has no body, so a GET is asked for the reason. */
  private headOf(path: string): Promise<HeadObjectOutput> {
    const name = this.nameOf(path);
    return this.client.headObject(name).catch(async (error: S3ServiceException) => {
      if ([307, 400, 403].includes(error.$metadata?.httpStatusCode ?? 0))
        await (
          await this.client.getObject({ ...name, Range: "bytes=0-0" })
        ).Body?.transformToString();
      throw error;
    });
  }

  private nameOf(path: string): ObjectName {
    return { Bucket: this.root.authority, Key: joinPaths(this.root.path, path) };
  }
}

function orNull(error: StatusError): null {
  if (error.code === "NOT_FOUND") return null;
  throw error;
}
