// Preloaded into a worker. Once the file FREEZE_TRIGGER exists, the process stops itself in the
// middle of a workflow's code, where no SIGSTOP from outside could be timed to land.
import { createHook } from 'node:async_hooks';
import { existsSync, rmSync } from 'node:fs';
import process from 'node:process';
import { Script } from 'node:vm';

const trigger = process.env.FREEZE_TRIGGER;
const { runInContext } = Script.prototype;
let isInWorkflow = false;

Script.prototype.runInContext = function (...args) {
  isInWorkflow = true;
  try {
    return runInContext.apply(this, args);
  } finally {
    isInWorkflow = false;
  }
};

createHook({
  before() {
    if (!isInWorkflow || !existsSync(trigger)) return;
    rmSync(trigger);
    process.kill(process.pid, 'SIGSTOP');
    // The SDK's timeout is kept by another thread, which needs a moment to act after the thaw.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500);
  },
}).enable();
