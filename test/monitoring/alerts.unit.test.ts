import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { runCommand } from '../../sandbox/command.ts';
import { scratchFolder } from '../../sandbox/leftovers.ts';
import { PACKAGE_ROOT } from '../../sandbox/paths.ts';
import { findProgram } from '../../sandbox/programs.ts';
import { ALERTS, ALERTS_FILE } from './files.ts';

interface Case {
  alert: string;
  promise: string;
  /** One value a minute, in promtool's notation. */
  series: Record<string, string>;
  quietAt?: string;
  firesAt?: string;
  labels?: Record<string, string>;
}

const GROUP = { namespace: 'mimir', group: 'ingester' };
const ofGroup = (name: string, more = '') => `${name}{namespace="mimir",group="ingester"${more}}`;

/** A gauge that two replicas report, and that turns to `value` after 10 minutes. */
function lasting(alert: string, series: string, minutes: number, values = '0x9 1x2000'): Case {
  const replicas = ['a', 'b'].map((pod) => [series.replace('}', `,pod="${pod}"}`), values]);
  return {
    alert,
    promise: `fires once for two replicas, after ${minutes} minutes`,
    series: Object.fromEntries(replicas),
    quietAt: `${9 + minutes}m`,
    firesAt: `${10 + minutes}m`,
    labels: GROUP,
  };
}

function counted(alert: string, name: string, labels?: { namespace: string }): Case[] {
  const series = `${name}{pod="a"${labels ? ',namespace="mimir"' : ''}}`;
  const once = (promise: string, values: string, quietAt: string, firesAt?: string): Case => ({
    alert,
    promise,
    series: { [series]: values },
    quietAt,
    firesAt,
    labels,
  });
  return [
    once('fires at the first increment', '0x59 1x60', '59m', '61m'),
    once('fires if the first scrape already shows it, and ends', '_x60 1x90', '100m', '61m'),
    once('does not fire again after a gap in the scrapes', '1x59 _x40 1x20', '105m'),
  ];
}

