// The one import of client-node. The build replaces this file with a bundle of just this class,
// because the package's generated clients cost every process 60 MiB and half a second to load.
export { KubeConfig } from '@kubernetes/client-node/dist/config.js';
