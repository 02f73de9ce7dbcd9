import type { X509Certificate } from 'node:crypto';
import type { Context } from '../../context/context.ts';
import { listOf, messageOf } from '../../rules/text.ts';
import { formatTime } from '../../rules/time.ts';
import { certificatesIn, expiryMs, leafOf } from '../../webhook/certificate/pem.ts';
import { readSecret } from '../../webhook/certificate/secret.ts';
import { about, type Finding } from './finding.ts';
import { certificateSecretOf, type Operator } from './installation.ts';
import type { Hook } from './webhooks.ts';

// By then both Zonegate and cert-manager should long have renewed it.
const LAST_SHARE_OF_LIFE = 0.1;

const { ok, warning, error } = about('Certificate');

function expiryFinding(what: string, certificate: X509Certificate): Finding {
  const [endMs, nowMs] = [expiryMs(certificate), Date.now()];
  const lifetimeMs = endMs - Date.parse(certificate.validFrom);
  if (endMs <= nowMs) return error(`${what} expired at ${formatTime(endMs)}`);
  if (endMs - nowMs > lifetimeMs * LAST_SHARE_OF_LIFE) {
    return ok(`${what} is valid until ${formatTime(endMs)}`);
  }
  return warning(`${what} expires at ${formatTime(endMs)} and has not been renewed`);
}

export function bundleFindings(hooks: readonly Hook[]): Finding[] {
  const bundles = new Set(hooks.map(({ clientConfig }) => clientConfig.caBundle));
  return [...bundles].map((bundle) => {
    const users = hooks.filter(({ clientConfig }) => clientConfig.caBundle === bundle);
    const what = `the caBundle of ${listOf([...new Set(users.map(({ configuration }) => configuration))])}`;
    const [latest] = certificatesIn(Buffer.from(bundle, 'base64').toString()).sort(
      (one, other) => expiryMs(other) - expiryMs(one),
    );
    if (latest) return expiryFinding(what, latest);
    const isPublic =
      bundle === '' && users.every(({ clientConfig }) => clientConfig.url !== undefined);
    return (isPublic ? warning : error)(`${what} holds no certificate; has the CA been injected?`);
  });
}

export async function secretFindings({ kube }: Context, operator: Operator): Promise<Finding[]> {
  const secret = certificateSecretOf(operator);
  if (!secret) return [];
  const what = `Secret ${secret.namespace}/${secret.name}`;
  const { current } = (await readSecret(kube, secret.namespace, secret.name)).stored;
  try {
    return [expiryFinding(what, leafOf(current))];
  } catch (cause) {
    return [error(`${what} cannot be served: ${messageOf(cause)}`)];
  }
}
