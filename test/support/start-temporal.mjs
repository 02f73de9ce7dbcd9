// Jest loads this file outside its module system, so it uses the build and not the source.
import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { scratchFolder } from '../../dist/sandbox/leftovers.js';
import { TemporalServer } from '../../dist/sandbox/temporal.js';

/** Jest's workers inherit the environment, and read it in servers.ts. */
export function announce(facts) {
  const known = JSON.parse(process.env.ZONEGATE_TEST_SERVERS ?? '{}');
  process.env.ZONEGATE_TEST_SERVERS = JSON.stringify({ ...known, ...facts });
}

/** Two projects may call this, in either order. They share the one server. */
export default async function startTemporal() {
  if (globalThis.zonegateServers) return;
  // The servers are written in Go, and tests are short of CPU and not of memory.
  process.env.GOGC ??= '600';
  const data = scratchFolder('zonegate-test-data-');
  const logFolder = mkdtempSync(join(tmpdir(), 'zonegate-test-logs-'));
  const folders = { dataFolder: data.path, logFolder };
  const temporal = await TemporalServer.create(folders);
  await temporal.start();
  globalThis.zonegateServers = { temporal, data, logFolder };
  announce({ ...folders, temporalPort: temporal.port, temporalUiUrl: temporal.uiUrl });
}
