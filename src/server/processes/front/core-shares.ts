/**
 * Divides the cores between the tenants that want them. Threads that wait for each other at every
 * kernel lose far more than half their speed on a core that they must share.
 */

export class CoreShares<Holder> {
  /** In the order in which they asked, with what each was last told. */
  private readonly wanting = new Map<Holder, number>();

  constructor(
    private readonly cores: number,
    private readonly tell: (holder: Holder, cores: number) => void,
  ) {}

  demand(holder: Holder, isWanted: boolean): void {
    const { wanting, cores } = this;
    if (isWanted) wanting.set(holder, 0);
    else wanting.delete(holder);
    for (const [at, [each, told]] of [...wanting].entries()) {
      const even = Math.floor(cores / wanting.size) + Number(at < cores % wanting.size);
      const share = Math.max(1, even);
      wanting.set(each, share);
      if (share !== told) this.tell(each, share);
    }
  }
}
