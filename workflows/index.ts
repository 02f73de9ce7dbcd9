export { downscale } from './downscale.ts';
export { follow } from './follow.ts';
export { group } from './group.ts';
export { rotation } from './rotation.ts';
