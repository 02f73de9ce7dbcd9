import type { Command } from 'commander';
import { SECOND_MS } from '../rules/time.ts';
import { durationOption, type SessionOptions, withConnectionOptions } from './options.ts';
import type { Session } from './session.ts';

interface Implementation<Args extends unknown[]> {
  /** After the session come the command's arguments, and then its options. */
  run: (session: Session, ...args: Args) => Promise<void>;
}

export const GROUP_ARGUMENT = 'a rollout group, or one of its workloads as NAME or KIND/NAME';

/** Adds a command that talks to Kubernetes and Temporal, and then ends. */
export function sessionCommand(program: Command, name: string, description: string): Command {
  const help = 'how long to wait for Temporal or a worker';
  const timeout = durationOption('--request-timeout', help, 10 * SECOND_MS);
  return withConnectionOptions(program.command(name).description(description)).addOption(timeout);
}

/** Loads the clients only when the command runs, so that `--help` and a typo answer at once. */
export function lazyAction<Args extends unknown[]>(load: () => Promise<Implementation<Args>>) {
  return async function (this: Command, ...args: Args): Promise<void> {
    const [{ withSession }, { run }] = await Promise.all([import('./session.ts'), load()]);
    await withSession(this.opts<SessionOptions>(), (session) => run(session, ...args));
  };
}

export function examples(...lines: string[]): string {
  return ['', 'Examples:', ...lines.map((line) => `  ${line}`)].join('\n');
}
