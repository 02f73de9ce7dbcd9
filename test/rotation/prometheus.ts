import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { listen, LOOPBACK, reservePort } from '../../sandbox/ports.ts';
import { findProgram } from '../../sandbox/programs.ts';
import { answersOk, Service } from '../../sandbox/service.ts';
import { servers, type World } from '../support/index.ts';

/** Runs a real Prometheus until the test ends. It scrapes whatever `exposed` returns. */
export async function startPrometheus(
  world: World,
  port: number,
  exposed: () => string,
): Promise<void> {
  const exporter = createServer((_, response) => {
    response.setHeader('content-type', 'text/plain; version=0.0.4').end(`${exposed()}\n`);
  });
  const exporterPort = await reservePort();
  await listen(exporter, exporterPort);
  world.cleanup.add(() => exporter.close());
  await scrapeWithPrometheus(world, port, `${LOOPBACK}:${exporterPort}`);
}

export async function scrapeWithPrometheus(world: World, port: number, target: string) {
  const stem = join(servers().dataFolder, `${world.namespace}-prometheus`);
  const targets = [target];
  const job = { job_name: 'ingester', scrape_interval: '1s', static_configs: [{ targets }] };
  await writeFile(`${stem}.yaml`, JSON.stringify({ scrape_configs: [job] }));
  const prometheus = new Service({
    name: `${world.namespace}-prometheus`,
    program: await findProgram('prometheus'),
    args: [
      `--config.file=${stem}.yaml`,
      `--storage.tsdb.path=${stem}`,
      `--web.listen-address=${LOOPBACK}:${port}`,
    ],
    logFolder: servers().logFolder,
    probe: answersOk(`http://${LOOPBACK}:${port}/-/ready`),
  });
  world.cleanup.add(() => prometheus.kill());
  await prometheus.start();
}
