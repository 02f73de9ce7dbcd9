import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { PACKAGE_ROOT } from '../../sandbox/paths.ts';

/** Our workflows, changed by a module of workflow interceptors. */
export function bundleWith(change: URL): Promise<{ code: string }> {
  return bundleWorkflowCode({
    workflowsPath: join(PACKAGE_ROOT, 'dist/workflows/index.js'),
    workflowInterceptorModules: [fileURLToPath(change)],
    logger: new DefaultLogger('ERROR'),
  });
}
