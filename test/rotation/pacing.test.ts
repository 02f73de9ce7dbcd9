import { expect, test } from '@jest/globals';
import { measureHealth } from '../../activities/health.ts';
import { pathOf, PODS } from '../../kube/resources.ts';
import { LOOPBACK, reservePort } from '../../sandbox/ports.ts';
import { A, B, expectEvent, groupStatus, responseOf } from '../support/gate.ts';
import { eventually, sharedZonegate, threeZones } from '../support/index.ts';
import { startPrometheus } from './prometheus.ts';
import { refereed } from './referee.ts';
import {
  expectIdle,
  expectRolledOut,
  expectWait,
  mark,
  metricsOf,
  release,
  rotationOf,
} from './steps.ts';

const prometheusPort = await reservePort();
const prometheusUrl = new URL(`http://${LOOPBACK}:${prometheusPort}`);
const withZonegate = sharedZonegate({
  spareNamespaces: 0,
  workerFlags: [`--prometheus-url=${prometheusUrl}`, '--resync-interval=5s'],
});

function paced(replicas: number, pacing: Record<string, string>) {
  const keys = Object.entries(pacing).map(([key, value]) => [`zonegate.io/rotation-${key}`, value]);
  return threeZones({ replicas, a: { annotations: Object.fromEntries(keys) } });
}

test.concurrent(
  'holds the next zone until a real Prometheus passes it, and tells failed from unmeasured',
  withZonegate(
    refereed({}, async (world, referee) => {
      const query = 'error_ratio{path="a&b=c"} < bool 0.01';
      await world.deploy(paced(1, { 'health-query': query, 'health-interval': '1s' }));
      await release(world);
      await expectWait(world, 'health-unknown', /could not be measured: .* cannot be queried/);

      let exposed = 'other 1';
      await startPrometheus(world, prometheusPort, () => exposed);
      await expectWait(world, 'health-unknown', /returns no data/);
      exposed = 'error_ratio{path="a&b=c"} 0.5';
      await expectWait(world, 'health-failed', new RegExp(`before ${B} failed: .* is 0 for`));
      await expectEvent(world, B, 'Waiting', /health gate .* failed/);
      expect(await referee.taken()).toEqual([`${A}-0`]);

      const queries = ['1', 'vector(+Inf)', '0', 'vector(0) / 0', 'up[1m]', 'sum('];
      const found = await Promise.all(
        queries.map((text) => measureHealth({ prometheusUrl }, text)),
      );
      expect(found).toMatchObject([
        { kind: 'passed' },
        { kind: 'passed' },
        { kind: 'failed' },
        { kind: 'unknown', reason: expect.stringContaining('NaN') },
        { kind: 'unknown', reason: expect.stringContaining('instant vector') },
        { kind: 'unknown', reason: expect.stringContaining('parse error') },
      ]);

      exposed = 'error_ratio{path="a&b=c"} 0';
      await expectRolledOut(world);
    }),
  ),
);

test.concurrent(
  'starts again after a cancel and after a terminate, and still owes its soak',
  withZonegate(
    refereed({}, async (world, referee) => {
      await world.deploy(paced(1, { 'zone-soak': '12h' }));
      await release(world);
      await expectWait(world, 'soak');
      for (const end of ['cancel', 'terminate'] as const) {
        const { runId } = await rotationOf(world).describe();
        await rotationOf(world)[end]();
        await eventually(async () => {
          const next = await rotationOf(world).describe();
          expect(next.runId).not.toBe(runId);
          expect((await rotationOf(world).query<any>('status')).doing).toContain('the soak');
        });
      }
      expect(await referee.taken()).toEqual([`${A}-0`]);
    }),
  ),
);

test.concurrent(
  'tells of a stall in the status, an Event and a metric, and goes on when it can',
  withZonegate(
    refereed({}, async (world) => {
      await world.deploy(paced(1, { 'stall-after': '1s' }));
      const start = world.kubelet.keepPending(`${A}-0`);
      await release(world);
      const stuck = new RegExp(`no progress since .*${A}-0 is not ready`);
      await expectWait(world, 'stalled', stuck);
      await expectEvent(world, B, 'RotationStalled', /no progress since/);
      const series = `zonegate_rotation_stalls_total{namespace="${world.namespace}",group="ingester"}`;
      expect(await metricsOf(world)).toContain(series);
      expect((await groupStatus(world)).running).toEqual([rotationOf(world).workflowId]);

      start();
      await expectRolledOut(world);
      await expectIdle(world);
    }),
  ),
);

test.concurrent(
  'says why when the API server refuses a deletion, and counts that as a stall',
  withZonegate(
    refereed({}, async (world, referee) => {
      await world.deploy(paced(1, { 'stall-after': '1s' }));
      const apiVersion = 'admissionregistration.k8s.io/v1';
      const metadata = { name: `${world.namespace}-keep` };
      const rule = { apiGroups: [''], apiVersions: ['v1'], resources: ['pods'] };
      const policy = {
        matchConstraints: {
          namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': world.namespace } },
          objectSelector: { matchLabels: { keep: 'true' } },
          resourceRules: [{ ...rule, operations: ['DELETE'] }],
        },
        validations: [{ expression: 'false', message: 'kept by policy' }],
      };
      const binding = { policyName: metadata.name, validationActions: ['Deny'] };
      await world.apply(
        { apiVersion, kind: 'ValidatingAdmissionPolicy', metadata, spec: policy },
        { apiVersion, kind: 'ValidatingAdmissionPolicyBinding', metadata, spec: binding },
      );
      const keep = (value: string) =>
        world.patch(`pod/${A}-0`, { metadata: { labels: { keep: value } } });
      await keep('true');
      world.cleanup.add(() => keep('false'));
      await eventually(async () => {
        const probe = world.kube.remove(pathOf(PODS, world.namespace, `${A}-0`), {
          dryRun: ['All'],
        });
        expect((await responseOf(probe)).status).toBe(422);
      });

      await mark(world, `${A}-0`);
      await expectEvent(world, A, 'RotationFailed', /Cannot delete .*-0: .*kept by policy/);
      await expectWait(world, 'stalled');
      expect(await referee.taken()).toEqual([]);
    }),
  ),
);
