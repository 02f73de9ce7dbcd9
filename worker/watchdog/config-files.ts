import { isDeepStrictEqual } from 'node:util';
import { type ConfigFile, parseConfig, readConfigFile } from '../../kube/watchdog/config.ts';
import type { WatchdogSpec } from '../../rules/watchdog/model.ts';
import { UserError } from '../../runtime/errors.ts';
import type { Log } from '../../runtime/log.ts';
import { sleep } from '../../runtime/wait.ts';

// Polled, because a mounted ConfigMap changes by a swap of links that file watches miss.
const POLL_MS = 1000;
const SETTLE_MS = 200;

/** The last good configuration in a set of files. */
export class ConfigFiles {
  private constructor(
    private readonly log: Log,
    private files: ConfigFile[],
    public duties: WatchdogSpec[],
  ) {}

  /** At the start there is nothing to fall back on, so a bad file is an error. */
  static async load(paths: readonly string[], log: Log): Promise<ConfigFiles> {
    const files = await Promise.all([...new Set(paths)].map(readConfigFile));
    const { duties, errors, warnings } = parseConfig(files);
    for (const warning of warnings) log.warn(warning);
    if (errors.length === 0) return new ConfigFiles(log, files, duties);
    throw new UserError(['The watchdog configuration is refused.', ...errors].join('\n  '));
  }

  async follow(signal: AbortSignal, onReload: (accepted: boolean) => void): Promise<void> {
    while (this.files.length > 0 && !signal.aborted) {
      await sleep(POLL_MS, signal);
      const files = await this.read();
      if (isDeepStrictEqual(files, this.files)) continue;
      // Half a file may well be valid.
      await sleep(SETTLE_MS, signal);
      if (isDeepStrictEqual(files, await this.read())) onReload(this.accept(files));
    }
  }

  private read(): Promise<ConfigFile[]> {
    return Promise.all(this.files.map(({ path }) => readConfigFile(path)));
  }

  private accept(files: ConfigFile[]): boolean {
    this.files = files;
    const { duties, errors, warnings } = parseConfig(files);
    for (const warning of warnings) this.log.warn(warning);
    if (errors.length > 0) {
      const kept = 'The watchdog configuration is refused, and the last good one stays';
      this.log.error(`${kept}: ${errors.join('; ')}`);
      return false;
    }
    this.duties = duties;
    this.log.info('Reloaded the watchdog configuration');
    return true;
  }
}
