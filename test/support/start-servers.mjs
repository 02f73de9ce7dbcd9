// Jest loads this file outside its module system, so it uses the build and not the source.
import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ControlPlane } from '../../dist/sandbox/control-plane.js';
import { scratchFolder } from '../../dist/sandbox/leftovers.js';
import { TemporalServer } from '../../dist/sandbox/temporal.js';

export default async function startServers() {
  const data = scratchFolder('zonegate-test-data-');
  const logFolder = mkdtempSync(join(tmpdir(), 'zonegate-test-logs-'));
  const folders = { dataFolder: data.path, logFolder };
  const controlPlane = await ControlPlane.create(folders);
  const temporal = await TemporalServer.create(folders);
  await Promise.all([controlPlane.start(), temporal.start()]);

  globalThis.zonegateServers = { controlPlane, temporal, data, logFolder };
  process.env.ZONEGATE_TEST_SERVERS = JSON.stringify({
    ...folders,
    kubeconfig: controlPlane.kubeconfig,
    temporalPort: temporal.port,
    temporalUiUrl: temporal.uiUrl,
  });
}
