import { messageOf } from '../../rules/text.ts';
import type { CertificateOrder, KeyPair } from '../../runtime/self-signed.ts';
import { certificatesIn, expiryMs, isValidFor, leafOf, namesIn } from './pem.ts';

/** What the Secret holds. A missing entry is the empty string. */
export interface Stored {
  ca: string;
  current: KeyPair;
  /** Already in `ca`, and served once the API server trusts it. */
  next: KeyPair;
}

export type Step =
  { kind: 'keep' } | { kind: 'replace'; because: string } | { kind: 'stage' } | { kind: 'promote' };

export const NO_PAIR: KeyPair = { cert: '', key: '' };

// A third of the lifetime is left to notice a renewal that fails.
const RENEW_AT_SHARE_LEFT = 1 / 3;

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

/** A certificate that still works is renewed in two steps, so that no request fails. */
export function nextStep({ ca, current, next }: Stored, order: CertificateOrder): Step {
  const because = faultOf(current, ca, order.names);
  if (because !== undefined) return { kind: 'replace', because };
  if (faultOf(next, ca, order.names) === undefined) return { kind: 'promote' };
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