const CASES: Case[] = [
  {
    alert: 'ZonegateDown',
    promise: 'fires when one replica has vanished and the other is unready',
    series: {
      'zonegate_ready{role="webhook",pod="a"}': '1x9 stale',
      'zonegate_ready{role="webhook",pod="b"}': '1x29 0x30',
      'zonegate_ready{role="worker",pod="c"}': '1x60',
    },
    quietAt: '29m',
    firesAt: '36m',
    labels: { role: 'webhook' },
  },
  {
    alert: 'ZonegateDown',
    promise: 'fires when no replica is scraped at all',
    series: { 'zonegate_ready{role="worker"}': '1x9 stale' },
    quietAt: '12m',
    firesAt: '60m',
    labels: { role: 'worker' },
  },
  {
    alert: 'ZonegateTemporalDown',
    promise: 'fires only when no replica reaches Temporal',
    series: {
      'zonegate_temporal_reachable{pod="a"}': '0x60',
      'zonegate_temporal_reachable{pod="b"}': '1x19 0x40',
    },
    quietAt: '19m',
    firesAt: '25m',
  },
  {
    alert: 'ZonegateGroupNotAnswering',
    promise: 'stays quiet while Temporal is down',
    series: {
      [ofGroup('zonegate_group_answering')]: '0x60',
      'zonegate_temporal_reachable{pod="a"}': '0x29 1x30',
    },
    quietAt: '29m',
    firesAt: '40m',
    labels: GROUP,
  },
  {
    alert: 'ZonegateCodecDown',
    promise: 'fires only when no replica reaches the codec server',
    series: {
      'zonegate_codec_reachable{pod="a"}': '0x60',
      'zonegate_codec_reachable{pod="b"}': '1x19 0x40',
    },
    quietAt: '19m',
    firesAt: '25m',
  },
  {
    alert: 'ZonegateGroupNotAnswering',
    promise: 'stays quiet while the codec server is down',
    series: {
      [ofGroup('zonegate_group_answering')]: '0x60',
      'zonegate_temporal_reachable{pod="a"}': '1x60',
      'zonegate_codec_reachable{pod="a"}': '0x29 1x30',
    },
    quietAt: '29m',
    firesAt: '40m',
    labels: GROUP,
  },
  {
    alert: 'ZonegateCertificateExpiring',
    promise: 'fires in the last week',
    series: { 'zonegate_certificate_expiry_timestamp_seconds{pod="a"}': `${7 * 86400 + 1800}x60` },
    quietAt: '40m',
    firesAt: '50m',
  },
  {
    alert: 'ZonegateHealthGateClosed',
    promise: 'ignores a cooldown',
    series: { [ofGroup('zonegate_waits', ',cause="cooldown"')]: '1x60' },
    quietAt: '60m',
  },
  ...counted('ZonegateWorkflowLost', 'zonegate_lost_workflows_total', { namespace: 'mimir' }),
  ...counted('ZonegateBypassed', 'zonegate_bypasses_total', { namespace: 'mimir' }),
  ...counted('ZonegateNondeterminism', 'zonegate_nondeterminism_errors_total'),
  lasting('ZonegateUndoRefused', ofGroup('zonegate_undo_refused_pods'), 0),
  lasting('ZonegateUndoPending', ofGroup('zonegate_undo_pending_pods'), 5),
  lasting('ZonegateUncleanExit', ofGroup('zonegate_unclean_exit_pods', ',zone="a"'), 0),
  ...counted('ZonegatePreparationFailed', 'zonegate_preparation_failures_total', {
    namespace: 'mimir',
  }),
  lasting('ZonegatePodsStayPrepared', ofGroup('zonegate_prepared_pods'), 30),
  lasting('ZonegateRotationStalled', ofGroup('zonegate_rotation_stalled'), 5),
  lasting(
    'ZonegateHealthGateClosed',
    ofGroup('zonegate_waits', ',cause="health-failed"'),
    15,
    '_x10 1x60',
  ),
  lasting('ZonegateGroupMisconfigured', ofGroup('zonegate_group_problems'), 15),
  lasting('ZonegatePausedLong', ofGroup('zonegate_group_paused'), 24 * 60),
];

function promtoolTest({ alert, series, quietAt, firesAt, labels }: Case) {
  const rule = ALERTS.find((candidate) => candidate.alert === alert)!;
  const all: Record<string, string> = { job: 'zonegate', ...labels, ...rule.labels };
  // A label that the alert lacks would leave a hole in its summary.
  const summary = rule.annotations.summary.replace(
    /{{ \$labels\.(\w+) }}/g,
    (_, name) => all[name],
  );
  const firing = [{ exp_labels: all, exp_annotations: { summary } }];
  return {
    interval: '1m',
    input_series: Object.entries(series).map(([name, values]) => ({
      series: name.replace('{', '{job="zonegate",'),
      values,
    })),
    alert_rule_test: [
      { alertname: alert, eval_time: quietAt, exp_alerts: [] },
      { alertname: alert, eval_time: firesAt, exp_alerts: firing },
    ].filter((step) => step.eval_time),
  };
}

test.each(CASES)('$alert $promise', async (row) => {
  const folder = scratchFolder('zonegate-alerts-');
  try {
    const file = join(folder.path, 'test.json');
    writeFileSync(file, JSON.stringify({ rule_files: [ALERTS_FILE], tests: [promtoolTest(row)] }));
    const result = await runCommand(await findProgram('promtool'), ['test', 'rules', file]);
    expect(result.stdout + result.stderr).toContain('SUCCESS');
  } finally {
    await folder.remove();
  }
});

test('every alert is shown to fire, and has an entry in the runbook', () => {
  const names = new Set(ALERTS.map(({ alert }) => alert));
  const runbook = readFileSync(join(PACKAGE_ROOT, 'docs/runbook.md'), 'utf8');
  expect(new Set(CASES.filter(({ firesAt }) => firesAt).map(({ alert }) => alert))).toEqual(names);
  expect(new Set(runbook.match(/(?<=^## )Zonegate\w+$/gm))).toEqual(names);
});
