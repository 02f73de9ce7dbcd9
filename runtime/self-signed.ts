// @peculiar/x509 does not load without it.
import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';
import { BACKDATE_MS } from './backdate.ts';

/** Both in PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

export interface CertificateOrder {
  /** DNS names and IP addresses. */
  names: readonly string[];
  organization: string;
  lifetimeMs: number;
}

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

/** A serving certificate that is its own authority, so it is also what clients trust. */
export async function issueSelfSigned(order: CertificateOrder): Promise<KeyPair> {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  // OpenSSL finds an authority by its subject, so two in one bundle must not share theirs.
  const commonName = `zonegate ${webcrypto.randomUUID()}`;
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: new x509.Name([{ O: [{ utf8String: order.organization }] }, { CN: [commonName] }]),
    notBefore: new Date(Date.now() - BACKDATE_MS),
    notAfter: new Date(Date.now() + order.lifetimeMs),
    signingAlgorithm: ALGORITHM,
    keys,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.SubjectAlternativeNameExtension(
        order.names.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value })),
      ),
    ],
  });
  return {
    cert: `${certificate.toString('pem')}\n`,
    key: KeyObject.from(keys.privateKey).export({ type: 'sec1', format: 'pem' }).toString(),
  };
}
