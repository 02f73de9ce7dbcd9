import { expect, jest, test } from '@jest/globals';
import { valid } from '../../rules/parsed.ts';
import { EmptyVolumes } from '../../worker/volumes.ts';
import { NOW_MS, PENDING, situation, type ZoneSketch } from '../rules/builders.ts';

/** What a worker does on seeing zone `a` so. */
function look(sketch: ZoneSketch) {
  const offer = jest.fn();
  const lookAgain = jest.fn();
  const volumes = new EmptyVolumes({ now: () => NOW_MS } as never, { offer } as never, lookAgain);
  const a = { workload: { claimTemplates: ['data'] }, ...sketch };
  volumes.apply(situation({ a }).snapshot);
  return {
    writes: offer.mock.calls.some(([, , job]) => job !== undefined),
    againAfterMs: lookAgain.mock.calls.map(([, afterMs]) => afterMs),
  };
}

test('gives a new pod time to start before it records its volume as empty', () => {
  const aged = (ageMs: number) => ({ pods: { 2: { ...PENDING, createdAtMs: NOW_MS - ageMs } } });
  expect(look(aged(500))).toEqual({ writes: false, againAfterMs: [1500] });
  expect(look(aged(2000))).toEqual({ writes: true, againAfterMs: [] });
});

test('clears the record at once when a new pod runs on the volume', () => {
  const settings = { volumes: valid([{ first: 2, count: 1, emptyAtMs: NOW_MS }]) };
  const pods = { 2: { createdAtMs: NOW_MS } };
  expect(look({ settings, pods })).toEqual({ writes: true, againAfterMs: [] });
});
