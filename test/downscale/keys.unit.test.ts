import { expect, test } from '@jest/globals';
import { parseWorkload } from '../../kube/workload.ts';
import { faultsOf, isGuardedByKeys } from '../../rules/workload.ts';
import { type Keys, zone } from '../support/manifests.ts';

const PATH = 'grafana.com/prepare-downscale-http-path';
const PORT = 'grafana.com/prepare-downscale-http-port';

function parse(annotations: Keys) {
  return parseWorkload('StatefulSet', JSON.parse(JSON.stringify(zone('a', { annotations }))))!;
}

test.each(['x/prepare', '/x/prepare', ' //x/prepare\n'])('calls the same path for %j', (path) => {
  expect(parse({ [PATH]: path }).settings.preparation).toMatchObject({
    value: { endpoint: { path: '/x/prepare' } },
  });
});

test.each([
  [PORT, '0'],
  [PORT, '65536'],
  [PORT, '80/x'],
  [PORT, '80@other.example'],
  [PORT, 'grpc'],
  [PORT, 'constructor'],
  [PATH, 'a b'],
  [PATH, 'a\r\nHost: other.example'],
  [PATH, '\\\\other.example'],
  [PATH, 'https://other.example/x'],
  ['grafana.com/prepare-downscale', 'ture'],
  ['zonegate.io/prepare-timeout', '0'],
  ['zonegate.io/prepare-scheme', 'ftp'],
  ['zonegate.io/prepare-undo', 'never'],
  ['zonegate.io/prepare-failure-metrics', 'fails_total{user="a"}'],
  ['zonegate.io/prepare-failure-metrics', ','],
  ['zonegate.io/clean-exit-codes', '0,256'],
])('takes %s=%j for a bad value, and stays guarded', (key, value) => {
  const workload = parse({ [key]: value });
  expect(workload.settings.preparation).toEqual({
    ok: false,
    error: expect.stringContaining(`/a has ${key}="`),
  });
  expect(isGuardedByKeys(workload)).toBe(true);
});

test('reads lists and words as people type them', () => {
  const { preparation } = parse({
    'zonegate.io/prepare-scheme': 'HTTPS',
    'zonegate.io/prepare-undo': 'Restart',
    'zonegate.io/prepare-failure-metrics': 'a_total,\n b:total,\n',
    'zonegate.io/clean-exit-codes': '0, 2',
  }).settings;
  expect(preparation).toMatchObject({
    value: {
      endpoint: { scheme: 'https' },
      undo: 'restart',
      failureMetrics: ['a_total', 'b:total'],
      cleanExitCodes: [0, 2],
    },
  });
});

test.each(['distributor:8080/ring', 'file:///etc/ring', 'http://'])(
  'refuses the ring URL %j',
  (url) => {
    expect(faultsOf(parse({ 'zonegate.io/ring-url': url }))).toEqual([
      expect.stringContaining('which is not a URL'),
    ]);
  },
);

test('names a key that is missing', () => {
  expect(faultsOf(parse({ [PORT]: ' ' }))).toEqual([
    `StatefulSet /a has grafana.com/prepare-downscale but no ${PORT}`,
  ]);
});

test("keeps everything of the delay's URL but its host", () => {
  const { delay } = parse({
    'grafana.com/rollout-mirror-replicas-from-resource-name': 'a',
    'grafana.com/rollout-delayed-downscale': '1.5h',
    'grafana.com/rollout-prepare-delayed-downscale-url': 'https://user@other.example/x?y=1',
  }).settings;
  expect(delay).toEqual({
    ok: true,
    value: { lengthMs: 5_400_000, endpoint: { scheme: 'https', port: 443, path: '/x?y=1' } },
  });
});

test('warns of a delay on a workload that does not mirror', () => {
  expect(faultsOf(parse({ 'grafana.com/rollout-delayed-downscale': '1h' }))).toEqual([
    expect.stringContaining('which only a mirror uses'),
  ]);
});

test("does not gate a Deployment's ReplicaSet a second time", () => {
  const owned = JSON.parse(JSON.stringify(zone('a')));
  owned.metadata.ownerReferences = [{ kind: 'Deployment', name: 'a', uid: '1', controller: true }];
  expect(parseWorkload('ReplicaSet', owned)).toBeUndefined();
});
