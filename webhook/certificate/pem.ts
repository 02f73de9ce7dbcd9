import { createPrivateKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { BACKDATE_MS } from '../../runtime/backdate.ts';
import { undefinedIfThrows } from '../../runtime/errors.ts';
import type { KeyPair } from '../../runtime/self-signed.ts';

/** Every certificate of a bundle that can be read. */
export function certificatesIn(bundle: string): X509Certificate[] {
  const blocks = bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return blocks.flatMap((block) => undefinedIfThrows(() => new X509Certificate(block)) ?? []);
}

export function expiryMs(certificate: X509Certificate): number {
  return Date.parse(certificate.validTo);
}

/** Correct only for our own certificates, which `issueSelfSigned` backdates. */
export function issuedMs(certificate: X509Certificate): number {
  return Date.parse(certificate.validFrom) + BACKDATE_MS;
}

export function namesIn({ subjectAltName = '' }: X509Certificate): string[] {
  return subjectAltName
    .split(', ')
    .flatMap((entry) => /^(?:DNS|IP Address):([\w.:*-]+)$/.exec(entry)?.[1] ?? []);
}

export function isValidFor(certificate: X509Certificate, name: string): boolean {
  // Go, and so the API server, does not fall back to the common name.
  const match = isIP(name)
    ? certificate.checkIP(name)
    : certificate.checkHost(name, { subject: 'never' });
  return match !== undefined;
}

/** The pair's own certificate. Throws unless the key belongs to it. */
export function leafOf({ cert, key }: KeyPair): X509Certificate {
  const [leaf] = certificatesIn(cert);
  if (!leaf) throw new Error('it holds no certificate in PEM');
  if (!leaf.checkPrivateKey(createPrivateKey(key))) {
    throw new Error('the key does not belong to the certificate');
  }
  return leaf;
}
