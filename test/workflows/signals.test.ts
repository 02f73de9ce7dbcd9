import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import type { WorkflowHandle } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import { valid } from '../../rules/parsed.ts';
import { OUTDATED } from '../rules/builders.ts';
import { eventually, type TestGroup, withGroup } from './support.ts';

function payload(encoding: string, data: string): Payload {
  return { metadata: { encoding: Buffer.from(encoding) }, data: Buffer.from(data) };
}

const json = (value: unknown) => payload('json/plain', JSON.stringify(value));

const GARBAGE: Record<string, Payload[]> = {
  'no input': [],
  null: [json(null)],
  'a number': [json(42)],
  'a string': [json('text')],
  'a list': [json([null])],
  'an empty object': [json({})],
  'fields of the wrong type': [json({ holder: 1, outcome: 2, workflowId: 3, wait: 4, kind: 5 })],
  'a kind with no other fields': [json({ kind: 'batch' }), json(7)],
  'plain text': [payload('text/plain', 'text')],
  'broken JSON': [payload('json/plain', '{')],
  'an unknown encoding': [payload('binary/unknown', 'text')],
};

/** Sends payloads as they are, and waits until the workflow has taken them without a failure. */
async function send(group: TestGroup, to: WorkflowHandle, signalName: string, payloads: Payload[]) {
  const identity = randomUUID();
  await group.client.workflowService.signalWorkflowExecution({
    namespace: group.client.options.namespace,
    workflowExecution: { workflowId: to.workflowId },
    signalName,
    input: { payloads },
    identity,
  });
  const failure = await eventually(async () => {
    const events = (await to.fetchHistory()).events!;
    const sent = events.findIndex(
      (event) => event.workflowExecutionSignaledEventAttributes?.identity === identity,
    );
    expect(sent).toBeGreaterThan(0);
    // A task that was already running has not seen the signal.
    const started = events.findIndex(
      (event, index) => index > sent && event.workflowTaskStartedEventAttributes,
    );
    expect(started).toBeGreaterThan(sent);
    const ending = events[started + 1];
    const failed = ending.workflowTaskFailedEventAttributes;
    // Temporal turns down a task that would end the workflow while a signal waits.
    return failed?.failure?.message?.replace(/^UnhandledCommand$/, '') || undefined;
  });
  return failure;
}

async function sendAllGarbage(group: TestGroup, to: WorkflowHandle, signalName: string) {
  for (const [input, payloads] of Object.entries(GARBAGE)) {
    const failure = await send(group, to, signalName, payloads);
    expect({ input, failure }).toEqual({ input, failure: undefined });
  }
}

test.concurrent.each(['released', 'waiting', 'changed'])(
  'a group keeps its permit and goes on deciding after garbage in the signal %s',
  withGroup(async (group, signalName: string) => {
    await group.start({ a: {}, b: {} });
    const downscale = await group.startShrink('a', 2);
    await sendAllGarbage(group, group.handle, signalName);

    expect((await group.status()).permits).toMatchObject([{ holder: downscale.workflowId }]);
    expect(await group.askToShrink('b', 2)).toMatchObject({ kind: 'refused' });
    expect(await group.admit(downscale)).toEqual({ kind: 'admitted' });
    await group.cluster.scale('a', 2);
    expect(await downscale.result()).toMatchObject({ kind: 'done' });
  }),
);

test.concurrent(
  'a downscale answers its caller and gives its permit back after garbage in the signal halt',
  withGroup(async (group) => {
    await group.start({ a: {} });
    // The downscale cannot end before its pods settle.
    let letSettle!: () => void;
    const settling = new Promise<void>((resolve) => (letSettle = resolve));
    const { settlePods } = group.activities;
    group.activities.settlePods = (input) => settling.then(() => settlePods(input));
    const downscale = await group.startShrink('a', 2);
    await sendAllGarbage(group, downscale, 'halt');

    await group.handle.signal('pause', 'audit');
    await eventually(async () => {
      const cause = { message: expect.stringContaining('paused until it is resumed ("audit")') };
      await expect(group.admit(downscale)).rejects.toMatchObject({ cause });
    });
    letSettle();
    expect(await downscale.result()).toMatchObject({ kind: 'withdrawn' });
    await eventually(async () => expect((await group.status()).permits).toEqual([]));
  }),
);

test.concurrent(
  'a rotation keeps its pace, and then finishes, after garbage in its next-step signal',
  withGroup(async (group) => {
    await group.start({
      a: {
        replicas: 2,
        everyPod: OUTDATED,
        settings: { pacing: valid({ batchWaitMs: 3_600_000 }) },
      },
    });
    await eventually(() => expect(group.cluster.replaced).toHaveLength(1));
    await sendAllGarbage(group, group.rotation, 'advice');
    expect(group.cluster.replaced).toHaveLength(1);

    await group.handle.signal('hurry', 'enough');
    expect(await group.rotation.result()).toEqual({ kind: 'done', replaced: 2 });
  }),
);

test.concurrent(
  'a follow keeps waiting, and then follows, after garbage in its next-step signal',
  withGroup(async (group) => {
    const minTimeMs = valid(3_600_000);
    const source = valid({ kind: 'leader', name: 'a', growOnlyWhenReady: false } as const);
    await group.start({
      a: { replicas: 2, settings: { minTimeMs, lastDownscaleMs: valid(Date.now()) } },
      b: { settings: { minTimeMs, source } },
    });
    await group.expectWait({ zone: 'b', operation: 'follow', cause: 'cooldown' });
    await eventually(() => group.follow('b').describe());
    await sendAllGarbage(group, group.follow('b'), 'advice');
    expect(group.cluster.replicas('b')).toBe(3);

    group.now = () => Date.now() + 2 * 3_600_000;
    await group.handle.signal('changed');
    expect(await group.follow('b').result()).toMatchObject({ kind: 'followed' });
    expect(group.cluster.replicas('b')).toBe(2);
  }),
);

test.concurrent(
  'takes plain text as the reason of a pause',
  withGroup(async (group) => {
    await group.start({ a: {} });
    const text = payload('text/plain', 'disk full');
    expect(await send(group, group.handle, 'pause', [text])).toBeUndefined();
    expect((await group.status()).paused).toMatchObject({ reason: 'disk full' });
    expect(await group.askToShrink('a', 2)).toMatchObject({ kind: 'refused', cause: 'pause' });
  }),
);
