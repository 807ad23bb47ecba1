/** Reference counting. Memory is returned when the last owner lets go, not at a collection. */

export abstract class Counted {
  /** Whoever creates the object owns its first reference. */
  references = 1;

  retain(): this {
    if (this.references === 0) throw new Error(`a released ${this.constructor.name} was used`);
    this.references++;
    return this;
  }

  release(): void {
    if (this.references === 0) throw new Error(`a ${this.constructor.name} was released twice`);
    if (--this.references === 0) this.dispose();
  }

  protected dispose(): void {}
}

export function releaseAll(objects: Iterable<Counted | null | undefined>): void {
  for (const object of objects) object?.release();
}
