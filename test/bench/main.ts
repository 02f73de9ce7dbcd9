import { execFileSync } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { availableParallelism, cpus, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Command } from 'commander';
import { BUDGETS, pathOf, STATEFUL_SETS } from '../../kube/resources.ts';
import { messageOf } from '../../rules/text.ts';
import { sleep } from '../../runtime/wait.ts';
import { ControlPlane } from '../../sandbox/control-plane.ts';
import { scratchFolder } from '../../sandbox/leftovers.ts';
import { findProgram } from '../../sandbox/programs.ts';
import { TemporalServer } from '../../sandbox/temporal.ts';
import { uniqueName } from '../support/servers.ts';
import { World } from '../support/world.ts';
import { OVERLOAD } from './overload.ts';
import {
  cpuPercent,
  cpuSeconds,
  peer,
  residentMiB,
  type Subject,
  TUNED,
  zonegate,
} from './subjects.ts';
import {
  deploy,
  groupsOfThirty,
  median,
  medianShrinkMs,
  realisticZone,
  WORK,
  type Work,
} from './work.ts';

const options = new Command('npm run bench --')
  .option('--peer <binary>', 'also measure this rollout-operator, as shipped and tuned')
  .option('--tuned-only', 'leave out the peer as shipped, which takes minutes')
  .option('--baseline <main.js>', "instead compare with another build's dist/cli/main.js")
  .option('--rounds <count>', 'how often the two builds take turns', '3')
  .option(
    '--only <rows>',
    `some of: ${[...WORK, ...OVERLOAD].map(({ key }) => key).join(',')},growth`,
  )
  .parse()
  .opts();
const isWanted = (key: string) => options.only?.split(',').includes(key) ?? true;

const data = scratchFolder('zonegate-bench-data-');
const folders = {
  dataFolder: data.path,
  logFolder: mkdtempSync(join(tmpdir(), 'zonegate-bench-logs-')),
};
const controlPlane = await ControlPlane.create(folders);
const temporal = await TemporalServer.create(folders);

async function openWorld(): Promise<World> {
  const world = new World(uniqueName('bench'), controlPlane.kubeconfig, temporal.address);
  await world.open();
  return world;
}

/** Removes a row's objects, so that the next row starts from an empty namespace. */
async function clear(world: World): Promise<void> {
  world.kubelet.startDelayMs = 0;
  const removeAll = (path: string) => world.kube.remove(path, undefined, { timeoutMs: 120_000 });
  await removeAll(pathOf(STATEFUL_SETS, world.namespace));
  await removeAll(pathOf(BUDGETS, world.namespace));
  while (world.kubelet.pods().length > 0) await sleep(200);
  await removeAll(`/api/v1/namespaces/${world.namespace}/persistentvolumeclaims`);
  await sleep(1000);
}

const shown = (value: number) => Number(value.toPrecision(3));

/** Each overload gets processes of its own, so that no row inherits a backlog or a grown heap. */
async function measure(subject: Subject, rows: Work[]): Promise<Map<string, number>> {
  if (rows.length > 0) console.log(`\n${subject.name}`);
  const together = rows.filter((row) => !OVERLOAD.includes(row));
  const apart = rows.filter((row) => OVERLOAD.includes(row)).map((row) => [row]);
  const values = [];
  for (const some of [together, ...apart]) {
    if (some.length > 0) values.push(...(await measureInOneWorld(subject, some)));
  }
  return new Map(values);
}

async function measureInOneWorld(subject: Subject, rows: Work[]): Promise<Map<string, number>> {
  const values = new Map<string, number>();
  const world = await openWorld();
  const processes = await subject.install(world, folders);
  for (const row of rows) {
    const spent = () => [processes, [temporal], controlPlane.services].map(cpuSeconds);
    const before = spent();
    try {
      const { value, remark } = await row.run(world, processes);
      values.set(row.key, value);
      const [own, temporals, servers] = spent().map((now, index) => shown(now - before[index]));
      const cost =
        row.unit === 'MiB'
          ? `Temporal: ${shown(residentMiB([temporal]))} MiB`
          : `CPU with set-up: ${own} s, Temporal: ${temporals} s, control plane: ${servers} s`;
      console.log(
        `  ${row.title}: ${shown(value)} ${row.unit}${remark ? ` (${remark})` : ''} [${cost}]`,
      );
    } catch (error) {
      console.log(`  ${row.title}: ${messageOf(error)}`);
      if (subject.name.startsWith('Zonegate')) process.exitCode = 1;
    }
    await clear(world);
  }
  await world.cleanup.run();
  return values;
}

// An idle worker's work is its resync, which comes round once in this time.
const RESYNC_MS = 60_000;

