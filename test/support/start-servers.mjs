import { ControlPlane } from '../../dist/sandbox/control-plane.js';
import startTemporal, { announce } from './start-temporal.mjs';

export default async function startServers() {
  await startTemporal();
  const { data, logFolder } = globalThis.zonegateServers;
  const controlPlane = await ControlPlane.create({ dataFolder: data.path, logFolder });
  await controlPlane.start();
  globalThis.zonegateServers.controlPlane = controlPlane;
  announce({ kubeconfig: controlPlane.kubeconfig });
}
