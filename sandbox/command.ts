import { type ChildProcess, spawn, type StdioOptions } from 'node:child_process';
import { devNull } from 'node:os';
import { guardProcessGroup } from './leftovers.ts';

export interface CommandResult {
  /** Null if a signal ended the command. */
  code: number | null;
  stdout: string;
  stderr: string;
}

export interface CommandOptions {
  input?: string;
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  /** Kills the command. */
  signal?: AbortSignal;
}

const OUTSIDE_SETTINGS = /^(KUBECONFIG$|KUBERNETES_|KUBECTL_|TEMPORAL_|ETCD_|(https?|all)_proxy$)/i;

/** Our environment, without anything that could lead a program to a real cluster or Temporal. */
export function sealedEnvironment(extra: NodeJS.ProcessEnv = {}): NodeJS.ProcessEnv {
  const kept = Object.entries(process.env).filter(([name]) => !OUTSIDE_SETTINGS.test(name));
  // Left unset, these would fall back to files in the user's home folder.
  const blanks = { KUBECONFIG: devNull, KUBERC: 'off', TEMPORAL_CONFIG_FILE: devNull };
  return { ...Object.fromEntries(kept), ...blanks, ...extra };
}

/** Starts a program in its own process group, which cannot outlive this process. */
export function spawnGuarded(
  program: string,
  args: readonly string[],
  stdio: StdioOptions,
  env: NodeJS.ProcessEnv,
  cwd?: string,
): ChildProcess {
  const child = spawn(program, args, { stdio, env, cwd, detached: true });
  if (child.pid !== undefined) child.once('exit', guardProcessGroup(child.pid));
  return child;
}

/** Runs a program to its end. A non-zero exit code is a result, not an error. */
export function runCommand(
  program: string,
  args: readonly string[],
  { input, env = sealedEnvironment(), cwd, signal }: CommandOptions = {},
): Promise<CommandResult> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const child = spawnGuarded(program, args, 'pipe', env, cwd);
    const output = { stdout: '', stderr: '' };
    const kill = (): void => void child.kill('SIGKILL');
    signal?.addEventListener('abort', kill);
    child.stdout?.setEncoding('utf8').on('data', (chunk: string) => (output.stdout += chunk));
    child.stderr?.setEncoding('utf8').on('data', (chunk: string) => (output.stderr += chunk));
    // A program may exit without reading its input.
    child.stdin?.on('error', () => undefined).end(input);
    child.once('error', reject);
    child.once('close', (code) => {
      signal?.removeEventListener('abort', kill);
      resolve({ code, ...output });
    });
  });
}

/** The output of a command that has to succeed. */
export function outputOf(what: string, { code, stdout, stderr }: CommandResult): string {
  if (code !== 0) throw new Error(`${what} failed: ${(stderr || stdout).trim()}`);
  return stdout;
}
