import { type Command, Option } from 'commander';
import { SECOND_MS } from '../rules/time.ts';
import { durationMs, withConnectionOptions } from './options.ts';
import type { OperateOptions, Session } from './session.ts';

export type { OperateOptions };

export const GROUP_ARGUMENT = 'a rollout group, or one of its workloads as NAME or KIND/NAME';

/** A command that talks to an installation and ends. */
export function operateCommand(program: Command, name: string, description: string): Command {
  return withConnectionOptions(program.command(name).description(description)).addOption(
    new Option('--request-timeout <duration>', 'how long to wait for Temporal or a worker')
      .argParser(durationMs)
      .default(10 * SECOND_MS, '10s'),
  );
}

/** The clients are loaded only now, so that `--help` and a mistyped flag answer at once. */
export async function operate(
  options: OperateOptions,
  work: (session: Session) => Promise<void>,
): Promise<void> {
  const { inSession } = await import('./session.ts');
  await inSession(options, work);
}
