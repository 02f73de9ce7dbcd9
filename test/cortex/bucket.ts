import { mkdirSync, renameSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';

/**
 * A folder as object storage. It is reached through a symbolic link, and broken by pointing that
 * link elsewhere, because permissions do not stop root.
 */
export class Bucket {
  readonly path: string;

  constructor(private readonly folder: string) {
    this.path = join(folder, 'bucket');
    mkdirSync(join(folder, 'objects'));
    this.repair();
  }

  /** Every lookup says that there is no such object, and every write fails. */
  makeUnwritable(): void {
    this.pointAt('nowhere');
  }

  /** Lookups fail too, as when the storage is down: a link to itself cannot be followed. */
  makeUnreachable(): void {
    this.pointAt('bucket');
  }

  repair(): void {
    this.pointAt('objects');
  }

  // By a rename, or Cortex could make a real folder there while the link is away.
  private pointAt(target: string): void {
    const next = join(this.folder, 'next-bucket');
    symlinkSync(target, next);
    renameSync(next, this.path);
  }
}
