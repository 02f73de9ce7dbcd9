import { expect, test } from '@jest/globals';
import { checkCaBundles } from '../../cli/check/certificate.ts';
import { Report } from '../../cli/check/report.ts';
import { checkConfigurations, listHooks } from '../../cli/check/webhooks.ts';
import { leftovers } from '../../cli/uninstall/leftovers.ts';

function webhook(path: string, resources: string[], fields = {}) {
  const service = { namespace: 'mimir', name: 'zonegate-webhook', path: `/admission/${path}` };
  const name = `${path}.zonegate.io`;
  return { name, rules: [{ resources }], clientConfig: { service }, ...fields };
}

function audit(fields = {}, resources = ['zonegroups', 'zonegroups/scale']) {
  return webhook('zonegroup-audit', resources, { failurePolicy: 'Ignore', ...fields });
}

const GATES = [
  webhook('prepare-downscale', ['*/*']),
  webhook('no-downscale', ['*/*']),
  webhook('pod-eviction', ['pods/eviction']),
  webhook('zpdb-validation', ['zoneawarepoddisruptionbudgets'], { failurePolicy: 'Ignore' }),
];

function listing(webhooks: object[]) {
  return async (path: string) =>
    path.includes('validating') ? [{ metadata: { name: 'zonegate' }, webhooks }] : [];
}

function hooksOf(webhooks: object[]) {
  return listHooks({ kube: { list: listing(webhooks) } } as any);
}

async function findings(webhooks: object[], { hasZoneGroup = true, onlyObserves = false } = {}) {
  const unset = { ok: true, value: undefined };
  const zoneGroup = hasZoneGroup ? { name: 'ingester' } : undefined;
  const settings = new Proxy({ zoneGroup }, { get: (own, key) => (key in own ? own[key] : unset) });
  const workloads: any = [{ kind: 'StatefulSet', settings }];
  const scope = { namespace: 'mimir', hooks: await hooksOf([...GATES, ...webhooks]), workloads };
  const report = new Report('Webhooks');
  checkConfigurations(report, scope, onlyObserves);
  return report.findings.map(({ level, message }) => `${level}: ${message}`);
}

test('passes the audit webhook as the chart installs it', async () => {
  expect(await findings([audit()])).toEqual(['ok: all five cover mimir']);
});

test.each([
  ['is missing', [], /^warning: no zonegroup-audit webhook covers mimir/],
  ['is not sent a scale', [audit({}, ['zonegroups'])], /^warning: no rule sends zonegroups\/scale/],
  ['fails closed', [audit({ failurePolicy: 'Fail' })], /^warning: .* failurePolicy Fail/],
  ['selects objects', [audit({ objectSelector: { matchLabels: { a: 'b' } } })], /objectSelector/],
])('reports an audit webhook that %s', async (_, webhooks, finding) => {
  expect(await findings(webhooks)).toEqual([expect.stringMatching(finding)]);
});

test.each([{ hasZoneGroup: false }, { onlyObserves: true }])(
  'needs no audit webhook with %j',
  async (options) => {
    expect(await findings([], options)).toEqual(['ok: all four cover mimir']);
  },
);

test("checks the audit webhook's caBundle", async () => {
  const report = new Report('Certificate');
  checkCaBundles(report, await hooksOf([audit()]));
  expect(report.findings).toMatchObject([
    { level: 'error', message: expect.stringContaining('holds no certificate') },
  ]);
});

test.each([
  ['', 'refuses guarded shrinks and evictions until it is deleted'],
  ['observe-', 'only observes, and refuses nothing'],
])(
  'uninstall says what a configuration of %sprepare-downscale still does',
  async (prefix, effect) => {
    const name = `${prefix}prepare-downscale.zonegate.io`;
    const webhooks = [webhook('prepare-downscale', ['*/*'], { name })];
    const kube = { list: listing(webhooks), find: async () => ({ metadata: { name: 'mimir' } }) };
    const session: any = { kube, settings: { namespaces: ['mimir'] } };
    const lines = await leftovers(session, [
      { namespace: 'mimir', name: 'ingester', workloads: [] },
    ]);
    expect(lines).toContain(`ValidatingWebhookConfiguration zonegate, which ${effect}`);
  },
);
