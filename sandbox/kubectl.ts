import { dirname, join } from 'node:path';
import {
  type CommandOptions,
  type CommandResult,
  runCommand,
  sealedEnvironment,
} from './command.ts';
import { findProgram } from './programs.ts';

/** Runs the real kubectl against a sandbox, and keeps its cache out of the user's home folder. */
export async function runKubectl(
  kubeconfig: string,
  args: readonly string[],
  options: Omit<CommandOptions, 'env'> = {},
): Promise<CommandResult> {
  const env = sealedEnvironment({
    KUBECONFIG: kubeconfig,
    KUBECACHEDIR: join(dirname(kubeconfig), 'kubectl-cache'),
  });
  return runCommand(await findProgram('kubectl'), args, { ...options, env });
}
