import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { UserError } from '../runtime/errors.ts';

export type ProgramName =
  | 'etcd'
  | 'kube-apiserver'
  | 'kube-controller-manager'
  | 'kubectl'
  | 'temporal'
  | 'helm'
  | 'prometheus'
  | 'promtool';

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The path of a program that the sandbox or a test needs. */
export function findProgram(name: ProgramName): Promise<string> {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  const found = folders.map((folder) => join(folder, name)).find(isProgram);
  return found ? Promise.resolve(found) : Promise.reject(new UserError(`${name} is not on PATH.`));
}
