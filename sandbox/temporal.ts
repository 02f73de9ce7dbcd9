import { rm } from 'node:fs/promises';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { Connection } from '@temporalio/client';
import { type CommandResult, runCommand, sealedEnvironment } from './command.ts';
import type { Folders } from './control-plane.ts';
import { LOOPBACK, reservePort } from './ports.ts';
import { findProgram } from './programs.ts';
import { Service, type ServiceOptions } from './service.ts';

export const TEMPORAL_NAMESPACE = 'default';

// The user's own `temporal env` may name a real server.
const NO_ENV_FILE = `--env-file=${devNull}`;
const SQLITE_PRAGMAS = ['journal_mode=WAL', 'synchronous=NORMAL'];
export const DYNAMIC_CONFIG = [
  // As it comes, the server looks for new tasks 20 times a second and rounds timers up to 1 s.
  'history.transferProcessorMaxPollRPS=1000',
  'history.timerProcessorMaxPollRPS=1000',
  'history.timerProcessorMaxTimeShift="10ms"',
  'system.enableActivityEagerExecution=true',
  // It would otherwise ask its makers for news of a release.
  'frontend.enableServerVersionCheck=false',
];

/** Temporal's dev server with its Web UI. It keeps its ports and its data across restarts. */
export class TemporalServer extends Service {
  private constructor(
    options: ServiceOptions,
    readonly port: number,
    readonly uiUrl: string,
    private readonly database: string,
  ) {
    super(options);
  }

  /** Nothing runs until `start`. */
  static async create(folders: Folders): Promise<TemporalServer> {
    const [port, uiPort] = [await reservePort(), await reservePort()];
    const database = join(folders.dataFolder, 'temporal.db');
    const args = [
      NO_ENV_FILE,
      'server',
      'start-dev',
      `--ip=${LOOPBACK}`,
      `--port=${port}`,
      `--ui-port=${uiPort}`,
      `--db-filename=${database}`,
      ...SQLITE_PRAGMAS.map((pragma) => `--sqlite-pragma=${pragma}`),
      ...DYNAMIC_CONFIG.map((setting) => `--dynamic-config-value=${setting}`),
    ];
    const options = {
      name: 'temporal',
      program: await findProgram('temporal'),
      args,
      logFolder: folders.logFolder,
      probe: () => checkServing(`${LOOPBACK}:${port}`),
    };
    return new TemporalServer(options, port, `http://${LOOPBACK}:${uiPort}`, database);
  }

  get address(): string {
    return `${LOOPBACK}:${this.port}`;
  }

  /** Kills the server and deletes its data, so that the next start is an empty Temporal. */
  async wipe(): Promise<void> {
    await this.kill();
    for (const suffix of ['', '-wal', '-shm']) await rm(this.database + suffix, { force: true });
  }
}

async function checkServing(address: string): Promise<void> {
  const connection = await Connection.connect({ address, connectTimeout: 500 });
  try {
    await connection.withDeadline(Date.now() + 5000, () =>
      connection.workflowService.describeNamespace({ namespace: TEMPORAL_NAMESPACE }),
    );
  } finally {
    await connection.close();
  }
}

/** Runs the real `temporal` command against a sandbox's server. */
export async function runTemporal(
  address: string,
  args: readonly string[],
): Promise<CommandResult> {
  const env = sealedEnvironment({ TEMPORAL_ADDRESS: address });
  return runCommand(await findProgram('temporal'), [NO_ENV_FILE, ...args], { env });
}
