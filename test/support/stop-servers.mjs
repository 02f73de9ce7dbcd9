import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';

export default async function stopServers() {
  const { controlPlane, temporal, data, logFolder } = globalThis.zonegateServers;
  await Promise.all([controlPlane?.stop(), temporal.kill()]);
  await data.remove();
  if (process.env.KEEP_LOGS || existsSync(join(logFolder, 'failures.txt'))) {
    console.error(`The logs of this run are in ${logFolder}`);
  } else {
    rmSync(logFolder, { recursive: true, force: true });
  }
}
