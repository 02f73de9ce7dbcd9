import type { ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { closeSync, openSync } from 'node:fs';
import { constants } from 'node:os';
import { undefinedIfThrows } from '../../../runtime/errors.ts';
import { spawnGuarded } from '../../command.ts';
import type { Invocation } from './invocation.ts';
import { followReadiness, type Probe } from './probe.ts';

export interface ContainerOptions extends Invocation {
  program: string;
  workingFolder: string;
  logFile: string;
  probe: Probe | undefined;
}

export interface Exit {
  exitCode: number;
  atMs: number;
  startError?: string;
}

// A container runtime reports 128 for a failed start, and 128 + N for a death by signal N.
const ABNORMAL_EXIT = 128;

/** One run of a pod's process. A restart is another container. */
export class Container {
  readonly id = `process://${randomBytes(32).toString('hex')}`;
  readonly startedAtMs = Date.now();
  readonly exited: Promise<void>;
  exit: Exit | undefined;
  private probePasses: boolean;
  private readonly child: ChildProcess;

  /** `onChange` is called when the process has exited, or its readiness has changed. */
  constructor(options: ContainerOptions, onChange: () => void) {
    const { program, args, env, workingFolder, probe } = options;
    const log = openSync(options.logFile, 'a');
    try {
      this.child = spawnGuarded(program, args, ['ignore', log, log], env, workingFolder);
    } finally {
      closeSync(log);
    }
    const probing = new AbortController();
    this.exited = exitOf(this.child).then((exit) => {
      this.exit = exit;
      probing.abort();
      onChange();
    });
    this.probePasses = probe === undefined;
    if (!probe) return;
    void followReadiness(probe, probing.signal, (passes) => {
      this.probePasses = passes;
      onChange();
    });
  }

  get ready(): boolean {
    return this.probePasses && !this.exit && this.child.pid !== undefined;
  }

  /** Sends SIGTERM, but only once: many programs take a second one as an order to stop at once. */
  terminate(): void {
    if (!this.child.killed) this.child.kill('SIGTERM');
  }

  kill(): Promise<void> {
    this.child.kill('SIGKILL');
    return this.exited;
  }
}

function exitOf(child: ChildProcess): Promise<Exit> {
  return new Promise((resolve) => {
    child.once('error', ({ message }) => {
      resolve({ exitCode: ABNORMAL_EXIT, startError: message, atMs: Date.now() });
    });
    // This must come before the listener that dismisses the group's guard.
    child.prependOnceListener('exit', (code, signal) => {
      // A container's other processes, if it has any, end with its first one.
      const { pid } = child;
      if (pid !== undefined) undefinedIfThrows(() => process.kill(-pid, 'SIGKILL'));
      const exitCode = code ?? ABNORMAL_EXIT + (signal ? constants.signals[signal] : 0);
      resolve({ exitCode, atMs: Date.now() });
    });
  });
}
