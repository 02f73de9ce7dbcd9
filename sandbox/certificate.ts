import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { issueSelfSigned } from '../runtime/self-signed.ts';
import { LOOPBACK } from './ports.ts';

export interface Certificate {
  /** PEM. It is self-signed, so it is also what clients trust. */
  pem: string;
  certFile: string;
  keyFile: string;
}

const YEAR_MS = 365 * 24 * 3600_000;

/** Writes a serving certificate for the loopback address. */
export async function writeCertificate(folder: string, name: string): Promise<Certificate> {
  const { cert, key } = await issueSelfSigned({
    names: [LOOPBACK, 'localhost'],
    organization: 'Zonegate sandbox',
    lifetimeMs: YEAR_MS,
  });
  const files = { certFile: join(folder, `${name}.crt`), keyFile: join(folder, `${name}.key`) };
  await writeFile(files.certFile, cert);
  await writeFile(files.keyFile, key, { mode: 0o600 });
  return { pem: cert, ...files };
}
