import type { RequestListener } from 'node:http';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

setFlagsFromString('--expose-gc');
const collectGarbage: () => void = runInNewContext('gc');

/** Begins an answer and never ends it. Garbage is collected meanwhile, which a timeout must survive. */
export const stall: RequestListener = (_, response) => {
  response.write('{');
  const collecting = setInterval(collectGarbage, 200);
  response.on('close', () => clearInterval(collecting));
};
