import { spawn } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/**
 * Runs a shell command if this process ends, however it ends, before the returned function is
 * called. No handler survives kill -9, but the kernel still closes the pipe that the shell reads.
 */
function ifWeDie(command: string, argument: string): () => void {
  const guard = spawn('/bin/sh', ['-c', `read -r _ || { ${command}; }`, 'guard', argument], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  guard.unref();
  if (guard.stdin instanceof Socket) guard.stdin.unref();
  guard.stdin.on('error', () => undefined);
  return () => void guard.stdin.end('\n');
}

/** Kills a process group if this process dies first. Call the result once the group has ended. */
export function guardProcessGroup(leaderPid: number): () => void {
  return ifWeDie('kill -s KILL -- "-$1"', String(leaderPid));
}

export interface ScratchFolder {
  path: string;
  remove: () => Promise<void>;
}

/** A private temporary folder that does not outlive this process. */
export function scratchFolder(prefix: string, parent = tmpdir()): ScratchFolder {
  const path = mkdtempSync(join(parent, prefix));
  // The pause lets the programs that write there die first.
  const dismiss = ifWeDie('sleep 1; rm -rf -- "$1"', path);
  return {
    path,
    remove: async () => {
      await rm(path, { recursive: true, force: true, maxRetries: 3 });
      dismiss();
    },
  };
}
