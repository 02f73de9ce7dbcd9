export { hold } from './autoscale.ts';
export { downscale } from './downscale.ts';
export { follow } from './follow.ts';
export { group } from './group.ts';
export { observation } from './observation.ts';
export { rotation } from './rotation.ts';
export { restarter } from './watchdog/restarter.ts';
export { watchdog } from './watchdog/watchdog.ts';
