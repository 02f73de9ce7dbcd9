import { HOUR_MS } from '../rules/time.ts';

/** How long before its issue a certificate of ours is valid. The API server's clock may be behind. */
export const BACKDATE_MS = HOUR_MS;
