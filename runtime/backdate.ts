import { HOUR_MS } from '../rules/time.ts';

/** Our certificates are backdated by this much, since the API server's clock may be behind. */
export const BACKDATE_MS = HOUR_MS;
