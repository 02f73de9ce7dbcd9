import { expect, test } from '@jest/globals';
import { translateRolloutOperatorFlags as translate } from '../../cli/rollout-operator-flags.ts';

test.each([
  ['-x=v', ['run', '-kubernetes.namespace=mimir']],
  ['-x v', ['run', '-kubernetes.namespace', 'mimir']],
  ['--x=v', ['run', '--kubernetes.namespace=mimir']],
  ['no command', ['-kubernetes.namespace=mimir']],
])("reads Go's spelling %s, and leaves the webhooks off", (_spelling, args) => {
  expect(translate(args)).toEqual({
    args: ['run', '--namespace=mimir', '--no-webhooks'],
    warnings: [],
  });
});

test.each([
  [['run', '-n', 'mimir', '--cluster-domain', 'cluster.local.']],
  [['pause', 'ingester', '--reason', '-log.level=debug']],
  [['--help']],
  [[]],
])('leaves our own command line %j alone', (args) => {
  expect(translate(args)).toEqual({ args, warnings: [] });
});

test("keeps rollout-operator's Secret, Service name and tracker as the defaults", () => {
  const given = '-kubernetes.namespace=mimir -server-tls.enabled -use-zone-tracker=true';
  expect(translate([...given.split(' '), '--temporal-address', 'temporal:7233']).args).toEqual([
    'run',
    '--namespace=mimir',
    '--tls-secret=rollout-operator-self-signed-certificate',
    '--tls-secret-namespace=mimir',
    '--tls-dns-name=rollout-operator.mimir.svc',
    '--zone-tracker=rollout-operator-zone-tracker',
    '--temporal-address',
    'temporal:7233',
  ]);
});

test('serves certificate files, and says what that makes idle', () => {
  const translated = translate([
    '-server-tls.enabled=1',
    '-server-tls.self-signed-cert.enabled=false',
    '-server-tls.self-signed-cert.org=Example',
    '-server-tls.cert-file=/tls/tls.crt',
    '-server-tls.key-file=/tls/tls.key',
    '-webhooks.update-ca-bundle=F',
    '-replica-templates.watch-enabled=false',
  ]);
  expect(translated).toEqual({
    args: [
      'run',
      '--tls-cert-file=/tls/tls.crt',
      '--tls-key-file=/tls/tls.key',
      '--no-inject-ca',
      '--no-watch-references',
    ],
    warnings: ['-server-tls.self-signed-cert.org has no effect: the certificate comes from files.'],
  });
});

test('warns once for each flag that has no effect', () => {
  const given = '-reconcile.interval 5s -log.format=json -server-tls.port=1';
  const { warnings } = translate([...given.split(' '), '-zone-tracker.config-map-name=zones']);
  expect(warnings).toEqual([
    '-reconcile.interval has no effect: a change is acted on as soon as it is seen.',
    '-server-tls.port has no effect: the webhooks are off without -server-tls.enabled.',
    '-zone-tracker.config-map-name has no effect: -use-zone-tracker is off.',
  ]);
});

test.each([
  ['-kubernetes.namspace=mimir', 'rollout-operator has no flag -kubernetes.namspace.'],
  ['-kubernetes.namespace', 'The flag -kubernetes.namespace needs a value.'],
  ['-server-tls.enabled=yes', 'The flag -server-tls.enabled takes true or false, not "yes".'],
])('refuses %s', (flag, message) => {
  expect(() => translate(['run', flag])).toThrow(message);
});
