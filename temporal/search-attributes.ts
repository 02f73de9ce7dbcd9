import type { Client } from '@temporalio/client';
import type { SearchAttributePair } from '@temporalio/common';
import { messageOf } from '../rules/text.ts';
import type { Log } from '../runtime/log.ts';
import { sleep, within } from '../runtime/wait.ts';
import { type Attributes, attributePairs } from '../workflows/contract/visibility.ts';
import {
  AttributesRefused,
  isForbidden,
  missingAttributes,
  REGISTER_TIMEOUT_MS,
  registerAttributes,
} from './register-attributes.ts';

interface Caller {
  client: Client;
  before<T>(deadlineMs: number, work: () => Promise<T>): Promise<T>;
}

// Another process may hold the lock, and then Temporal's cache of the names takes up to 10 s.
const LONGEST_WAIT_MS = 20_000;
const RETRY_MS = 250;
const REGISTER_AGAIN_AFTER_MS = 5 * 60_000;

/** Gives workflows our search attributes where they can be had. */
export class SearchAttributes {
  private registration?: Promise<void>;
  /** Until then a refused start is repeated, since a workflow cannot get its attributes later. */
  private waitUntilMs?: number;
  private unindexedUntilMs = 0;
  private isRefused = false;
  /** Temporal has said that all of them exist, or may not be asked. */
  private isChecked = false;

  constructor(
    private readonly temporal: Caller,
    private readonly log: Log,
  ) {}

  /** Starts a workflow with the attributes, or else without them. */
  async start<T>(
    attributes: Attributes,
    deadlineMs: number | undefined,
    send: (pairs: SearchAttributePair[] | undefined) => Promise<T>,
  ): Promise<T> {
    // Half of the caller's time is kept for the start itself.
    const spareMs = deadlineMs === undefined ? LONGEST_WAIT_MS : (deadlineMs - Date.now()) / 2;
    const giveUpAtMs = Date.now() + spareMs;
    // A start names only some of the attributes, so its success would not show that all exist.
    if (!this.isChecked && this.areUsable()) await within(giveUpAtMs, this.register());
    for (let attempt = 1; this.areUsable(); attempt++) {
      try {
        return await send(attributePairs(attributes));
      } catch (error) {
        if (!/search attribute/i.test(messageOf(error))) throw error;
        if (attempt > 1 && Date.now() >= (this.waitUntilMs ?? 0)) this.goUnindexed(error);
        else if (attempt > 1 && Date.now() >= giveUpAtMs) break;
        else await within(giveUpAtMs, Promise.all([this.register(), sleep(RETRY_MS)]));
      }
    }
    return send(undefined);
  }

  /** Never rejects. Temporal Cloud, for one, lets only an administrator do this. */
  register(): Promise<void> {
    this.registration ??= this.temporal
      .before(Date.now() + REGISTER_TIMEOUT_MS, () => this.registerMissing())
      .catch((error: unknown) => {
        this.log.debug(`Cannot register search attributes: ${messageOf(error)}`);
        this.isChecked ||= isForbidden(error);
        if (!(error instanceof AttributesRefused)) return;
        this.isRefused = true;
        this.goUnindexed(error);
      })
      .finally(() => (this.registration = undefined));
    return this.registration;
  }

  private async registerMissing(): Promise<void> {
    const { client } = this.temporal;
    const missing = await missingAttributes(client);
    this.waitUntilMs ??= Date.now() + LONGEST_WAIT_MS;
    if (missing.length > 0) {
      await registerAttributes(client);
      this.waitUntilMs = Date.now() + LONGEST_WAIT_MS;
    }
    this.isChecked = true;
    this.isRefused = false;
  }

  private areUsable(): boolean {
    if (Date.now() < this.unindexedUntilMs) return false;
    if (this.isRefused) void this.register();
    return !this.isRefused;
  }

  private goUnindexed(error: unknown): void {
    this.unindexedUntilMs = Date.now() + REGISTER_AGAIN_AFTER_MS;
    this.log.warn(`Workflows start without search attributes: ${messageOf(error)}`);
  }
}
