export { readManifests } from '../../kube/manifest-files.ts';
