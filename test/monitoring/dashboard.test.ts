import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { runCommand } from '../../sandbox/command.ts';
import { PACKAGE_ROOT } from '../../sandbox/paths.ts';
import { LOOPBACK, reservePort } from '../../sandbox/ports.ts';
import { findProgram } from '../../sandbox/programs.ts';
import { scrapeWithPrometheus } from '../rotation/prometheus.ts';
import {
  budget,
  eventually,
  sharedZonegate,
  threeZones,
  type ZonegateWorld,
} from '../support/index.ts';
import { ALERTS, DASHBOARD } from './files.ts';
import { scrapeText } from './scrape.ts';

const withZonegate = sharedZonegate({ workerFlags: ['--resync-interval=1s'], spareNamespaces: 0 });

/** A real Prometheus that scrapes the worker. It gives the series that a query finds. */
async function startPrometheus(world: ZonegateWorld) {
  const port = await reservePort();
  await scrapeWithPrometheus(world, port, new URL(world.worker.httpUrl).host);
  return async (query: string): Promise<object[]> => {
    const response = await fetch(
      `http://${LOOPBACK}:${port}/api/v1/query?${new URLSearchParams({ query })}`,
    );
    const { data, error }: any = await response.json();
    if (error) throw new Error(`${query}: ${error}`);
    return data.result;
  };
}

/** The codec's own test sees its metric, which needs a codec server. */
function isAlwaysServed(name: string): boolean {
  return name !== 'zonegate_codec_reachable';
}

function dashboardQueries(): string[] {
  const panels = DASHBOARD.panels.flatMap(({ targets = [] }: any) =>
    targets.map(({ expr }: any) => expr),
  );
  const variables = DASHBOARD.templating.list
    .filter(({ type }: any) => type === 'query')
    .map(({ query }: any) => query.replace(/^label_values\((.*), (\w+)\)$/, 'count by ($2) ($1)'));
  return [...panels, ...variables].map((query) =>
    query.replaceAll('$__rate_interval', '5m').replace(/\$(job|namespace|group)/g, '.+'),
  );
}

test(
  'every query of the dashboard, and every metric of an alert or the manual, is really served',
  withZonegate(async (world) => {
    const query = await startPrometheus(world);
    await world.deploy(threeZones({ replicas: 2, cooldown: '1h', chained: true }), budget());
    expect(await world.scale('ingester-zone-a', 1)).toMatchObject({ code: 0 });
    await eventually(async () => expect((await world.evict('ingester-zone-a-0')).status).toBe(201));

    const alerted = ALERTS.flatMap(({ expr }) => expr.match(/zonegate_\w+/g) ?? []).filter(
      isAlwaysServed,
    );
    await eventually(async () => {
      for (const text of new Set([...dashboardQueries(), ...alerted])) {
        const series = await query(text);
        const grouping = /^\w+ by \((.*?)\)/.exec(text)?.[1].split(', ') ?? [];
        const metric = expect.objectContaining(
          Object.fromEntries(grouping.map((label) => [label, expect.any(String)])),
        );
        expect({ text, series }).toEqual({
          text,
          series: expect.arrayContaining([expect.objectContaining({ metric })]),
        });
      }
    });

    const input = await scrapeText(world.worker);
    const manual = readFileSync(join(PACKAGE_ROOT, 'docs/monitoring.md'), 'utf8');
    const documented = manual.match(/(?<=`)(zonegate|rollout_operator|temporal|kube)_\w+(?=`)/g)!;
    const isMissing = (name: string) => !input.includes(`# TYPE ${name} `);
    expect(documented.filter(isAlwaysServed).filter(isMissing)).toEqual([]);
    const lint = await runCommand(await findProgram('promtool'), ['check', 'metrics'], { input });
    expect(lint).toMatchObject({ code: 0, stderr: '' });
  }),
);
