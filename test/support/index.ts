export { sharedZonegate, withCluster, withOwnZonegate, type ZonegateWorld } from './harness.ts';
export * from './manifests.ts';
export { servers, uniqueName } from './servers.ts';
export type { World } from './world.ts';
export { consistently, eventually } from './waiting.ts';
