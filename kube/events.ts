import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { messageOf, truncated } from '../rules/text.ts';
import type { Log } from '../runtime/log.ts';
import { hasStatus, type KubeClient } from './client.ts';
import { EVENTS, pathOf, STATEFUL_SETS } from './resources.ts';

export interface EventSubject {
  /** That of the workloads, unless given. */
  apiVersion?: string;
  kind: string;
  namespace: string;
  name: string;
  uid: string;
}

export interface EventText {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
  /** Messages on one topic are one Event, whatever their details. The message, unless given. */
  topic?: string;
}

const REPEAT_AFTER_MS = 5 * 60_000;
const LONGEST_MESSAGE = 1024;
const TIMEOUT_MS = 3000;

const countSchema = z.object({ count: z.number().default(1) });

/** Posts Kubernetes Events. The same text about the same object is one Event, from any replica. */
export class EventRecorder {
  private readonly posted = new LRUCache<string, true>({ ttl: REPEAT_AFTER_MS, max: 10_000 });

  constructor(
    private readonly kube: KubeClient,
    private readonly log: Log,
  ) {}

  normal(subject: EventSubject, reason: string, message: string, topic?: string): Promise<void> {
    return this.record(subject, { type: 'Normal', reason, message, topic });
  }

  warning(subject: EventSubject, reason: string, message: string, topic?: string): Promise<void> {
    return this.record(subject, { type: 'Warning', reason, message, topic });
  }

  /** Never rejects: a lost Event must not fail the operation that it tells of. */
  async record(subject: EventSubject, text: EventText): Promise<void> {
    const digest = createHash('sha256').update(
      `${subject.uid} ${text.reason} ${text.topic ?? text.message}`,
    );
    const prefix = subject.name.slice(0, 200).replace(/[.-]+$/, '');
    const name = `${prefix}.${digest.digest('hex').slice(0, 16)}`;
    if (this.posted.has(name)) return;
    this.posted.set(name, true);
    const about = { namespace: subject.namespace, object: subject.name, reason: text.reason };
    this.log[text.type === 'Warning' ? 'warn' : 'info'](about, text.message);
    try {
      await this.post(name, subject, text);
    } catch (error) {
      this.log.warn(about, `Cannot post an Event: ${messageOf(error)}`);
    }
  }

  private async post(eventName: string, subject: EventSubject, text: EventText): Promise<void> {
    const { apiVersion = STATEFUL_SETS.apiVersion, kind, namespace, name, uid } = subject;
    const now = new Date().toISOString();
    const options = { timeoutMs: TIMEOUT_MS };
    const event = {
      metadata: { name: eventName },
      involvedObject: { apiVersion, kind, namespace, name, uid },
      type: text.type,
      reason: text.reason,
      message: truncated(text.message, LONGEST_MESSAGE),
      source: { component: 'zonegate' },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    };
    try {
      await this.kube.create(pathOf(EVENTS, namespace), event, options);
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
      const path = pathOf(EVENTS, namespace, eventName);
      const { count } = countSchema.parse(await this.kube.get(path, options));
      await this.kube.patch(
        path,
        { count: count + 1, lastTimestamp: now, message: event.message },
        options,
      );
    }
  }
}
