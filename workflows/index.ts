export { hold } from './hold/hold.ts';
export { downscale } from './downscale/downscale.ts';
export { follow } from './follow/follow.ts';
export { group } from './group/group.ts';
export { observation } from './observation/observation.ts';
export { rotation } from './rotation/rotation.ts';
export { restarter } from './watchdog/restarter.ts';
export { watchdog } from './watchdog/watchdog.ts';
