import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseConfig } from '../../kube/watchdog/config.ts';
import { PACKAGE_ROOT } from '../../sandbox/paths.ts';

export function specsIn(sample: string): any[] {
  const path = join(PACKAGE_ROOT, `test/watchdog/samples/${sample}.yaml`);
  return parseConfig([{ path, text: readFileSync(path, 'utf8') }]).specs;
}
