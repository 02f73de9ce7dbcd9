import type { X509Certificate } from 'node:crypto';
import type { Context } from '../../context/context.ts';
import { listOf, messageOf } from '../../rules/text.ts';
import { formatTime } from '../../rules/time.ts';
import { certificatesIn, expiryMs, leafOf } from '../../webhook/certificate/pem.ts';
import { readSecret } from '../../webhook/certificate/secret.ts';
import { certificateSecretOf, type Operator } from './installation.ts';
import type { Report } from './report.ts';
import type { Hook } from './webhooks.ts';

// Both Zonegate and cert-manager renew a certificate long before this share of its life is left.
const OVERDUE_SHARE = 0.1;

function checkExpiry(report: Report, what: string, certificate: X509Certificate): void {
  const endMs = expiryMs(certificate);
  const [end, leftMs] = [formatTime(endMs), endMs - Date.now()];
  const lifetimeMs = endMs - Date.parse(certificate.validFrom);
  if (leftMs <= 0) report.add('error', `${what} expired at ${end}`);
  else if (leftMs > lifetimeMs * OVERDUE_SHARE) report.add('ok', `${what} is valid until ${end}`);
  else report.add('warning', `${what} expires at ${end} and has not been renewed`);
}

export function checkCaBundles(report: Report, hooks: readonly Hook[]): void {
  for (const bundle of new Set(hooks.map(({ clientConfig }) => clientConfig.caBundle))) {
    const users = hooks.filter(({ clientConfig }) => clientConfig.caBundle === bundle);
    const what = `the caBundle of ${listOf([...new Set(users.map((hook) => hook.configuration))])}`;
    const certificates = certificatesIn(Buffer.from(bundle, 'base64').toString());
    const [latest] = certificates.sort((one, other) => expiryMs(other) - expiryMs(one));
    // A webhook at a URL needs no bundle if a public CA signed its certificate.
    const mayBePublic = bundle === '' && users.every((hook) => hook.clientConfig.url !== undefined);
    const level = mayBePublic ? 'warning' : 'error';
    if (latest) checkExpiry(report, what, latest);
    else report.add(level, `${what} holds no certificate; has the CA been injected?`);
  }
}

export async function checkSecret(
  report: Report,
  { kube }: Context,
  operator: Operator,
): Promise<void> {
  const secret = certificateSecretOf(operator);
  if (!secret) return;
  const what = `Secret ${secret.namespace}/${secret.name}`;
  const { current } = (await readSecret(kube, secret.namespace, secret.name)).stored;
  try {
    checkExpiry(report, what, leafOf(current));
  } catch (cause) {
    report.add('error', `${what} cannot be served: ${messageOf(cause)}`);
  }
}
