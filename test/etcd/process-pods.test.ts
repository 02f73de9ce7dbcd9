import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { Informer } from '../../kube/informer.ts';
import { pathOf, PODS } from '../../kube/resources.ts';
import { createLog } from '../../runtime/log.ts';
import { processPods } from '../../sandbox/kubelet/process/process-runner.ts';
import { reservePort } from '../../sandbox/ports.ts';
import { eventually, servers, withCluster, type World, zone } from '../support/index.ts';

const programs = { node: process.execPath, sh: '/bin/sh', absent: '/no/such/program' };
const withProcesses = (body: (world: World) => Promise<void>) =>
  withCluster(body, { runnerFor: processPods(programs, servers()) });

const POD_IP = { name: 'POD_IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } };
const POD_NAME = { name: 'POD_NAME', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } };

// It counts its starts in a file, has a child process, and fails its probe after a POST.
const SERVER = `
  const fs = require('fs');
  const [port, file, ...args] = process.argv.slice(1);
  fs.appendFileSync(file, 'x');
  const child = require('child_process').spawn('sleep', ['600']);
  if (process.env.ON_TERM) process.on('SIGTERM', () => eval(process.env.ON_TERM));
  let status = 200;
  require('http').createServer((request, response) => {
    if (request.method === 'POST') status = 503;
    const starts = fs.readFileSync(file).length;
    const body = { args, env: process.env, starts, pids: [process.pid, child.pid] };
    response.writeHead(status).end(JSON.stringify(body));
  }).listen(port, process.env.POD_IP);`;

/** Deploys a StatefulSet of one such server, and returns a function that calls its pod. */
async function deployServer(world: World, name: string, { args = [], env = [], grace = 60 }: any) {
  const port = await reservePort();
  const container = {
    name: 'app',
    image: 'node:1',
    command: ['node', '-e', SERVER],
    args: [String(port), '/data/starts', ...args],
    env: [POD_IP, POD_NAME, ...env],
    ports: [{ name: 'http', containerPort: port }],
    volumeMounts: [{ name: 'data', mountPath: '/data' }],
    readinessProbe: { httpGet: { port: 'http' }, periodSeconds: 1, timeoutSeconds: 10 },
  };
  const podSpec = { containers: [container], terminationGracePeriodSeconds: grace };
  await world.deploy(zone(name, { replicas: 1, prepare: false, claims: true, podSpec }));
  return async (method = 'GET'): Promise<any> => {
    const { podIP } = (await world.get(`pod/${name}-0`)).status;
    return (await fetch(`http://${podIP}:${port}`, { method })).json();
  };
}

function barePod(name: string, container: object, restartPolicy = 'Always') {
  const spec = { restartPolicy, containers: [{ name: 'app', image: 'sh', ...container }] };
  return { apiVersion: 'v1', kind: 'Pod', metadata: { name }, spec };
}

async function expectStatus(world: World, pod: string, phase: string, container: object) {
  await eventually(async () => {
    const { status } = await world.get(`pod/${pod}`);
    expect(status).toMatchObject({ phase, containerStatuses: [container] });
  });
}

/** The last status that a watch sees of each pod that goes. */
async function watchLastStatuses(world: World): Promise<Record<string, any>> {
  const last: Record<string, any> = {};
  const informer = new Informer<any>(world.kube, createLog('silent'), {
    path: pathOf(PODS, world.namespace),
    parse: (pod) => pod,
    onChange: (before, after) => void (after ?? (last[before.metadata.name] = before.status)),
  }).start();
  world.cleanup.add(() => informer.stop());
  await eventually(() => expect(informer.state).toBe('watching'));
  return last;
}

test.concurrent(
  'runs a process with its arguments, its address, its probe and a folder for its claim',
  withProcesses(async (world) => {
    const env = [{ name: 'WHO', value: '$(POD_NAME) $(LATER)' }, { name: 'LATER' }];
    const args = ['$(WHO)', '$$(WHO)', '/database', '--dir=/data/a'];
    const call = await deployServer(world, 'app', { args, env });
    const first = await call();
    const folder = expect.stringMatching(/^--dir=\/.+\/claims\/[^/]+\/a$/);
    expect(first.args).toEqual(['app-0 $(LATER)', '$(WHO)', '/database', folder]);
    expect(first.env).not.toHaveProperty('ZONEGATE_TEST_SERVERS');

    await call('POST');
    await expectStatus(world, 'app-0', 'Running', { ready: false, started: true });

    await world.remove('pod/app-0');
    await eventually(async () => expect(await call()).toMatchObject({ starts: 2 }));
    expect((await call()).env.POD_IP).not.toBe(first.env.POD_IP);

    await world.remove('persistentvolumeclaim/data-app-0');
    await world.remove('pod/app-0');
    await eventually(async () => expect(await call()).toMatchObject({ starts: 1 }));
  }),
);

test.concurrent(
  'shows how each process ended before its pod goes',
  withProcesses(async (world) => {
    const last = await watchLastStatuses(world);
    const onTerm = (value: string) => [{ name: 'ON_TERM', value }];
    await deployServer(world, 'clean', { env: onTerm('setTimeout(process.exit, 500)') });
    await deployServer(world, 'plain', {});
    await deployServer(world, 'stubborn', { env: onTerm('0'), grace: 1 });
    for (const name of ['clean', 'plain', 'stubborn']) await world.remove(`pod/${name}-0`);

    const ended = (phase: string, exitCode: number) => ({
      phase,
      containerStatuses: [{ ready: false, state: { terminated: { exitCode } } }],
    });
    await eventually(() => {
      expect(last).toMatchObject({
        'clean-0': ended('Succeeded', 0),
        'plain-0': ended('Failed', 143),
        'stubborn-0': ended('Failed', 137),
      });
    });
  }),
);

test.concurrent(
  'restarts by the restart policy, and says why a pod cannot run',
  withProcesses(async (world) => {
    const secret = { name: 'KEY', valueFrom: { secretKeyRef: { name: 'keys', key: 'key' } } };
    await world.apply(
      barePod('crashing', { args: ['-c', 'exit 3'] }),
      barePod('done', { args: ['-c', 'exit 0'] }, 'OnFailure'),
      barePod('absent', { image: 'absent' }, 'Never'),
      barePod('secret', { env: [secret] }),
      barePod('simulated', { image: 'other:1' }),
    );
    await expectStatus(world, 'crashing', 'Running', {
      state: { waiting: { reason: 'CrashLoopBackOff' } },
      lastState: { terminated: { exitCode: 3 } },
    });
    await eventually(() => expect(world.kubelet.pod('crashing').restartCount).toBeGreaterThan(1));
    await expectStatus(world, 'done', 'Succeeded', { restartCount: 0 });
    await expectStatus(world, 'absent', 'Failed', {
      state: { terminated: { reason: 'StartError' } },
    });
    await expectStatus(world, 'secret', 'Pending', {
      state: { waiting: { message: expect.stringContaining('Give KEY a value') } },
    });
    await expectStatus(world, 'simulated', 'Running', { ready: true });
  }),
);

test.concurrent(
  'leaves no process behind when the kubelet stops',
  withProcesses(async (world) => {
    const { pids } = await (await deployServer(world, 'app', {}))();
    expect(pids.filter(runs)).toHaveLength(2);
    await world.kubelet.stop();
    await eventually(() => expect(pids.filter(runs)).toEqual([]));
  }),
);

/** A zombie does not count: in a container, nobody may be there to collect it. */
function runs(pid: number): boolean {
  const file = `/proc/${pid}/stat`;
  return existsSync(file) && !/\) Z /.test(readFileSync(file, 'utf8'));
}
