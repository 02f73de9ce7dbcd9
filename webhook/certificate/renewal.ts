import { messageOf } from '../../rules/text.ts';
import { SECOND_MS } from '../../rules/time.ts';
import type { CertificateOrder, KeyPair } from '../../runtime/self-signed.ts';
import { certificatesIn, expiryMs, issuedMs, isValidFor, leafOf, namesIn } from './pem.ts';

/** What the Secret holds. A missing entry is the empty string. */
export interface Stored {
  ca: string;
  current: KeyPair;
  /** Already in `ca`, and served once the API server trusts it. */
  next: KeyPair;
}

export type Step =
  | { kind: 'keep' }
  | { kind: 'replace'; because: string }
  | { kind: 'stage' }
  | { kind: 'promote'; because?: string };

export interface RenewalSettings extends CertificateOrder {
  injectCa: boolean;
}

export const NO_PAIR: KeyPair = { cert: '', key: '' };

// A third of the lifetime is left to notice a renewal that fails.
const RENEW_AT_SHARE_LEFT = 1 / 3;
// Time for every API server to load a new CA bundle.
const LONGEST_SETTLE_MS = 30 * SECOND_MS;

function faultOf(pair: KeyPair, ca: string, names: readonly string[]): string | undefined {
  if (pair.cert === '') return 'there is none yet';
  try {
    const leaf = leafOf(pair);
    if (expiryMs(leaf) <= Date.now()) return 'it has expired';
    const lacking = names.find((name) => !isValidFor(leaf, name));
    if (lacking !== undefined) return `it lacks the name ${lacking}`;
    const authorities = certificatesIn(ca);
    const isSigned = certificatesIn(pair.cert).some((link) =>
      authorities.some((authority) => link.verify(authority.publicKey)),
    );
    return isSigned ? undefined : 'the stored CA did not sign it';
  } catch (error) {
    return messageOf(error);
  }
}

function hasSettled(next: KeyPair, order: RenewalSettings, injectedMs?: number): boolean {
  const spareMs = order.lifetimeMs / 10;
  // Another tool injects the bundle. The wait counts from the time of issue, so it survives restarts.
  if (!order.injectCa) return Date.now() - issuedMs(leafOf(next)) >= spareMs;
  if (injectedMs === undefined) return false;
  return Date.now() - injectedMs >= Math.min(spareMs, LONGEST_SETTLE_MS);
}

/**
 * A certificate that still works is renewed in two steps, so that no request fails. `injectedMs` is
 * when the stored bundle was first seen in every configuration.
 */
export function nextStep(
  { ca, current, next }: Stored,
  order: RenewalSettings,
  injectedMs?: number,
): Step {
  const because = faultOf(current, ca, order.names);
  const isStaged = faultOf(next, ca, order.names) === undefined;
  // Prefer the staged certificate: the API server may trust it already, unlike a new one.
  if (because !== undefined) return { kind: isStaged ? 'promote' : 'replace', because };
  if (isStaged) return { kind: hasSettled(next, order, injectedMs) ? 'promote' : 'keep' };
  const leftMs = expiryMs(leafOf(current)) - Date.now();
  return { kind: leftMs < order.lifetimeMs * RENEW_AT_SHARE_LEFT ? 'stage' : 'keep' };
}

/**
 * Names are only ever added. Replicas with different flags then agree, and rollout-operator, which
 * never checks the names, can take the Secret back.
 */
export function namesToIssue({ current }: Stored, order: CertificateOrder): string[] {
  const [leaf] = certificatesIn(current.cert);
  return [...new Set([...order.names, ...(leaf ? namesIn(leaf) : [])])];
}

/** Earlier authorities stay until they expire, since a replica may still serve what they signed. */
export function bundleWith(ca: string, issued: KeyPair): string {
  const unexpired = certificatesIn(ca).filter((authority) => expiryMs(authority) > Date.now());
  return [issued.cert, ...unexpired.map((authority) => authority.toString())].join('');
}
