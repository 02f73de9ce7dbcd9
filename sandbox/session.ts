import { messageOf, UserError } from '../runtime/errors.ts';
import type { Say } from './progress.ts';
import { SAMPLE_FILE } from './paths.ts';
import { type Manifest, readManifests } from '../kube/manifest-files.ts';
import { rehearse } from './rehearsal/rehearse.ts';
import { Sandbox } from './sandbox.ts';
import { giveTour } from './tour/tour.ts';

export interface SessionOptions {
  /** The user's manifests. With none, the sample is applied and toured. */
  files: readonly string[];
  /** What their paths are relative to. */
  cwd: string;
  exit: boolean;
  say: Say;
  /** Says what `zonegate check -f` would find in them. */
  lint: (manifests: Manifest[]) => void;
}

// Long enough to watch a rotation, short enough not to wait for one.
const POD_START_MS = 700;
const POD_TERMINATION_MS = 300;

/** `zonegate sandbox`. A signal during the start needs no handler: leftovers.ts cleans up. */
export async function runSandbox({ files, cwd, exit, say, lint }: SessionOptions): Promise<void> {
  const touring = files.length === 0;
  const manifests = await readManifests(touring ? [SAMPLE_FILE] : files, cwd);
  const sandbox = new Sandbox(say);
  try {
    await sandbox.start();
    say(`Temporal UI: ${sandbox.workflowsUrl}`);
    say('');
    lint(manifests.manifests);
    const applied = await rehearse(sandbox, manifests, say);
    if (!applied && (exit || touring)) throw new UserError('The manifests did not all come up.');
    sandbox.kubelet.startDelayMs = POD_START_MS;
    sandbox.kubelet.terminationDelayMs = POD_TERMINATION_MS;
    if (touring) await giveTour(sandbox, say);
    if (!exit) await stayUp(sandbox, say);
  } catch (error) {
    const logs = error instanceof UserError ? undefined : await sandbox.keepLogs();
    throw logs ? new UserError(`${messageOf(error)}\nThe logs are in ${logs}`) : error;
  } finally {
    await sandbox.stop();
  }
}

function shellWord(text: string): string {
  return /^[\w/.:-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

async function stayUp(sandbox: Sandbox, say: Say): Promise<void> {
  // The handlers stay, since npm passes on a Ctrl-C that the terminal has sent us already.
  const interrupted = new Promise<undefined>((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => resolve(undefined));
  });
  const lines = [
    '',
    'The sandbox is up. To use it, paste this into another terminal:',
    '',
    `  export KUBECONFIG=${shellWord(sandbox.controlPlane.kubeconfig)}`,
    `  export TEMPORAL_ADDRESS=${sandbox.temporal.address}`,
    `  export PATH=${shellWord(sandbox.binFolder)}:"$PATH"`,
    '  kubectl get statefulsets,pods --all-namespaces',
    '',
    `Temporal UI: ${sandbox.workflowsUrl}`,
    `Logs:        ${sandbox.logFolder}`,
    'Ctrl-C stops everything and deletes its data.',
  ];
  for (const line of lines) say(line);
  const ended = await Promise.race([interrupted, sandbox.firstExit()]);
  if (ended !== undefined) throw new Error(`${ended} has ended, so the sandbox stops.`);
}
