import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

// This file runs from dist/ in the command, and from its source in the tests.
function findPackageRoot(): string {
  let folder = dirname(fileURLToPath(import.meta.url));
  while (!existsSync(join(folder, 'package.json')) && dirname(folder) !== folder) {
    folder = dirname(folder);
  }
  return folder;
}

export const PACKAGE_ROOT = findPackageRoot();
export const ZONEGATE_MAIN = join(PACKAGE_ROOT, 'dist/cli/main.js');
export const SAMPLE_FILE = join(PACKAGE_ROOT, 'sandbox/samples/mimir.yaml');
export const CRD_FOLDER = join(PACKAGE_ROOT, 'deploy/zonegate/crds');
