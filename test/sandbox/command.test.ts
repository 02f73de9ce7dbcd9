import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { afterEach, expect, test } from '@jest/globals';
import { spawnGuarded } from '../../sandbox/command.ts';
import { runKubectl } from '../../sandbox/kubectl.ts';
import { scratchFolder } from '../../sandbox/leftovers.ts';
import { PACKAGE_ROOT, ZONEGATE_MAIN } from '../../sandbox/paths.ts';
import { listen, reservePort } from '../../sandbox/ports.ts';
import { eventually } from '../support/index.ts';
import { Cleanup } from '../support/servers.ts';

// Each test starts a whole sandbox, so they run one at a time.
const TIMEOUT_MS = 300_000;
const CHART_OUTPUT = join(PACKAGE_ROOT, 'test/sandbox/fixtures/chart-output.yaml');

const cleanup = new Cleanup();
afterEach(() => cleanup.run());

function startSandbox(args: string[], env = {}) {
  const temp = scratchFolder('zonegate-command-');
  cleanup.add(temp.remove);
  const command = [ZONEGATE_MAIN, 'sandbox', ...args];
  const fullEnv = { ...process.env, ...env, TMPDIR: temp.path };
  const child = spawnGuarded(process.execPath, command, 'pipe', fullEnv);
  cleanup.add(() => child.kill('SIGKILL'));
  let output = '';
  for (const stream of [child.stdout!, child.stderr!]) {
    stream.on('data', (text) => (output += text));
  }
  return {
    child,
    output: () => output,
    ended: once(child, 'close').then(([code]) => ({ code, output })),
    says: (text: string) =>
      eventually(() => expect(output).toContain(text), { timeoutMs: TIMEOUT_MS / 2 }),
    /** Every server names a file in the sandbox's folder on its command line. */
    processes: () =>
      execFileSync('ps', ['-A', '-ww', '-o', 'args='], { encoding: 'utf8' })
        .split('\n')
        .filter((line) => line.includes(`${temp.path}/`)),
    files: () => readdirSync(temp.path),
  };
}

/** Settings that lead to a server of ours, which counts who comes. */
async function usersOwnSettings() {
  const visits: string[] = [];
  const server = createServer((socket) => visits.push(String(socket.destroy().remotePort)));
  const port = await reservePort();
  await listen(server, port);
  cleanup.add(() => server.close());
  const address = `127.0.0.1:${port}`;
  const home = scratchFolder('zonegate-home-');
  cleanup.add(home.remove);
  const kubeconfig = {
    clusters: [{ name: 'real', cluster: { server: `https://${address}` } }],
    contexts: [{ name: 'real', context: { cluster: 'real' } }],
    'current-context': 'real',
  };
  const files = {
    kubeconfig: JSON.stringify(kubeconfig),
    'temporalio/temporal.toml': `[profile.default]\naddress = "${address}"\nnamespace = "real"\n`,
  };
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(home.path, name)), { recursive: true });
    writeFileSync(join(home.path, name), text);
  }
  const env = {
    KUBECONFIG: join(home.path, 'kubeconfig'),
    XDG_CONFIG_HOME: home.path,
    TEMPORAL_ADDRESS: address,
    TEMPORAL_NAMESPACE: 'real',
    TEMPORAL_TLS: 'true',
  };
  return { env, visits };
}

test(
  "gives the whole tour without touching the user's own cluster or Temporal",
  async () => {
    const { env, visits } = await usersOwnSettings();
    const sandbox = startSandbox(['--exit'], env);
    const { code, output } = await sandbox.ended;
    expect(output).toContain('All 6 steps went as told.');
    expect(code).toBe(0);
    expect(visits).toEqual([]);
    expect(sandbox.files()).toEqual([]);
  },
  TIMEOUT_MS,
);

test(
  "rehearses a user's manifests, says what it left out, and leaves nothing after Ctrl-C",
  async () => {
    const sandbox = startSandbox(['-f', CHART_OUTPUT]);
    await sandbox.says('Ctrl-C');
    for (const line of [
      /Skipped ValidatingWebhookConfiguration no-downscale/,
      /Skipped ServiceMonitor ingester .*does not serve/,
      /Only stored Job make-buckets/,
      /Refused PodDisruptionBudget outdated .*policy\/v1beta1/,
      /Refused ConfigMap misspelt .*unknown field "date"/,
      /Objects applied: 5 of 9/,
      /Pods ready: 2/,
    ]) {
      expect(sandbox.output()).toMatch(line);
    }

    const kubeconfig = /KUBECONFIG=(\S+)/.exec(sandbox.output())![1];
    const scale = ['scale', '-n', 'mimir', 'statefulset/ingester-zone-a', '--replicas=1'];
    expect(await runKubectl(kubeconfig, scale)).toMatchObject({ code: 0 });
    await sandbox.says('ingester-zone-a-1 stops, prepared');
    const page = await fetch(/Temporal UI: (\S+)/.exec(sandbox.output())![1]);
    expect(await page.text()).toContain('<html');

    expect(sandbox.processes().length).toBeGreaterThanOrEqual(6);
    sandbox.child.kill('SIGINT');
    expect(await sandbox.ended).toMatchObject({ code: 0 });
    await eventually(() => expect(sandbox.processes()).toEqual([]));
    expect(existsSync(kubeconfig)).toBe(false);
  },
  TIMEOUT_MS,
);

test.each(['SIGKILL', 'SIGINT'] as const)(
  'leaves nothing after %s in mid-start',
  async (signal) => {
    const sandbox = startSandbox([]);
    await eventually(() => expect(sandbox.processes().join()).toContain('kube-apiserver --'));
    sandbox.child.kill(signal);
    await eventually(() => expect([...sandbox.processes(), ...sandbox.files()]).toEqual([]));
  },
);

test('refuses a missing file before it starts anything', async () => {
  expect(await startSandbox(['-f', 'gone.yaml']).ended).toEqual({
    code: 1,
    output: 'error: Cannot read gone.yaml: no such file or folder.\n',
  });
});