/** A shrink beside the other groups reads their namespace too, and one elsewhere does not. */
async function measureGrowth(subject: Subject): Promise<void> {
  console.log('\nZonegate as the cluster grows');
  const [world, elsewhere] = [await openWorld(), await openWorld()];
  const processes = await subject.install(world, folders, elsewhere.namespace);
  const [worker] = processes;
  // Each kubelet's proxy knows only its own pods.
  worker.args = worker.args.filter((arg) => !arg.startsWith('--pod-proxy'));
  for (const [had, groups] of [
    [0, 20],
    [20, 200],
  ]) {
    await worker.kill();
    const probe = `probe-${groups}-zone-a`;
    await deploy(world, [...groupsOfThirty(groups - had, had), realisticZone(probe, 10)], 0);
    await deploy(elsewhere, [realisticZone(probe, 10)], 0);
    await worker.start();
    // Every group is reconciled once after a start.
    while ((await cpuPercent([controlPlane.apiServer, worker], 3000)) > 25);
    await sleep(RESYNC_MS);
    const [own, temporals] = await Promise.all([
      cpuPercent(processes, RESYNC_MS),
      cpuPercent([temporal], RESYNC_MS),
    ]);
    const memory = `${shown(residentMiB(processes))} MiB (Temporal ${shown(residentMiB([temporal]))})`;
    const beside = shown(await medianShrinkMs(world, probe, 10));
    const apart = shown(await medianShrinkMs(elsewhere, probe, 10));
    console.log(
      `  ${groups} groups, ${groups * 30} pods: ${memory}, idle CPU ${shown(own)}% (Temporal ${shown(temporals)}%)`,
    );
    console.log(`    one shrink: ${beside} ms in their namespace, ${apart} ms in another`);
  }
}

/** The builds take turns, since the machine's speed drifts by more than they are likely to differ. */
async function compareWith(baseline: Subject, ours: Subject, rows: Work[]): Promise<void> {
  const runs = new Map<Subject, Map<string, number>[]>([
    [baseline, []],
    [ours, []],
  ]);
  for (let round = 0; round < Number(options.rounds); round++) {
    for (const subject of round % 2 === 0 ? [baseline, ours] : [ours, baseline]) {
      runs.get(subject)!.push(await measure(subject, rows));
    }
  }
  console.log('\nZonegate against the baseline, by the medians');
  for (const { key, title, unit } of rows) {
    const [before, now] = [baseline, ours].map((subject) =>
      median(runs.get(subject)!.map((run) => run.get(key) ?? NaN)),
    );
    console.log(
      `  ${title}: ${shown(now)} against ${shown(before)} ${unit}, ${shown(now / before)}x`,
    );
  }
}

async function measureAll(ours: Subject, wanted: Work[]): Promise<void> {
  const values = await measure(ours, wanted);
  const rows = wanted.filter((row) => !OVERLOAD.includes(row));
  const memory = rows.filter(({ unit }) => unit === 'MiB');
  const combined =
    memory.length > 0 && (await measure(zonegate('Zonegate in one process', ['run']), memory));

  if (options.peer && rows.length > 0) {
    const binary = resolve(process.env.INIT_CWD ?? '.', options.peer);
    const tuned = await measure(peer('Peer, tuned', binary, TUNED), rows);
    if (!options.tunedOnly) await measure(peer('Peer, as shipped', binary, []), rows);
    console.log('\nZonegate against the tuned peer');
    const ratio = (key: string, value: number) =>
      tuned.has(key) ? `${shown(value / tuned.get(key)!)}x` : 'the peer did not finish';
    for (const { key, title } of rows) {
      console.log(`  ${title}: ${ratio(key, values.get(key) ?? NaN)}`);
    }
    if (combined) {
      console.log(`  The same, in one process: ${ratio('memory', combined.get('memory')!)}`);
    }
  }
  if (isWanted('growth')) await measureGrowth(ours);
}

try {
  console.log(`${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.version}`);
  console.log(
    execFileSync(await findProgram('etcd'), ['--version'])
      .toString()
      .split('\n')[0],
  );
  console.log(`Logs: ${folders.logFolder}`);
  await Promise.all([controlPlane.start(), temporal.start()]);
  const rows = [...WORK, ...OVERLOAD].filter(({ key }) => isWanted(key));
  const ours = zonegate('Zonegate', ['worker', 'webhook']);
  if (options.baseline) {
    const main = resolve(process.env.INIT_CWD ?? '.', options.baseline);
    await compareWith(zonegate('Baseline', ['worker', 'webhook'], main), ours, rows);
  } else {
    await measureAll(ours, rows);
  }
} catch (error) {
  console.error(error);
  process.exitCode = 1;
} finally {
  await Promise.all([controlPlane.stop(), temporal.kill()]);
  data.remove();
  // The sandbox's guard ends whatever still runs.
  process.exit();
}
